"""Splitting text into sentences and words, in any script."""

from collections.abc import Sequence

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.VERSION1)
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
#: A full stop after one of these belongs to an initial, a title or a German ordinal.
_BEFORE_NO_STOP = (
    r"\p{L}|Mrs?|Ms|Dr|Prof|S[tr]a?|Jr|N[or]|Gov|Sen|Rep|Gen|Lt|Col|Mme|vs|ca|bzw|ggf"
    r"|(?:[Aa]m|[Ii]m|[Vv]om|zum|[Bb]is|[Aa]b|de[nrms]) \d{1,2}"
)
_SENTENCE_BREAK = regex.compile(
    rf"(?:(?<=(?:[!?।؟]|(?<!\b(?:{_BEFORE_NO_STOP}))\.)[\"'”’»)]?\s{{1,9}})(?=[^\s\p{{Ll}}])"
    r"|(?<=[。！？][」』）]?)(?![」』）])|(?<=\n)(?=\S))"
)
_STEM_LETTERS = 5
_INFLECTION = regex.compile(r"(?<=.{3})(?:ing|ed|es|e|s|ies|ied|y)\Z")


def words(text: str) -> list[str]:
    """Lower-cased runs of letters and digits. In a script without spaces, each character is a word."""
    return _WORD.findall(text.lower())


def root(word: str) -> str:
    """What the forms of a lower-cased English word mostly share."""
    return _INFLECTION.sub("", word)[:_STEM_LETTERS]


def sentences(text: str) -> list[str]:
    """Each with the space after it, so that they join to `text`."""
    return [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence]


def share_found(text: str, source: str) -> float:
    """The share of the words of `text` that `source` has too."""
    written, known = words(text), set(map(root, words(source)))
    return sum(root(word) in known for word in written) / max(len(written), 1)


def is_unspaced(texts: Sequence[str]) -> bool:
    """Whether much of `texts` is in a script that puts no spaces between words."""
    joined = "".join(texts)
    return 4 * len(_UNSPACED_CHARACTER.findall(joined)) > len(joined)


def ngrams(tokens: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
