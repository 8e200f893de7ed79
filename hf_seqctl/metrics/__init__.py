"""Metrics as plain values and functions. docs/evaluation.md defines each."""

from pathlib import Path

from .catalogue import METRICS, compute, default_metrics, metric_named
from .diversity import distinct, repeated_ngrams
from .outputs import Metric, Outputs
from .overlap import duc_recall
from .significance import interval, paired_p_value

#: Give this to `evaluate.load`; it needs no network.
EVALUATE_MODULE = str(Path(__file__).with_name("evaluate_module.py"))

__all__ = [
    "EVALUATE_MODULE",
    "METRICS",
    "Metric",
    "Outputs",
    "compute",
    "default_metrics",
    "distinct",
    "duc_recall",
    "interval",
    "metric_named",
    "paired_p_value",
    "repeated_ngrams",
]
