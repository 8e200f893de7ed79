"""How texts fit their budgets, and whether they have names or numbers that their sources lack."""

import regex

from ..length.units import unit_named
from .outputs import Outputs, mean_of
from .stemming import stems

_BUDGETS = ("budgets",)
#: Title case gives these a capital.
_SMALL_WORDS = "the for with from and but are was were has have had will that its his her their after into than about"
_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*")
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{L}{2,}")


def lengths(outputs: Outputs) -> list[int]:
    return list(map(unit_named(outputs.unit).count, outputs.texts) if outputs.lengths is None else outputs.lengths)


def _slacks(outputs: Outputs) -> list[int]:
    return [budget - length for budget, length in zip(outputs.budgets or (), lengths(outputs), strict=True)]


def invented_terms(text: str, source: str) -> list[str]:
    """The numbers, and the capitalised words after the first word, that `source` lacks."""
    numbers = {number.replace(",", "") for number in _NUMBER.findall(source)}
    known = {*stems(source), *stems(source.replace(".", "")), *stems(_SMALL_WORDS)}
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
invention_rate = mean_of(_invents, ("sources",), scale=100)
