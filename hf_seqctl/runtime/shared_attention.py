"""Cross-attention whose keys and values are stored once per input.

Cross-attention treats its queries independently. So an input's beams are handed to the model's own attention layer as
the positions of one row, and the cache never has to follow the beams.
"""

import sys
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .grouping import Grid

CROSS_ATTENTION_NAMES = ("EncDecAttention", "encoder_attn")
#: The names of such a layer's first and last products.
_ENDS = (("q", "o"), ("q_proj", "out_proj"), ("q_proj", "o_proj"))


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
        ends = next((names for names in _ENDS if all(layer._modules.keys() >= {*names} for layer in layers)), None)
        if ends is None:
            return None
        shared = cls()
        for layer in layers:
            vars(layer)["forward"] = partial(shared._attend, layer, ends)
        return shared

    def arrange(self, sources: Tensor, inputs: int) -> None:
        """`sources` [rows] says which of the `inputs` stored inputs each row attends to."""
        grid = Grid.of(sources, inputs)
        in_place = torch.equal(grid.places, torch.arange(grid.rows.numel(), device=sources.device))
        self._inputs, self.grid = inputs, None if in_place else grid

    def _attend(self, layer: Any, ends: tuple[str, str], hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The first and last products run on the rows, and only what lies between them on the grid."""
        first, last = (layer._modules[name] for name in ends)
        queries = self._by_input(first(hidden_states))
        vars(layer)[ends[0]] = lambda _: queries
        vars(layer)[ends[1]] = lambda mixed: last(self._by_row(mixed, hidden_states.shape[1]))
        output = type(layer).forward(layer, queries, *args, **kwargs)
        vars(layer).update(zip(ends, (first, last), strict=True))
        return output

    def _by_input(self, states: Tensor) -> Tensor:
        if self.grid is None:
            return states.reshape(self._inputs, -1, states.shape[-1])
        return states.index_select(0, self.grid.rows.flatten()).view(self.grid.rows.shape[0], -1, states.shape[-1])

    def _by_row(self, states: Tensor, positions: int) -> Tensor:
        states = states.reshape(-1, positions, states.shape[-1])
        return states if self.grid is None else states.index_select(0, self.grid.places)
