"""Units of length. A unit named `x` gives `generate` the arguments `length_x` and `min_length_x`."""

from abc import ABC, abstractmethod


class Unit(ABC):
    """A way to count text.

    What a piece adds to the count may depend on the text before it only through `context`. A character that is split
    over tokens is charged at its first byte, as some character of the same UTF-8 width.
    """

    name: str
    #: One example of each kind of preceding text, in the order of `context`'s results. The first is the empty text.
    contexts: tuple[str, ...] = ("",)
    #: The most tokens that one unit can take; it sets the default token limit.
    max_tokens: int = 4

    @abstractmethod
    def count(self, text: str) -> int:
        """The length of `text`."""

    def context(self, text: str) -> int:
        """The index of the example in `contexts` that ends as `text` does."""
        return 0


class Bytes(Unit):
    """UTF-8 bytes."""

    name = "bytes"
    max_tokens = 1

    def count(self, text: str) -> int:
        return len(text.encode())


class Chars(Unit):
    """Unicode code points."""

    name = "chars"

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


UNITS: dict[str, Unit] = {unit.name: unit for unit in (Bytes(), Chars(), Words())}


def register_unit(unit: Unit) -> None:
    """Make `unit` available to every `generate` call."""
    if unit.name in UNITS:
        raise ValueError(f"A unit named {unit.name!r} already exists.")
    UNITS[unit.name] = unit


def unit_named(name: str) -> Unit:
    if name not in UNITS:
        raise ValueError(f"Unknown length unit {name!r}; choose one of {', '.join(UNITS)}.")
    return UNITS[name]
