"""How texts fit their budgets, and whether they end properly and stay true to their sources."""

import regex

from ..length.endings import FUNCTION_WORDS, ends_on_open_mark, last_word
from ..length.units import unit_named
from .outputs import Outputs, mean_of
from .words import stems, words

_BUDGETS = ("budgets",)
_INFLECTIONS = ("s", "es", "d", "ed", "ing", "ly", "er", "ers", "n", "an", "ian", "ese", "al", "ment", "ion", "r", "rs")
_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*")
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{L}{2,}")


def lengths(outputs: Outputs) -> list[int]:
    return list(map(unit_named(outputs.unit).count, outputs.texts) if outputs.lengths is None else outputs.lengths)


def _slacks(outputs: Outputs) -> list[int]:
    return [budget - length for budget, length in zip(outputs.budgets or (), lengths(outputs), strict=True)]


def ends_inside_a_word(text: str, source: str, known_words: set[str]) -> bool:
    """Whether the last word is the start of a source word, and no word itself."""
    if not text[-1:].isalpha():
        return False
    last = words(text)[-1]
    endings = [word.removeprefix(last) for word in words(source) if word.startswith(last)]
    return bool(endings) and last not in known_words and not set(endings) & {"", *_INFLECTIONS}


def _cut_off(outputs: Outputs) -> list[bool]:
    """Without a dictionary, a word is known if some source or reference has it."""
    sources = outputs.sources or [""] * len(outputs.texts)
    corpus = [*sources, *(reference for group in outputs.references or () for reference in group)]
    known = {word for text in corpus for word in words(text) if len(word) > 1}
    return [
        not text.strip()
        or last_word(text).lower() in FUNCTION_WORDS
        or ends_on_open_mark(text)
        or ends_inside_a_word(text.rstrip(), source, known)
        for text, source in zip(outputs.texts, sources, strict=True)
    ]


def invented_terms(text: str, source: str) -> list[str]:
    """The numbers, and the capitalised words after the first word, that `source` lacks."""
    numbers = {number.replace(",", "") for number in _NUMBER.findall(source)}
    known = {*stems(source), *stems(source.replace(".", "")), *stems(" ".join(FUNCTION_WORDS))}
    names = [match[0] for match in _CAPITALISED.finditer(text.strip()) if match.start()]
    return [number for number in _NUMBER.findall(text) if number.replace(",", "") not in numbers] + [
        name for name in names if not known.issuperset(stems(name))
    ]


def _invents(outputs: Outputs) -> list[bool]:
    return [bool(invented_terms(*row)) for row in zip(outputs.texts, outputs.sources or (), strict=True)]


mean_length = mean_of(lengths)
overrun_rate = mean_of(lambda outputs: [slack < 0 for slack in _slacks(outputs)], _BUDGETS, scale=100)
slack = mean_of(_slacks, _BUDGETS)
#: The mean squared distance from the budget, which the papers call variance.
length_variance = mean_of(lambda outputs: [slack**2 for slack in _slacks(outputs)], _BUDGETS)
cut_off_rate = mean_of(_cut_off, scale=100)
invention_rate = mean_of(_invents, ("sources",), scale=100)
