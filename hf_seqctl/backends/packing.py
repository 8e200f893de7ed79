"""Linear layers through oneDNN, which is faster than torch's default, and more so on pre-packed weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..runtime.internals import children, onednn_packed, onednn_product
from ..runtime.linear import is_linear, is_plain_lora, lora_settings, matrix_of
from ..runtime.weights import WeightWatch

#: Smaller matrices gain nothing.
_FEWEST_WEIGHTS = 2**16
#: With this many rows, putting the weights first in the product is about as quick as packing them.
_FEW_ROWS = range(2, 9)
#: Sibling layers that read the same input, in the order in which they are called. They share one product.
_SAME_INPUT = (("q", "k", "v"), ("q_proj", "k_proj", "v_proj"), ("wi_0", "wi_1"), ("gate_proj", "up_proj"))

_PACKED: WeakKeyDictionary[nn.Module, tuple[Tensor, WeightWatch]] = WeakKeyDictionary()


def _packed_weight(layers: Sequence[Any]) -> Tensor:
    """Packed again when a weight has changed."""
    adapted = [layer for layer in layers if is_plain_lora(layer)]
    matrices = [layer.weight for layer in layers] + [w for layer in adapted for w in layer.parameters() if w.dim() == 2]
    settings = list(map(lora_settings, adapted))
    if layers[0] not in _PACKED or not _PACKED[layers[0]][1].holds(matrices, settings):
        matrix = torch.cat(list(map(matrix_of, layers))) if len(layers) > 1 else matrix_of(layers[0]).contiguous()
        _PACKED[layers[0]] = onednn_packed(matrix.detach()), WeightWatch(matrices, settings)
    return _PACKED[layers[0]][0]


def _suits_onednn(layer: Any) -> bool:
    if not is_linear(layer):
        return False
    matrix = layer.weight
    if type(matrix) is nn.Parameter and matrix.is_cpu and matrix.dtype == torch.float32:
        return matrix.numel() >= _FEWEST_WEIGHTS and torch.backends.mkldnn.is_available()
    _PACKED.pop(layer, None)
    return False


def _unpacked(layer: Any, hidden: Tensor) -> Tensor:
    if type(getattr(layer, "base_layer", layer)) is not nn.Linear:
        return layer.forward(hidden)
    if type(layer) is not nn.Linear:
        output = _unpacked(layer.base_layer, hidden)
        for name in layer.lora_A.keys() & layer.active_adapters:
            low_rank = onednn_product(hidden, layer.lora_A[name].weight, None).flatten(0, -2)
            output.view(len(low_rank), -1).addmm_(low_rank, layer.lora_B[name].weight.T, alpha=layer.scaling[name])
        return output
    rows = hidden.flatten(0, -2) if hidden.dim() > 1 else hidden[None]
    if len(rows) not in _FEW_ROWS:
        return onednn_product(hidden, layer.weight, layer.bias)
    output = (layer.weight @ rows.T).T.contiguous().view(*hidden.shape[:-1], -1)
    return output if layer.bias is None else output.add_(layer.bias)


class _Product:
    """One matrix product for `layers`, which read the same input, during one call of `generate`.

    They are packed when they run a second time, so layers that run once cost no memory.
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers, self._repeated = layers, layers[0] in _PACKED
        self._weight: Tensor | None = None
        self._input: Tensor | None = None
        self._outputs: Sequence[Tensor] = ()

    def first(self, hidden: Tensor) -> Tensor:
        if not self._repeated:
            self._repeated = True
            return _unpacked(self.layers[0], hidden)
        if self._weight is None:
            self._weight = _packed_weight(self.layers)
            self._bias = None if self.layers[0].bias is None else torch.cat([layer.bias for layer in self.layers])
            self._widths = [layer.weight.shape[0] for layer in self.layers]
        output = onednn_product(hidden, self._weight, self._bias)
        if len(self.layers) == 1:
            return output
        self._input, self._outputs = hidden, output.split_with_sizes(self._widths, -1)
        return self._outputs[0]

    def other(self, index: int, hidden: Tensor) -> Tensor:
        output = self._outputs[index] if hidden is self._input else _unpacked(self.layers[index], hidden)
        if index == len(self.layers) - 1:
            self._input, self._outputs = None, ()
        return output


def linear_forwards(parent: nn.Module, pack: bool, fuse: bool) -> dict[str, Callable[[Tensor], Tensor]]:
    """By name, a faster `forward` for each child of `parent` that is a large fp32 matrix on the CPU."""
    layers: dict[str, Any] = {name: child for name, child in children(parent).items() if _suits_onednn(child)}
    if not (pack and layers):
        return {name: partial(_unpacked, layer) for name, layer in layers.items()}
    forwards: dict[str, Callable[[Tensor], Tensor]] = {}
    for names in _SAME_INPUT if fuse else ():
        group = [layers[name] for name in names if name in layers]
        if len(group) == len(names) and len({(layer.bias is None, layer.weight.shape[1]) for layer in group}) == 1:
            product = _Product(group)
            forwards |= {name: partial(product.other, index) for index, name in enumerate(names)}
            forwards[names[0]] = product.first
    return forwards | {name: _Product([layer]).first for name, layer in layers.items() if name not in forwards}
