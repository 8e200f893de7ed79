"""Whether a source supports its text, by a small model of natural language inference."""

from collections.abc import Sequence
from functools import cache

import torch

from ..backends.inference import Inference
from .protocol import Check, Fault, Output

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
LEAST_SUPPORT = 0.5


@cache
def _inference(device: torch.device) -> Inference:
    return Inference(MODEL, device)


class Entailment(Check):
    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)

    def faults(self, outputs: Sequence[Output]) -> list[Fault | None]:
        scores = _inference(self.device)([output.source for output in outputs], [output.text for output in outputs])
        fault = Fault("The source may not support what it says.", 10)
        return [fault if support < LEAST_SUPPORT else None for support, _ in scores]
