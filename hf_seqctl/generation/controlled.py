"""What `generate` needs from a model."""

from typing import Any, Protocol

from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..length.budget import Budget
from ..length.meter import Meter
from ..runtime.decoder import StepInputs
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

    def step_inputs(self, budget: Budget, source_ids: Tensor | None) -> StepInputs | None: ...

    def block_weights(self) -> Tensor | None: ...

    def helper(self, model: Any, tokenizer: PreTrainedTokenizerBase | None = None) -> Prompter: ...
