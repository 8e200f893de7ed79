"""Cross-attention whose keys and values are stored once per input.

Cross-attention treats its queries independently. So an input's beams are handed to the model's own attention layer as
the positions of one row, and the cache never has to follow the beams.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

CROSS_ATTENTION_NAMES = ("EncDecAttention", "encoder_attn")


def rank_in_group(groups: Tensor) -> Tensor:
    """For sorted `groups`, each element's position among its equals."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


class SharedCrossAttention:
    """Installed on a twin. Call `arrange` before each forward pass."""

    def __init__(self) -> None:
        self._inputs = self._width = 1
        self._slots: Tensor | None = None

    @classmethod
    def install(cls, twin: PreTrainedModel) -> "SharedCrossAttention | None":
        """None for an architecture whose layers or masks we do not know."""
        decoder = twin.get_decoder()
        layers = [layer for name, layer in decoder.named_modules() if name.endswith(CROSS_ATTENTION_NAMES)]
        standard_masks = hasattr(sys.modules[type(decoder).__module__], "create_bidirectional_mask")
        if not (layers and standard_masks and twin._supports_sdpa):
            return None
        if decoder.config._attn_implementation not in ("sdpa", "eager"):
            return None
        shared = cls()
        for layer in layers:
            vars(layer)["forward"] = partial(shared._attend, partial(type(layer).forward, layer))
        return shared

    def arrange(self, sources: Tensor, inputs: int) -> None:
        """`sources` [rows] says which of the `inputs` stored inputs each row attends to."""
        ordered, order = sources.sort(stable=True)
        rank = torch.empty_like(sources).scatter_(0, order, rank_in_group(ordered))
        self._inputs, self._width = inputs, int(rank.max()) + 1
        slots = sources * self._width + rank
        in_place = torch.equal(slots, torch.arange(inputs * self._width, device=slots.device))
        self._slots = None if in_place else slots

    def _attend(self, forward: Callable[..., tuple[Any, ...]], hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        shape = hidden_states.shape[1:]
        if self._slots is not None:
            grid = hidden_states.new_zeros(self._inputs * self._width, *shape)
            hidden_states = grid.index_copy_(0, self._slots, hidden_states)
        output, *rest = forward(hidden_states.reshape(self._inputs, -1, shape[-1]), *args, **kwargs)
        output = output.reshape(-1, *shape)
        return output if self._slots is None else output.index_select(0, self._slots), *rest
