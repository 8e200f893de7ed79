"""Whether a source supports its text, by a small model of natural language inference."""

from collections.abc import Sequence
from functools import cache

import torch

from ..backends.inference import Inference
from .protocol import Check, Fault, Output

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
LEAST_SUPPORT = MOST_DENIAL = 0.5
#: The model seldom finds such a text entailed, even a good one, so only a contradiction counts.
_ABOUT_A_PAGE = ("title", "description")


@cache
def _inference(device: torch.device) -> Inference:
    return Inference(MODEL, device)


class Entailment(Check):
    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)

    def faults(self, outputs: Sequence[Output]) -> list[Fault | None]:
        scores = _inference(self.device)([output.source for output in outputs], [output.text for output in outputs])
        fault = Fault("The source may not support what it says.", 10)
        return [
            fault if (denial > MOST_DENIAL if output.style in _ABOUT_A_PAGE else support < LEAST_SUPPORT) else None
            for output, (support, denial) in zip(outputs, scores, strict=True)
        ]
