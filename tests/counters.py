"""Counts that share no code or table with the package."""

import textwrap
import unicodedata

import wcwidth
from tokenizers import Regex, pre_tokenizers

#: GSM 03.38 by septet, from 0x00 to 0x7F, without the escape at 0x1B.
GSM = (
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
SEPTETS = dict.fromkeys(GSM, 1) | dict.fromkeys("\f^{}\\[~]|€", 2)
_CLUSTERS = pre_tokenizers.Split(Regex(r"\X"), "isolated")  # Oniguruma's rules, not the regex module's.


def utf16(text):
    return sum(1 + (ord(character) > 0xFFFF) for character in text)


def graphemes(text):
    return len(_CLUSTERS.pre_tokenize_str(text))


def width(text):
    """The library is the definition of this unit. `test_limits` checks it against known widths."""
    return wcwidth.wcswidth("".join(" " if unicodedata.category(c) == "Cc" else c for c in text))


BASIC_UNITS = ["bytes", "chars", "words"]
COUNT = {
    "bytes": lambda text: len(text.encode()),
    "chars": len,
    "words": lambda text: len(text.split()),
    "nonspace": lambda text: sum(not character.isspace() for character in text),
    "utf16": utf16,
    "graphemes": graphemes,
    "width": width,
}


def sms_room(text):
    return 160 - sum(map(SEPTETS.get, text)) if SEPTETS.keys() >= set(text) else 70 - utf16(text)


def is_subtitle(text):
    lines = textwrap.wrap(text, 42, break_long_words=False, break_on_hyphens=False)
    return len(text.splitlines()) <= 1 and len(lines) <= 2 and all(len(line) <= 42 for line in lines)


FITS_PRESET = {
    "sms": lambda text: sms_room(text) >= 0,
    "subtitle": is_subtitle,
    "seo-title": lambda text: len(text) <= 60,
    "meta-description": lambda text: len(text) <= 155,
}
