"""Any model, with the result that it gives by itself."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel

from ..runtime.internals import with_single_sources
from ..runtime.linear import is_linear
from .protocol import Decoder, StepInputs
from .torch_decoder import TorchDecoder
from .twin import tuned_twin


class TorchBackend:
    """Runs the backbone's own modules, as stock `generate` does."""

    description = "plain torch"
    takes_shortlist = False

    def __init__(self, backbone: PreTrainedModel) -> None:
        self.model = backbone

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        return TorchDecoder(self.model, prompt_ids, model_kwargs, step_inputs)

    def running(self) -> AbstractContextManager[Any]:
        return nullcontext()


class TunedBackend(TorchBackend):
    """The same arithmetic with quicker kernels and smaller caches, on a private copy of the module tree."""

    description = "tuned torch"

    def __init__(self, backbone: PreTrainedModel) -> None:
        super().__init__(with_single_sources(tuned_twin(backbone)))
        self.takes_shortlist = is_linear(backbone.get_output_embeddings())

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        return TorchDecoder(self.model, prompt_ids, model_kwargs, step_inputs, tuned=True)
