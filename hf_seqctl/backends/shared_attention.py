"""Cross-attention whose keys and values are stored once per input.

Cross-attention treats its queries independently. So an input's beams are handed to the model's own attention layer as
the positions of one row, and the cache never has to follow the beams.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..runtime.batching import Grid
from ..runtime.internals import children, has_standard_attention

CROSS_ATTENTION_NAMES = ("EncDecAttention", "encoder_attn")
#: The names of such a layer's first and last products.
_ENDS = (("q", "o"), ("q_proj", "out_proj"), ("q_proj", "o_proj"))


def cross_attention_layers(model: PreTrainedModel) -> list[nn.Module]:
    return [layer for name, layer in model.get_decoder().named_modules() if name.endswith(CROSS_ATTENTION_NAMES)]


class SharedCrossAttention:
    """For the layers of a twin. It acts on the forward passes that run while it is `arranged`."""

    def __init__(self, layers: list[nn.Module], ends: tuple[str, str]) -> None:
        self._forwards = [(vars(layer), partial(self._attend, layer, ends)) for layer in layers]
        self._inputs = 1
        self.grid: Grid | None = None  #: None while the rows fill their grid in order.

    @classmethod
    def of(cls, twin: PreTrainedModel) -> "SharedCrossAttention | None":
        """None for an architecture whose layers or masks we do not know."""
        decoder, layers = twin.get_decoder(), cross_attention_layers(twin)
        standard_masks = hasattr(sys.modules[type(decoder).__module__], "create_bidirectional_mask")
        if not (layers and standard_masks and has_standard_attention(twin)):
            return None
        ends = next((names for names in _ENDS if all(children(layer).keys() >= {*names} for layer in layers)), None)
        return None if ends is None else cls(layers, ends)

    def install(self) -> None:
        for attributes, forward in self._forwards:
            attributes["forward"] = forward

    @contextmanager
    def arranged(self, sources: Tensor, inputs: int) -> Iterator[None]:
        """`sources` [rows] says which of the `inputs` stored inputs each row attends to."""
        grid = Grid.of(sources, inputs)
        in_place = torch.equal(grid.places, torch.arange(grid.rows.numel(), device=sources.device))
        self._inputs, self.grid = inputs, None if in_place else grid
        self.install()
        try:
            yield
        finally:
            for attributes, _ in self._forwards:
                del attributes["forward"]

    def _attend(self, layer: Any, ends: tuple[str, str], hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The first and last products run on the rows, and only what lies between them on the grid."""
        first, last = (children(layer)[name] for name in ends)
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
