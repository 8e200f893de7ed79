"""Units of length. A unit named `x` gives `generate` the arguments `length_x` and `min_length_x`."""

from abc import ABC, abstractmethod

import regex
from wcwidth import wcswidth

_GRAPHEME = regex.compile(r"\X")
#: Characters that can join a neighbour, or change its width.
_JOINING = regex.compile(
    r"[\r\p{M}\p{Cf}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=Prepend}\p{GCB=RI}\p{GCB=L}\p{GCB=V}\p{GCB=T}]"
)
_CONTROL = regex.compile(r"\p{Cc}")


class Unit(ABC):
    """A way to count text.

    In an `additive` unit, what a piece adds to the count depends on the text before it only through `context`. A
    character that is split over tokens is charged at its first byte, as some character of the same UTF-8 width.

    Any other unit counts the whole text at each step. Its per-token costs are estimates, and a token that lands within
    `margin` of the limit is decoded to see whether it fits.
    """

    name: str
    #: One example of each kind of preceding text, in the order of `context`'s results. The first is the empty text.
    contexts: tuple[str, ...] = ("",)
    #: The most tokens that one unit can take; it sets the default token limit.
    max_tokens: int = 64
    additive: bool = True
    #: Whether `can_write` refuses some characters.
    restricts: bool = False

    @abstractmethod
    def count(self, text: str) -> int:
        """The length of `text`."""

    def context(self, text: str) -> int:
        """The index of the example in `contexts` that ends as `text` does."""
        return 0

    def can_write(self, text: str) -> bool:
        """Whether every character of `text` is allowed."""
        return True

    def is_plain(self, text: str) -> bool:
        """Whether `text` is of a simple kind: the cost of a plain piece after a plain text is exact."""
        return self.additive

    def margin(self, text: str) -> int:
        """The most by which the cost of any other piece after `text` can be wrong. A plain number serves too."""
        return 3


class Bytes(Unit):
    """UTF-8 bytes."""

    name = "bytes"
    max_tokens = 1

    def count(self, text: str) -> int:
        return len(text.encode())


class Chars(Unit):
    """Unicode code points."""

    name = "chars"
    max_tokens = 4

    def count(self, text: str) -> int:
        return len(text)


class Words(Unit):
    """Runs of characters between whitespace."""

    name = "words"
    contexts = ("", "a")
    max_tokens = 16  # A word has no true bound.

    def count(self, text: str) -> int:
        return len(text.split())

    def context(self, text: str) -> int:
        return int(bool(text) and not text[-1].isspace())


class Utf16(Unit):
    """UTF-16 code units, which JavaScript, Java and C# call a string's length."""

    name = "utf16"
    max_tokens = 4

    def count(self, text: str) -> int:
        return len(text.encode("utf-16-le")) // 2


class NonSpace(Unit):
    """Code points other than whitespace, as isometric translation counts them."""

    name = "nonspace"
    max_tokens = 4

    def count(self, text: str) -> int:
        return sum(map(len, text.split()))


class _Clustered(Unit):
    """A unit in which several code points may count as one."""

    max_tokens = 16  # A cluster has no true bound.
    additive = False

    def is_plain(self, text: str) -> bool:
        return _JOINING.search(text) is None


class Graphemes(_Clustered):
    """Extended grapheme clusters: what a reader takes for one character."""

    name = "graphemes"

    def count(self, text: str) -> int:
        return len(_GRAPHEME.findall(text))


class Width(_Clustered):
    """Cells in a terminal or a monospaced font. A control character, which has no width, counts as a space."""

    name = "width"

    def count(self, text: str) -> int:
        return wcswidth(text if text.isprintable() else _CONTROL.sub(" ", text))


UNITS: dict[str, Unit] = {
    unit.name: unit for unit in (Bytes(), Chars(), Words(), Utf16(), NonSpace(), Graphemes(), Width())
}


def register_unit(unit: Unit) -> None:
    """Make `unit` available to every `generate` call. It may replace any of ours but bytes, chars and words."""
    if unit.name in UNITS and not isinstance(UNITS[unit.name], Utf16 | NonSpace | _Clustered):
        raise ValueError(f"A unit named {unit.name!r} already exists.")
    UNITS[unit.name] = unit


def unit_named(name: str) -> Unit:
    if name not in UNITS:
        raise ValueError(f"Unknown length unit {name!r}; choose one of {', '.join(UNITS)}.")
    return UNITS[name]
