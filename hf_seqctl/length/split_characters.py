"""Characters that are split over tokens, for units that must know which character it will be.

A character may be begun if some way to finish it is allowed. Each further byte is held to the same test, so a text
never gets stuck inside one.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import torch
from torch import Tensor

from . import utf8
from .spelling import Spelling, as_bytes
from .units import Unit


def _writable_completions(begun: bytes, units: tuple[Unit, ...]) -> Iterator[str]:
    characters = iter(utf8.completions(begun))
    for unit in units:
        characters = filter(unit.can_write, characters)
    return characters


@cache
def _can_finish(begun: bytes, units: tuple[Unit, ...]) -> bool:
    return any(_writable_completions(begun, units))


@cache
def _stand_ins(begun: bytes, units: tuple[Unit, ...]) -> list[str]:
    """One character of each cost that `begun` can become and `units` can write, cheapest first."""
    characters = list(_writable_completions(begun, units))
    after_a_letter = ["a" + character for character in characters]
    costs = zip(*(map(unit.count, after_a_letter) for unit in units), strict=True)
    return [character for _, character in sorted(dict(zip(costs, characters, strict=True)).items())]


def open_bytes(spelling: Spelling, ids: Sequence[int]) -> bytes:
    """The start of the character that `ids` leave unfinished."""
    last = [*islice((spelling.later[index] for index in reversed(ids) if index not in spelling.skipped), 3)][::-1]
    return utf8.split(b"".join(map(as_bytes, last)))[1]


def readings(spelling: Spelling, ids: Sequence[int], units: Sequence[Unit]) -> list[str]:
    """The text of `ids`; or, if it ends inside a character, the texts that it may turn out to be."""
    text, choosy = spelling.text(ids), tuple(unit for unit in units if not unit.additive)
    if choosy and spelling.known and not text[-1:].isascii() and (begun := open_bytes(spelling, ids)):
        return [text[:-1] + character for character in _stand_ins(begun, choosy)] or [text]
    return [text]


def writable_ids(spelling: Spelling, begun: bytes, units: tuple[Unit, ...]) -> tuple[Tensor]:
    """The ids that `units` can write after `begun`, the start of a character or nothing."""

    def writable(piece: str | bytes) -> bool:
        text, rest = (piece, b"") if isinstance(piece, str) else utf8.split(begun + piece)
        whole = utf8.REPLACEMENT not in text and all(unit.can_write(text) for unit in units)
        return whole and (not rest or _can_finish(rest, units))

    pieces = ((index, piece) for index, piece in enumerate(spelling.later) if not begun or isinstance(piece, bytes))
    return (torch.tensor([index for index, piece in pieces if writable(piece)], dtype=torch.long),)
