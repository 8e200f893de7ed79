"""Splitting text into words, in any script."""

from collections.abc import Sequence
from functools import cache

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.VERSION1)
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")


def words(text: str) -> list[str]:
    """Lower-cased runs of letters and digits. In a script without spaces, each character is a word."""
    return _WORD.findall(text.lower())


@cache
def _stem(word: str) -> str:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer().stem(word) if len(word) > 3 and word.isascii() else word


def stems(text: str) -> list[str]:
    return [_stem(word) for word in words(text)]


def is_unspaced(texts: Sequence[str]) -> bool:
    """Whether much of `texts` is in a script that puts no spaces between words."""
    joined = "".join(texts)
    return 4 * len(_UNSPACED_CHARACTER.findall(joined)) > len(joined)


def ngrams(tokens: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
