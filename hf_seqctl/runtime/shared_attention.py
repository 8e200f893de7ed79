"""Cross-attention whose keys and values are stored once per input.

Cross-attention treats its queries independently. So an input's beams are handed to the model's own attention layer as
the positions of one row, and the cache never has to follow the beams.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .grouping import Grid

CROSS_ATTENTION_NAMES = ("EncDecAttention", "encoder_attn")


def cross_attention_layers(model: PreTrainedModel) -> list[nn.Module]:
    return [layer for name, layer in model.get_decoder().named_modules() if name.endswith(CROSS_ATTENTION_NAMES)]


class SharedCrossAttention:
    """Installed on a twin. Call `arrange` before each forward pass."""

    def __init__(self) -> None:
        self._inputs = 1
        self.grid: Grid | None = None  #: None while the rows fill their grid in order.

    @classmethod
    def install(cls, twin: PreTrainedModel) -> "SharedCrossAttention | None":
        """None for an architecture whose layers or masks we do not know."""
        decoder, layers = twin.get_decoder(), cross_attention_layers(twin)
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
        grid = Grid.of(sources, inputs)
        in_place = torch.equal(grid.places, torch.arange(grid.rows.numel(), device=sources.device))
        self._inputs, self.grid = inputs, None if in_place else grid

    def _attend(self, forward: Callable[..., tuple[Any, ...]], hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        grid, shape = self.grid, hidden_states.shape[1:]
        if grid is None:
            queries = hidden_states.reshape(self._inputs, -1, shape[-1])
        else:
            queries = hidden_states.index_select(0, grid.rows.flatten()).view(grid.rows.shape[0], -1, shape[-1])
        output, *rest = forward(queries, *args, **kwargs)
        output = output.reshape(-1, *shape)
        return output if grid is None else output.index_select(0, grid.places), *rest
