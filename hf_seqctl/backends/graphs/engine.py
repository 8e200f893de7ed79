"""A backbone's sessions."""

from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from ...runtime.prompting import Prompter
from .head import Head
from .linking import link
from .quantization import input_profiles, sample_batch
from .session import Session
from .skeletons import skeletons_of


class Engine:
    """Holds the weights as they were when it was built. Threads can share it."""

    @torch.no_grad()
    def __init__(self, prompter: Prompter, block_weights: Tensor | None, int8: bool = True) -> None:
        model, skeletons = prompter.backbone, skeletons_of(prompter.backbone)
        profiles = input_profiles(model, sample_batch(prompter)) if int8 else {}
        weights = dict(model.named_parameters(remove_duplicate=False)) | dict(model.named_buffers())
        sessions = {
            name: Session(link(skeleton, model, profiles, block_weights, fuse=name == "step"), weights)
            for name, skeleton in skeletons.items()
        }
        self.step, self.sources, self._encoder = sessions["step"], sessions.get("sources"), sessions.get("encoder")
        self.features = None if block_weights is None else block_weights.shape[1]
        head = next(name for name, module in model.named_modules() if module is model.get_output_embeddings())
        self.head = Head(model, profiles.get(head))

    def encode(self, input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> BaseModelOutput:
        assert self._encoder is not None
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        [states] = self._encoder(ids=input_ids.long(), mask=mask.long())
        return BaseModelOutput(last_hidden_state=torch.from_numpy(states))
