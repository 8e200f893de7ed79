"""Our metrics as an `evaluate` module: `evaluate.load(hf_seqctl.metrics.EVALUATE_MODULE, "rouge1")`."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from hf_seqctl.metrics import Outputs, compute


class SeqctlMetrics(evaluate.Metric):
    """The configuration name is a metric, or several joined by "+". Without one, all the usual metrics are given."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="Overlap, diversity and length metrics from hf_seqctl.",
            citation="",
            inputs_description="predictions and references; optionally sources, budgets and unit.",
            features=[
                datasets.Features(predictions=text, references=datasets.List(text)),
                datasets.Features(predictions=text, references=text),
            ],
        )

    def _compute(self, predictions: Sequence[str], references: Sequence[Any], **columns: Any) -> dict[str, float]:
        names = None if self.config_name == "default" else self.config_name.split("+")
        return compute(Outputs(predictions, references, **columns), names)
