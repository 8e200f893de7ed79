"""Loops, repeats and padding."""

from collections import Counter

import regex

from .words import ngrams, sentences, words

_PADDING = regex.compile(r"(?<=\S) {4,}|(?:\n[ \t]*){4,}|\s{3,}\Z|\A\s{4,}|&#?\w{2,6};|(?<!\d)([^\s\d]{1,6}?)\1{4,}")
#: Doubled words that a sentence can need.
_MAY_DOUBLE = frozenset(("had", "that", "very", "so", "no", "sie", "die", "das", "der", "nous", "vous", "de"))
_LONGEST_LOOP = 8


def padding(text: str, source: str = "") -> str | None:
    """Blanks, a run of marks or letters, or an HTML entity, that `source` does not have."""
    return next((match[0] for match in _PADDING.finditer(text) if match[0].isspace() or match[0] not in source), None)


def repeat(text: str, source: str = "") -> str | None:
    """What `text` says twice where `source` does not: words in a row, a sentence, or a good share of the text."""
    written, given = words(text), " ".join(words(source))
    for size in range(1, _LONGEST_LOOP + 1):
        for start in range(len(written) - 2 * size + 1):
            if written[start] == written[start + size] and (_doubled(written, start, size) or "") not in given:
                return " ".join(written[start : start + size])
    said = Counter(" ".join(found) for found in map(words, sentences(text)) if len(found) > 1)
    said |= Counter(map(" ".join, ngrams(written, max(3, len(written) // 5))))
    return next((part for part, count in said.items() if count > max(1, given.count(part))), None)


def _doubled(written: list[str], start: int, size: int) -> str | None:
    first = written[start : start + size]
    if first != written[start + size : start + 2 * size] or all(map(str.isdigit, first)):
        return None
    if size == 1 and (len(first[0]) == 1 or first[0] in _MAY_DOUBLE) and written[start + 2 : start + 3] != first:
        return None
    return " ".join(first * 2)
