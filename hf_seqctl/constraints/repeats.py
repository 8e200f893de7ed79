"""For a second search, after a text that looped."""

from dataclasses import dataclass

import regex

from ..content.repeats import padding
from .text import TextConstraint

#: No run of this many characters comes twice.
_SPAN = 20
_DOUBLED_WORDS = regex.compile(r"(?i)\b(\p{L}.{1,18}?)\W+\1\Z")


@dataclass(frozen=True)
class NoRepeats(TextConstraint):
    """It reads only the end of a text, as the rest has passed already."""

    source: str

    def allows(self, text: str) -> bool:
        end, doubled = text[-_SPAN:], _DOUBLED_WORDS.search(text[-2 * _SPAN :])
        if text.count(end) > max(self.source.count(end), 1) or (doubled and doubled[0] not in self.source):
            return False
        return not padding(text[-2 * _SPAN :], self.source)
