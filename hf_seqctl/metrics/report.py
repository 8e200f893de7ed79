"""Scores as a table, and output length against budget as a picture."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..extras import require
from .catalogue import default_metrics, metric_named
from .fitting import lengths
from .outputs import Outputs
from .significance import interval, paired_p_value


def scores_with_intervals(
    outputs: Outputs, names: Sequence[str] | None = None, baseline: Outputs | None = None
) -> dict[str, dict[str, Any]]:
    """For each metric: `score`, `interval` and, against a baseline, its score and the `p_value` of the difference."""
    scores: dict[str, dict[str, Any]] = {}
    for name in names or default_metrics(outputs):
        metric = metric_named(name)
        scores[name] = {"score": metric.score(outputs), "interval": interval(metric, outputs)}
        if baseline is not None:
            scores[name] |= {"baseline": metric.score(baseline), "p_value": paired_p_value(metric, outputs, baseline)}
    return scores


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def score_table(columns: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    """A row for each metric and a column for each result of `scores_with_intervals`."""

    def cell(name: str, result: Mapping[str, Any]) -> str:
        digits = 3 if name.startswith("distinct") else 2
        text = "{1:.{0}f} [{2:.{0}f}, {3:.{0}f}]".format(digits, result["score"], *result["interval"])
        return text + (f" vs {result['baseline']:.{digits}f}, p={result['p_value']:.3f}" if "p_value" in result else "")

    names = next(iter(columns.values()))
    return markdown_table(
        ["metric", *columns], [[n, *(cell(n, column[n]) for column in columns.values())] for n in names]
    )


def plot_lengths(runs: Sequence[Outputs], path: Path) -> None:
    """A dot for each budget and output length, with an area that shows how many outputs share it."""
    require("plots")
    from matplotlib.figure import Figure

    counts = Counter(pair for run in runs for pair in zip(run.budgets or (), lengths(run), strict=True))
    top, unit, most = 1.1 * max(map(max, counts)), runs[0].unit, max(counts.values())
    figure = Figure(figsize=(5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, top], [0, top], color="grey", linewidth=1, label="the budget")
    budgets, written = zip(*counts, strict=True)
    axes.scatter(budgets, written, s=[4 + 120 * n / most for n in counts.values()], alpha=0.5, label="outputs")
    axes.set(xlabel=f"Budget ({unit})", ylabel=f"Output length ({unit})", xlim=(0, top), ylim=(0, top))
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=150)
