"""Variety between texts, and repetition within them."""

from collections import Counter

import numpy as np

from ..content.words import ngrams, words
from .outputs import Array, Metric, Outputs, mean_of, ratio


def distinct(n: int) -> Metric:
    """Distinct n-grams over all texts, divided by the number of words (Li et al. 2016); from 0 to 1."""

    def statistics(outputs: Outputs) -> Array:
        tokens = [words(text) for text in outputs.texts]
        counts = Counter(gram for row in tokens for gram in ngrams(row, n))
        # Each distinct n-gram is shared out among its occurrences.
        return np.array([(sum(1 / counts[gram] for gram in ngrams(row, n)), len(row)) for row in tokens], dtype=float)

    return Metric(statistics, ratio, of_rows=False)


def repeated_ngrams(n: int) -> Metric:
    """The percentage of n-grams that occurred earlier in their own text."""

    def statistics(outputs: Outputs) -> Array:
        rows = [ngrams(words(text), n) for text in outputs.texts]
        return np.array([(100 * (len(row) - len(set(row))), len(row)) for row in rows], dtype=float)

    return Metric(statistics, ratio)


def repeats_a_word(text: str) -> bool:
    """Whether a word of four or more letters occurs twice."""
    long_words = [word for word in words(text) if len(word) >= 4 and word.isalpha()]
    return len(set(long_words)) < len(long_words)


def _among_commonest(outputs: Outputs) -> list[float]:
    keys = [" ".join(words(text)) for text in outputs.texts]
    commonest = dict(Counter(keys).most_common(10))
    return [key in commonest for key in keys]


repeat_rate = mean_of(lambda outputs: list(map(repeats_a_word, outputs.texts)), scale=100)
#: The percentage of texts that are one of the ten commonest.
top_ten_share = Metric(mean_of(_among_commonest, scale=100).statistics, ratio, of_rows=False)
mean_words = mean_of(lambda outputs: [len(words(text)) for text in outputs.texts])
