"""Shortening with no model, in any language: whole sentences or clauses are left out, and nothing is reworded."""

from collections.abc import Callable, Sequence

import regex

from .items import find_items, keeping_items_whole
from .negation import has_negation, lost_negation
from .words import sentences

_CLAUSE = regex.compile(r"(?<=[,;:،–—]\s{1,9})(?=\S)|(?<=[，、；])")
#: A word with the space after it or, in a script without spaces, one character.
_PIECE = regex.compile(
    r"(?:[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}]\p{M}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}]+)\s*"
)
_JOINING = " \n,;:،–—，、；"
_FULL_SENTENCE_BYTES = 60
_MOST_STARTS = 50
_ELLIPSIS = "..."


def leave_out(source: str, holds: Callable[[str], bool]) -> tuple[str, str]:
    """A part of `source` for which `holds`, and what was left out: "sentences", "clauses" or "words"."""
    parts = keeping_items_whole(sentences(source))
    order = sorted(range(len(parts)), key=lambda place: -_worth(parts[place], place))
    best = parts[order[0]]
    if holds(best.strip()):
        return _with_others(parts, order, holds), "sentences"
    if clauses := _clauses_that_fit(best, holds):
        return clauses, "clauses"
    # Any other sentence that fits may be no more than a greeting.
    order = [place for place in order if _facts(parts[place]) and holds(parts[place].strip())]
    return (_with_others(parts, order, holds), "sentences") if order else (_words_that_fit(best, holds), "words")


def _facts(text: str) -> int:
    """A link or a phone number counts twice."""
    return sum(1 + (item.kind in ("link", "address", "phone")) for item in find_items(text)) + has_negation(text)


def _worth(sentence: str, place: int) -> float:
    """Facts count most, then saying more than a greeting does, then coming early."""
    return min(_facts(sentence), 3) + min(len(sentence.encode()) / _FULL_SENTENCE_BYTES, 1.5) + 0.5 / (place + 1)


def _with_others(parts: Sequence[str], order: Sequence[int], holds: Callable[[str], bool]) -> str:
    """The sentences that fit together, taken in `order`."""
    kept: list[int] = []
    text = ""
    for place in order:
        if holds(longer := "".join(parts[one] for one in sorted([*kept, place])).strip()):
            kept, text = [*kept, place], longer
    return text


def _clauses_that_fit(sentence: str, holds: Callable[[str], bool]) -> str:
    """The run of clauses that says most, if it is a fair part of the sentence."""

    def closed(run: str, is_first: bool, is_last: bool) -> str:
        run = run.strip(_JOINING)
        return run if is_first or any(not item.start for item in find_items(run)) else run[:1].upper() + run[1:]

    runs = _runs(_CLAUSE.split(sentence), sentence, holds, closed)
    best = max(runs, key=lambda run: (_facts(run), len(run)), default="")
    return best if 3 * len(best) >= len(sentence) and (_facts(best) or not _facts(sentence)) else ""


def _words_that_fit(sentence: str, holds: Callable[[str], bool]) -> str:
    def marked(run: str, is_first: bool, is_last: bool) -> str:
        return _ELLIPSIS * (not is_first) + run.strip(_JOINING) + _ELLIPSIS * (not is_last)

    return max(_runs(_PIECE.findall(sentence), sentence, holds, marked), key=_facts, default="")


def _runs(pieces: Sequence[str], whole: str, holds: Callable[[str], bool], shown: Callable[..., str]) -> list[str]:
    """From each piece on, the longest run that fits, unless it loses its negation."""
    runs: list[str] = []
    pieces = keeping_items_whole(pieces)
    for start in range(min(len(pieces), _MOST_STARTS)):
        best = ""
        for end in range(start + 1, len(pieces) + 1):
            if not holds(run := shown("".join(pieces[start:end]), start == 0, end == len(pieces))):
                break
            best = run
        if best and not lost_negation(whole, best):
            runs.append(best)
    return runs
