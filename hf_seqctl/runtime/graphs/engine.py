"""A backbone's sessions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from ..linear import matrix_of
from ..prompting import Prompter
from .linking import FEATURES, Linker, float_value, link
from .quantization import sample_batch, typical_inputs
from .skeletons import skeletons_of

_WEIGHT = "model."


class Session:
    """A session with the inputs that are the model's own embeddings and norms."""

    def __init__(self, session: onnxruntime.InferenceSession, weights: Mapping[str, Tensor]) -> None:
        self._session, self.inputs = session, {value.name: value.shape for value in session.get_inputs()}
        self._outputs = [value.name for value in session.get_outputs()]
        self._weights = {
            name: weights[name.removeprefix(_WEIGHT)].detach().float().numpy()
            for name in self.inputs
            if name.startswith(_WEIGHT)
        }

    def __call__(self, **inputs: Tensor | np.ndarray | list[np.ndarray]) -> list[np.ndarray]:
        feed = dict(self._weights)
        for name, value in inputs.items():
            if isinstance(value, list):
                feed.update((f"{name}.{index}", item) for index, item in enumerate(value))
            else:
                feed[name] = value.numpy() if isinstance(value, Tensor) else value
        return self._session.run(self._outputs, feed)


class Engine:
    """Holds the weights as they were when it was built. Threads can share it."""

    @torch.no_grad()
    def __init__(self, prompter: Prompter, block_weights: Tensor | None, int8: bool = True) -> None:
        model, skeletons = prompter.backbone, skeletons_of(prompter.backbone)
        typical = typical_inputs(model, sample_batch(prompter)) if int8 else {}
        weights = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers())
        sessions = {
            name: Session(link(skeleton, model, typical, block_weights, fuse=name == "step"), weights)
            for name, skeleton in skeletons.items()
        }
        self.step, self.sources, self._encoder = sessions["step"], sessions.get("sources"), sessions.get("encoder")
        self.features = None if block_weights is None else block_weights.shape[1]
        assert (FEATURES in self.step.inputs) == (self.features is not None)
        layer = model.get_output_embeddings()
        name = next(name for name, module in model.named_modules() if module is layer)
        biases = [
            bias.flatten() for bias in (layer.bias, getattr(model, "final_logits_bias", None)) if bias is not None
        ]
        bias = torch.stack(biases).sum(dim=0).float() if any(bias.any() for bias in biases) else None
        linker = Linker()
        [logits] = linker.products("hidden", matrix_of(layer).float(), bias, typical.get(name))
        outputs = [logits, linker.add("LogSoftmax", logits)]
        self.head = Session(linker.session([float_value("hidden")], list(map(float_value, outputs))), {})

    def encode(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> BaseModelOutput:
        assert self._encoder is not None
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        [states] = self._encoder(ids=input_ids.long(), mask=mask.long())
        return BaseModelOutput(last_hidden_state=torch.from_numpy(states))
