"""The names that a call can give: presets, their styles, and strategies."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .units import UNITS, Unit, Utf16

STRATEGIES = ("fit", "fixlen", "fixrng")
#: The styles that say what a source is about. The others say the same as it does, in less room.
SUMMARY_STYLES = ("title", "description", "headline")
STYLES = ("message", "subtitle", *SUMMARY_STYLES)

#: The default alphabet of GSM 03.38, and its extension table, whose characters take two septets.
_GSM_BASIC = "\n\r -Z_a-z£¥èéùìòÇØøÅåΔΦΓΛΩΠΨΣΘΞÆæßÉ¤¡ÄÖÑÜ§¿äöñüà"
_GSM_EXTENSION = "\f^{}\\[~]|€"
_NOT_GSM = re.compile(f"[^{_GSM_BASIC}{re.escape(_GSM_EXTENSION)}]")
_EXTENDED = re.compile(f"[{re.escape(_GSM_EXTENSION)}]")
_SMS_BITS = 1120

_LINE = 42
_BREAKS_A_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class SmsBits(Unit):
    """The payload of a text message: 7 bits a GSM septet or, once any other character appears, 16 a UTF-16 unit."""

    name = "sms"
    contexts = ("", "’")
    max_tokens = 1
    additive = False

    def count(self, text: str) -> int:
        return 7 * (len(text) + len(_EXTENDED.findall(text))) if self.is_plain(text) else 16 * Utf16().count(text)

    def context(self, text: str) -> int:
        return int(not self.is_plain(text))

    def is_plain(self, text: str) -> bool:
        return _NOT_GSM.search(text) is None

    def margin(self, text: str) -> int:
        """What leaving the GSM alphabet would add, to this text and to a short piece that ends inside a character."""
        return (16 - 7) * (len(text) + 4) if self.is_plain(text) else 0


def _wrap(text: str) -> list[str]:
    """Break at the last space that fits on each line. From a word that is too long, the rest stays on one line."""
    lines = []
    while len(text) > _LINE and (space := text.rfind(" ", 0, _LINE + 1)) >= 0:
        lines.append(text[:space])
        text = text[space + 1 :]
    return [*lines, text]


class SubtitlePlaces(Unit):
    """Places for characters on wrapped lines. Every line but the last counts in full."""

    name = "subtitle"
    max_tokens = 4
    additive = False
    restricts = True

    def count(self, text: str) -> int:
        *full, last = _wrap(text)
        return _LINE * (len(full) + (len(last) > _LINE)) + len(last)  # A word that is too long can never fit.

    def can_write(self, text: str) -> bool:
        return _BREAKS_A_LINE.search(text) is None

    def is_plain(self, text: str) -> bool:
        return False

    def margin(self, text: str) -> int:
        """What the first line may leave unused. A decoder that tidies spaces can still join its last few characters."""
        return _LINE - text.rfind(" ", 0, _LINE - 4) if len(text) <= _LINE + 4 else 0


@dataclass(frozen=True)
class Preset:
    """An upper bound of `limit` in `unit`.

    Attributes:
        style: What a model that knows styles is asked to write.
        label: What `measure` calls the unit.
        lines: For a text that is shown wrapped, the function that gives its lines.
    """

    description: str
    unit: Unit
    limit: int
    style: str | None = None
    label: str = "characters"
    lines: Callable[[str], list[str]] | None = None

    def measure(self, text: str) -> tuple[int, int, str]:
        """How much `text` uses, the limit, and the name of their unit."""
        return self.unit.count(text), self.limit, self.label


class _SmsPreset(Preset):
    def measure(self, text: str) -> tuple[int, int, str]:
        bits, label = (7, "GSM-7 septets") if self.unit.is_plain(text) else (16, "UTF-16 units")
        return self.unit.count(text) // bits, self.limit // bits, label


PRESETS: dict[str, Preset] = {
    "sms": _SmsPreset(
        "One text message: 160 GSM-7 septets, or 70 UTF-16 units once any other character appears",
        SmsBits(),
        _SMS_BITS,
        "message",
    ),
    "subtitle": Preset(
        f"A subtitle: wraps at spaces into at most 2 lines of {_LINE} characters",
        SubtitlePlaces(),
        2 * _LINE,
        "subtitle",
        f"places on 2 lines of {_LINE}",
        lambda text: [line.strip() for line in _wrap(text) if line.strip()],
    ),
    "seo-title": Preset("A page title for search results: 60 characters", UNITS["chars"], 60, "title"),
    "meta-description": Preset(
        "A page description for search results: 155 characters", UNITS["chars"], 155, "description"
    ),
}


def preset_named(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"length_preset must be one of {', '.join(PRESETS)}, not {name!r}.")
    return PRESETS[name]
