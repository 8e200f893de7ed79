"""What runs a backbone for one call of `generate`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from torch import Tensor
from transformers import PreTrainedModel

from .decoder import Decoder, StepInputs, TorchDecoder
from .twin import fast_twin, is_patched


class Backend(Protocol):
    @property
    def model(self) -> PreTrainedModel:
        """A private copy of the backbone, whose encoder is this backend's."""

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder: ...

    def running(self) -> AbstractContextManager[Any]:
        """To be held while decoding."""


class TorchBackend:
    """Any model, with the result that it gives by itself."""

    def __init__(self, backbone: PreTrainedModel) -> None:
        patched = is_patched(backbone)
        self.model, self._share_sources = fast_twin(backbone, patched), not patched

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        return TorchDecoder(self.model, prompt_ids, model_kwargs, step_inputs, self._share_sources)

    def running(self) -> AbstractContextManager[Any]:
        return nullcontext()
