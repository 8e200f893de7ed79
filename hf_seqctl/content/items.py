"""The parts of a text that are useless unless they are whole: links, placeholders, amounts and codes."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import regex

_PATH = r"[!#-;=?-~\p{Latin}\p{Cyrillic}\p{Greek}]*[0-9_/=}#\p{Latin}\p{Cyrillic}\p{Greek}]"
_DOMAINS = "com|org|net|edu|gov|info|biz|app|dev|io|ai|co|ly|me|tv|eu|uk|us|ca|au|de|fr|es|nl|in|jp|example|test"
_NUMBER = r"\d+(?:[.,:]\d+)*"
#: In order of precedence.
_PATTERNS = {
    "address": r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "link": rf"(?:https?://|www\.){_PATH}|(?a:(?:[\w-]{{1,63}}\.){{1,5}}(?:{_DOMAINS})(?:\.[a-z]{{2}})?\b)"
    rf"(?:[/?]{_PATH}|/)?",
    "placeholder": r"\{\{ ?[\w.|-]+ ?\}\}|[$%]?\{[\w.:!,-]*\}|%(?:\d+\$|\(\w+\))?(?:\.\d+|0\d)?l{0,2}[sdif@]"
    r"(?![a-z]{2})|</?[a-z][\w:]*(?: [^<>]{1,80})?/?>",
    "phone": r"(?:\+\d|0\d|\(0\d+\))[\d ()-]{6,16}\d|(?:1[ -])?(?:\(\d{3}\) ?|\d{3}[ -])?\d{3}-\d{4}\b",
    "amount": rf"\p{{Sc}}{_NUMBER}|{_NUMBER}(?:%|\p{{Sc}})",
    "code": r"(?a:(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Z])(?:[A-Z0-9]+(?:-[A-Z0-9]+)+|[A-Za-z0-9]*[A-Z][A-Za-z0-9]*)\b)",
    "number": _NUMBER,
}
_ITEM = regex.compile(
    "(?:(?<![A-Za-z0-9])|(?=[^A-Za-z0-9]))(?:" + "|".join(f"(?P<{kind}>{p})" for kind, p in _PATTERNS.items()) + ")"
)
_IN_NUMBER = regex.compile(r"\d[.,:]\d")
_DIGIT = regex.compile(r"\d")


class Item(NamedTuple):
    kind: str  #: address, link, placeholder, phone, amount, code or number
    text: str
    start: int


@lru_cache(maxsize=4096)
def find_items(text: str) -> tuple[Item, ...]:
    items, place = [], 0
    while match := _ITEM.search(text, place):
        place = match.end()
        if match.lastgroup != "code" or _DIGIT.search(match[0]):
            items.append(Item(match.lastgroup or "", match[0], match.start()))
    return tuple(items)


_JOINS = regex.compile(
    r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}]]", regex.V1
)


def is_one_word(before: str, after: str) -> bool:
    """Whether `after` would go on with the word or number that ends `before`."""
    if _JOINS.match(before[-1:]) and _JOINS.match(after[:1]):
        return True
    return any(_IN_NUMBER.fullmatch(before[-size:] + after[: 3 - size]) for size in (1, 2) if len(before) >= size)


def has_term(text: str, term: str) -> bool:
    """Whether `term` stands in `text`, and not just inside a longer word."""
    place = text.find(term)
    while place >= 0:
        end = place + len(term)
        if not is_one_word(text[max(place - 2, 0) : place], term) and not is_one_word(term, text[end : end + 2]):
            return True
        place = text.find(term, place + 1)
    return False


def without_items(text: str) -> str:
    parts, place = [], 0
    for item in find_items(text):
        parts.append(text[place : item.start])
        place = item.start + len(item.text)
    return " ".join([*parts, text[place:]])


def keeping_items_whole(pieces: Sequence[str]) -> list[str]:
    """The consecutive `pieces` of a text, with those joined that an item runs across."""
    inside = {item.start + step for item in find_items("".join(pieces)) for step in range(1, len(item.text))}
    joined: list[str] = []
    for piece, start in zip(pieces, accumulate(map(len, pieces), initial=0), strict=False):
        joined.append(joined.pop() + piece if start in inside else piece)
    return joined
