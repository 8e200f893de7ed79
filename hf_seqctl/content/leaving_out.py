"""Shortening with no model, in any language: whole sentences or clauses are left out, and nothing is reworded."""

from collections.abc import Callable, Sequence

import regex

from .items import find_items
from .negation import has_negation, lost_negation
from .words import sentences

_CLAUSE = regex.compile(r"(?<=[,;:،–—]\s+)(?=\S)|(?<=[，、；])")
#: A word with the space after it or, in a script without spaces, one character.
_PIECE = regex.compile(
    r"(?:[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}]\p{M}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}]+)\s*"
)
_JOINING = " \n,;:،–—，、；"
_FEWEST_CHARACTERS = 25
_ELLIPSIS = "..."


def leave_out(source: str, holds: Callable[[str], bool]) -> tuple[str, str]:
    """A part of `source` for which `holds`, and what was left out: "sentences", "clauses" or "words"."""
    parts = sentences(source)
    order = sorted(range(len(parts)), key=lambda place: -_worth(parts[place], place))
    for place in order:
        if text := _with_others(parts, order, place, parts[place], holds):
            return text, "sentences"
        if place == order[0] and (clauses := _clauses_that_fit(parts[place], holds)):
            return clauses, "clauses"
    return _words_that_fit(parts[order[0]], holds), "words"


def _worth(sentence: str, place: int) -> float:
    """Facts and warnings count most, then coming early. A greeting counts least."""
    facts = min(len(find_items(sentence)), 2) + has_negation(sentence)
    return facts + 1.5 / (place + 1) - 1.5 * (len(sentence.encode()) < _FEWEST_CHARACTERS)


def _with_others(
    parts: Sequence[str], order: Sequence[int], first: int, sentence: str, holds: Callable[[str], bool]
) -> str:
    if not holds(text := sentence.strip()):
        return ""
    kept = [first]
    for place in order:
        if place != first and holds(longer := "".join(parts[one] for one in sorted([*kept, place])).strip()):
            kept, text = [*kept, place], longer
    return text


def _clauses_that_fit(sentence: str, holds: Callable[[str], bool]) -> str:
    """The run of clauses that says most, if it is a fair part of the sentence."""
    runs = _runs(_CLAUSE.split(sentence), sentence, holds, lambda run, *_: run.strip(_JOINING))
    best = max(runs, key=lambda run: (len(find_items(run)), len(run)), default="")
    return best if 3 * len(best) >= len(sentence) else ""


def _words_that_fit(sentence: str, holds: Callable[[str], bool]) -> str:
    def marked(run: str, is_first: bool, is_last: bool) -> str:
        return _ELLIPSIS * (not is_first) + run.strip(_JOINING) + _ELLIPSIS * (not is_last)

    return next(iter(_runs(_PIECE.findall(sentence), sentence, holds, marked, enough=1)), "")


def _runs(
    pieces: Sequence[str], whole: str, holds: Callable[[str], bool], shown: Callable[..., str], enough: int = 20
) -> list[str]:
    """From each piece on, the longest run that fits, unless it loses its negation."""
    runs: list[str] = []
    for start in range(len(pieces)):
        best = ""
        for end in range(start + 1, len(pieces) + 1):
            if not holds(run := shown("".join(pieces[start:end]), start == 0, end == len(pieces))):
                break
            best = run
        if best and not lost_negation(whole, best):
            runs.append(best)
        if len(runs) == enough:
            break
    return runs
