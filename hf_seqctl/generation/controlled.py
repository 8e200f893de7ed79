"""What `generate` needs from a model."""

from typing import Any, Protocol

from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..backends.protocol import StepInputs
from ..length.budget import Budget
from ..length.meter import Meter
from ..runtime.prompting import Prompter


class Controlled(Protocol):
    config: Any
    backbone: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    generation_config: GenerationConfig
    fast: bool

    @property
    def meter(self) -> Meter: ...

    @property
    def prompter(self) -> Prompter: ...

    def planned_lengths(self, budget: Budget, source_ids: Tensor | None) -> Tensor | None: ...

    def step_inputs(self, planned: Tensor | None) -> StepInputs | None: ...

    def block_weights(self) -> Tensor | None: ...

    def helper(self, model: Any, tokenizer: PreTrainedTokenizerBase | None = None) -> Prompter: ...
