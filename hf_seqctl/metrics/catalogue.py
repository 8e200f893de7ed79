"""Every metric by name."""

from collections.abc import Sequence
from dataclasses import replace

from . import diversity, fitting, judges, overlap
from .outputs import Metric, Outputs

_FAULTS = {
    "overrun_rate": fitting.overrun_rate,
    "slack": fitting.slack,
    "length_variance": fitting.length_variance,
    "unfinished_rate": judges.unfinished_rate,
    "unsupported_rate": judges.unsupported_rate,
    "invention_rate": fitting.invention_rate,
    "repeat_rate": diversity.repeat_rate,
    "repeated_trigrams": diversity.repeated_ngrams(3),
    "top_ten_share": diversity.top_ten_share,
}
METRICS: dict[str, Metric] = {
    **{kind: overlap.rouge_f1(kind) for kind in ("rouge1", "rouge2", "rougeL", "rougeLsum")},
    **{f"duc_{kind}": overlap.duc_recall(kind) for kind in ("rouge1", "rouge2", "rougeL")},
    "bleu": overlap.bleu,
    "meteor": overlap.meteor,
    "distinct1": diversity.distinct(1),
    "distinct2": diversity.distinct(2),
    "mean_words": diversity.mean_words,
    "mean_length": fitting.mean_length,
    **{name: replace(metric, lower_is_better=True) for name, metric in _FAULTS.items()},
}
_ON_REQUEST = {"meteor", "rougeLsum", "duc_rouge1", "duc_rouge2", "duc_rougeL", "top_ten_share", "mean_words"}
_ON_REQUEST |= {"unfinished_rate", "unsupported_rate"}  # Each downloads a large model.
#: These need no library of the metrics extra.
PLAIN_METRICS = ("mean_length", "distinct1", "distinct2", "repeat_rate")


def metric_named(name: str) -> Metric:
    if name == "cut_off_rate":
        raise ValueError("cut_off_rate counted the words that the search avoids; use unfinished_rate.")
    if name not in METRICS:
        raise ValueError(f"Unknown metric {name!r}; choose from {', '.join(METRICS)}.")
    return METRICS[name]


def default_metrics(outputs: Outputs) -> dict[str, Metric]:
    """The usual metrics, of those for which `outputs` has the columns."""
    return {name: metric for name, metric in METRICS.items() if name not in _ON_REQUEST and metric.applies_to(outputs)}


def compute(outputs: Outputs, names: Sequence[str] | None = None) -> dict[str, float]:
    metrics = default_metrics(outputs) if names is None else {name: metric_named(name) for name in names}
    return {name: metric.score(outputs) for name, metric in metrics.items()}
