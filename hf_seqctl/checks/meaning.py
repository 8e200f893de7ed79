"""Checks that compare a text's words with those of its source."""

from collections import Counter
from collections.abc import Callable

import regex

from ..constraints.repeats import NoRepeats
from ..constraints.terms import RequiredTerms
from ..content.items import find_items, has_term, without_items
from ..content.language import is_other_language, language_of
from ..content.negation import added_negation, lost_negation
from ..content.qualifiers import lost_qualifier
from ..content.repeats import padding, repeat
from ..content.words import root, share_found, words
from ..length.presets import SUMMARY_STYLES
from .protocol import Check, Fault, Output

_NUMBER = regex.compile(r"\d+(?:[.,:]\d+)*")
_NUMBER_WORDS = dict(
    enumerate("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen".split())  # noqa: SIM905
) | {20: "twenty", 30: "thirty", 40: "forty", 50: "fifty", 60: "sixty", 90: "ninety", 100: "hundred"}
_NAME = regex.compile(r"(?<=[\p{L},;] +['\"‘“(]?)\p{Lu}\p{L}+")
#: What a reader needs in order to act. The others matter only if there was room for them.
_NEEDED = ("link", "address", "phone", "placeholder")
#: A text with less of its source than this is a summary, which may leave anything out.
_SUMMARY_SHARE = 1 / 6
#: Room for the words that would introduce an item.
_SPARE = 12


def _quoted(texts: list[str]) -> str:
    return ", ".join(f'"{text}"' for text in dict.fromkeys(texts))


class Repeats(Check):
    def fault(self, output: Output) -> Fault | None:
        text, source = output.text, output.source
        if found := padding(text, source):
            return Fault(
                f"It is padded with {'blanks' if found.isspace() else _quoted([found])}.", 8, NoRepeats(source)
            )
        if found := repeat(text, source):
            return Fault(f"It repeats {_quoted([found])}.", 8, NoRepeats(source))
        if output.restates:
            given, written = (
                Counter([*words(without_items(one)), *(item.text for item in find_items(one))])
                for one in (source, text)
            )
            if again := [word for word, count in written.items() if len(word) > 4 and count > max(given[word], 1)]:
                return Fault(f"It repeats {_quoted(again)}.", 4)
        return None


class Negation(Check):
    def fault(self, output: Output) -> Fault | None:
        for witness in filter(None, (output.witness, output.source * output.restates)):
            if word := lost_negation(witness, output.text):
                return Fault(f"It drops {_quoted([word])}, which may reverse the meaning.", 100, RequiredTerms([word]))
        if output.restates and (word := added_negation(output.source, output.text)):
            return Fault(f"It adds {_quoted([word])}, which may reverse the meaning.", 50)
        return None


class Qualifiers(Check):
    def fault(self, output: Output) -> Fault | None:
        word = lost_qualifier(output.source, output.text) if output.restates else None
        return Fault(f"It drops {_quoted([word])}, and so may claim more than the source does.", 8) if word else None


class Inventions(Check):
    """`is_one_token` finds the common words. Any other that the source lacks may be a garbled copy."""

    def __init__(self, is_one_token: Callable[[str], bool] = bool) -> None:
        self.is_one_token = is_one_token

    def fault(self, output: Output) -> Fault | None:
        if not output.restates:
            return None
        source, text = output.source, output.text
        exact = (item.text for item in find_items(text) if item.kind in (*_NEEDED, "code"))
        found = [item for item in exact if item.casefold() not in source.casefold()]
        found += _new_numbers(text, source) + _new_names(without_items(text), source)
        found += [word for word in _near_misses(without_items(text), source) if not self.is_one_token(word)]
        return Fault(f"The source does not have {_quoted(found)}.", 20) if found else None


def _new_numbers(text: str, source: str) -> list[str]:
    def value(number: str) -> str:
        return regex.sub(r",|[.:]0+\Z|\A0(?=\d)", "", number)

    given = set(words(source))
    known = {*map(value, _NUMBER.findall(source)), *(str(n) for n, word in _NUMBER_WORDS.items() if word in given)}
    spelled = [word for n, word in _NUMBER_WORDS.items() if n > 1 and str(n) not in known and word in words(text)]
    return [number for number in _NUMBER.findall(text) if value(number) not in known] + spelled


def _near_misses(text: str, source: str) -> list[str]:
    """Words that begin as a word of the source does, and are no form of any."""
    given = words(source)
    roots, starts = set(map(root, given)), {word[:3] for word in given}
    written = (word for word in words(text) if len(word) > 3 and word.isalpha() and word[:3] in starts)
    return [
        word
        for word in written
        if root(word) not in roots
        and not any(one.startswith(word) or word.startswith(one) for one in given if len(one) > 3)
    ]


def _new_names(text: str, source: str) -> list[str]:
    """A name may be cut short, as a month is, or be made of initials."""
    given = words(source) + words(source.replace(".", ""))
    starts = {word[:size] for word in given for size in (3, 4)} | set(given)
    initials = ("".join(word[0] for word in given), "".join(regex.findall(r"\b\p{Lu}", source)).lower())

    def is_known(name: str) -> bool:
        return root(name.lower())[:4] in starts or (name.isupper() and any(name.lower() in row for row in initials))

    names = _NAME.findall(text)
    if 3 * len(names) > 2 * len(text.split()):  # In title case, capitals mark no names.
        names = [name for name in names if len(name) > 4]
    return [name for name in names if not is_known(name)]


class Omissions(Check):
    def fault(self, output: Output) -> Fault | None:
        source, text = output.source, output.text
        if not output.restates or output.style in SUMMARY_STYLES or len(text) < _SUMMARY_SHARE * len(source):
            return None
        lost = [item for item in find_items(source) if item.kind != "number" and not has_term(text, item.text)]
        needed = [item.text for item in lost if item.kind in _NEEDED]
        others = [
            item.text for item in lost if item.kind not in _NEEDED and len(item.text) + _SPARE < (output.room or 0)
        ]
        if not needed and not others:
            return None
        remedy = RequiredTerms(needed) if needed else None
        return Fault(f"It leaves out {_quoted(needed + others)}.", 3 * len(needed) + len(others), remedy)


class Language(Check):
    def fault(self, output: Output) -> Fault | None:
        if not output.restates or share_found(output.text, output.source) > 0.5:
            return None
        changed = is_other_language(output.text, language_of(output.source))
        return Fault("It is in another language than the source.", 50) if changed else None


class Readable(Check):
    """`can_read` tests a source against the tokenizer. `lost_rows` came as ids with unknown tokens among them."""

    def __init__(self, can_read: Callable[[str], bool], lost_rows: frozenset[int] = frozenset()) -> None:
        self.can_read, self.lost_rows = can_read, lost_rows

    def fault(self, output: Output) -> Fault | None:
        if not self.can_read(output.source):
            return Fault("The model cannot read the script of the source.", 0)
        if output.row in self.lost_rows:
            return Fault("The tokenizer lacks some characters of the source; the pipeline can keep those.", 0)
        return None
