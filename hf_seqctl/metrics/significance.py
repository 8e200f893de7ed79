"""How far a score can be trusted."""

import numpy as np

from .outputs import Metric, Outputs


def interval(metric: Metric, outputs: Outputs, resamples: int = 1000, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval over rows.

    For distinct-n it holds each n-gram's frequency fixed, as repeating a row would only lower the score.
    """
    rows, rng = metric.rows(outputs), np.random.default_rng(seed)
    scores = [metric.combine(rows[rng.integers(len(rows), size=len(rows))].sum(axis=0)) for _ in range(resamples)]
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)


def paired_p_value(metric: Metric, first: Outputs, second: Outputs, resamples: int = 1000, seed: int = 0) -> float:
    """A two-sided permutation test that two systems score alike on the same rows."""
    if len(first.texts) != len(second.texts):
        raise ValueError(f"A paired test needs the same rows, not {len(first.texts)} and {len(second.texts)}.")
    a, b, rng = metric.rows(first), metric.rows(second), np.random.default_rng(seed)

    def gap(swapped: np.ndarray) -> float:
        moved = (b - a)[swapped].sum(axis=0)
        return abs(metric.combine(a.sum(axis=0) + moved) - metric.combine(b.sum(axis=0) - moved))

    observed = gap(np.zeros(len(a), dtype=bool))
    as_large = sum(gap(rng.random(len(a)) < 0.5) >= observed - 1e-12 for _ in range(resamples))
    return (as_large + 1) / (resamples + 1)
