"""Bytes in an encoding other than UTF-8."""

import codecs
from dataclasses import dataclass
from functools import cached_property

from .units import UNITS, Unit


@dataclass(frozen=True)
class EncodedBytes(Unit):
    """Bytes in one of Python's codecs, which also decides the characters that may be written."""

    encoding: str

    name = "bytes"
    max_tokens = 4
    additive = False
    restricts = True

    def count(self, text: str) -> int:
        return len(text.encode(self.encoding, errors="replace"))

    def can_write(self, text: str) -> bool:
        try:
            text.encode(self.encoding)
        except UnicodeError:
            return False
        return True

    def is_plain(self, text: str) -> bool:
        return self._stateless

    def margin(self, text: str) -> int:
        return 4 if self._stateless else 12

    @cached_property
    def _stateless(self) -> bool:
        """False if it has a byte order mark, or shifts between character sets as ISO-2022-JP does."""
        return all(self.count(2 * character) == 2 * self.count(character) for character in "aé日한")


def bytes_in(encoding: str) -> Unit:
    """The unit that `length_bytes` counts under `length_encoding=encoding`."""
    try:
        "a".encode(encoding, errors="replace")
    except (LookupError, TypeError, ValueError):
        raise ValueError(
            "length_encoding must be one of Python's text encodings, such as shift_jis, cp932, euc_kr, gbk, big5, "
            f"latin-1, cp1252, ascii or utf-16-le, not {encoding!r}."
        ) from None
    name = codecs.lookup(encoding).name
    return UNITS["bytes"] if name == "utf-8" else EncodedBytes(name)
