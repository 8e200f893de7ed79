"""Minimum error rate training (Och 2003): exact line searches over fixed N-best lists."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_MOST_ROUNDS = 10
_RESTARTS = 4


def upper_envelope(offsets: Array, slopes: Array) -> list[tuple[float, int]]:
    """For the lines `offsets + step * slopes`: each step at which another is highest, and which. The first is -inf."""
    offset, slope = offsets.tolist(), slopes.tolist()
    envelope: list[tuple[float, int]] = []
    for line in np.lexsort((-offsets, slopes)).tolist():
        if envelope and slope[line] == slope[envelope[-1][1]]:
            continue
        start = -np.inf
        while envelope:
            since, top = envelope[-1]
            start = (offset[top] - offset[line]) / (slope[line] - slope[top])
            if start > since:
                break
            envelope.pop()
        envelope.append((start, line))
    return envelope


class Mert:
    """Maximises a corpus score over the weights by which each list's winner is chosen.

    Args:
        features: For each list, [candidates, features].
        statistics: For each list, [candidates, k]; the winners' rows add up to the corpus's.
        combine: The k sums -> the score.
    """

    def __init__(
        self, features: Sequence[Array], statistics: Sequence[Array], combine: Callable[[Array], float]
    ) -> None:
        self.lists, self.combine = list(zip(features, statistics, strict=True)), combine

    def score(self, weights: Array) -> float:
        return self.combine(np.sum([rows[np.argmax(features @ weights)] for features, rows in self.lists], axis=0))

    def line_search(self, weights: Array, direction: Array) -> Array:
        """The best weights on the line: the middle of its best interval."""
        first, steps, changes = [], [], []
        for features, rows in self.lists:
            envelope = upper_envelope(features @ weights, features @ direction)
            first.append(rows[envelope[0][1]])
            for (_, before), (step, after) in pairwise(envelope):
                steps.append(step)
                changes.append(rows[after] - rows[before])
        if not steps:
            return weights
        edges, places = np.unique(np.round(steps, 9), return_inverse=True)
        sums = np.zeros((len(edges) + 1, len(first[0])))
        sums[0] = np.sum(first, axis=0)
        np.add.at(sums, places + 1, changes)
        middles = np.concatenate([[edges[0] - 1], (edges[:-1] + edges[1:]) / 2, [edges[-1] + 1]])
        scores = [self.combine(row) for row in sums.cumsum(axis=0)]
        best = max(range(len(scores)), key=lambda index: (scores[index], -abs(middles[index])))
        return weights + middles[best] * direction

    def tune(self, weights: Array, seed: int = 0) -> Array:
        """Weights that score no lower than `weights`. The first stays as it is, since only their ratios matter."""
        rng, free = np.random.default_rng(seed), np.eye(len(weights))[1:]
        starts = [weights, *(weights + rng.uniform(0, 1, len(free)) @ free for _ in range(_RESTARTS))]
        return max((self._climb(start, free, rng) for start in starts), key=self.score)

    def _climb(self, weights: Array, axes: Array, rng: np.random.Generator) -> Array:
        score = self.score(weights)
        for _ in range(_MOST_ROUNDS):
            before = score
            for direction in (*axes, rng.normal(size=len(axes)) @ axes):
                moved = self.line_search(weights, direction)
                if (moved_score := self.score(moved)) > score:
                    weights, score = moved, moved_score
            if score == before:
                break
        return weights
