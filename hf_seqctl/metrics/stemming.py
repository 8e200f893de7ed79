"""Words as ROUGE compares them."""

from functools import cache

from ..content.words import words
from ..extras import require


@cache
def _stem(word: str) -> str:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer().stem(word) if len(word) > 3 and word.isascii() else word


def stems(text: str) -> list[str]:
    require("metrics")
    return [_stem(word) for word in words(text)]
