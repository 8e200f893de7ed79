"""The limit that a visitor picks: how to ask for it, measure it and cut a text to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import regex

from ..length.presets import PRESETS
from ..length.units import unit_named

CUSTOM = "custom"
UNIT_LABELS = {
    "chars": "characters",
    "words": "words",
    "bytes": "bytes",
    "graphemes": "graphemes",
    "utf16": "UTF-16 units",
    "width": "columns",
}


@dataclass(frozen=True)
class Limit:
    #: Arguments of the pipeline.
    options: dict[str, Any]
    #: A text's length, the most that it may be, and the unit of both.
    measure: Callable[[str], tuple[int, int, str]]
    #: For a text that is shown wrapped, the function that gives its lines.
    lines: Callable[[str], list[str]] | None = None

    def wrapped(self, text: str) -> str:
        return "\n".join(self.lines(text)) if self.lines else text

    def cut(self, text: str) -> str:
        """The start of `text`, up to the first grapheme that does not fit."""
        for grapheme in regex.finditer(r"\X", text):
            used, most, _ = self.measure(text[: grapheme.end()])
            if used > most:
                return text[: grapheme.start()]
        return text


def largest_budget(unit: str) -> int:
    return 40 if unit == "words" else 200


def budget_limit(size: int, unit: str) -> Limit:
    label, count = UNIT_LABELS[unit], unit_named(unit).count
    if not 1 <= size <= largest_budget(unit):
        raise ValueError(f"Choose from 1 to {largest_budget(unit)} {label}, not {size}.")
    return Limit({f"length_{unit}": size}, lambda text: (count(text), size, label))


def chosen_limit(preset: str, size: int, unit: str) -> Limit:
    if preset == CUSTOM:
        return budget_limit(size, unit)
    return Limit({"length_preset": preset}, PRESETS[preset].measure, PRESETS[preset].lines)
