"""Linear layers through oneDNN, which is faster than torch's default, and more so on pre-packed weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from .linear import is_linear, is_plain_lora, matrix_of, weight_sample

#: Smaller matrices gain nothing.
_FEWEST_WEIGHTS = 2**16
#: With this many rows, putting the weights first in the product is about as quick as packing them.
_FEW_ROWS = range(2, 9)
#: Sibling layers that read the same input, in the order in which they are called. They share one product.
_SAME_INPUT = (("q", "k", "v"), ("q_proj", "k_proj", "v_proj"), ("wi_0", "wi_1"), ("gate_proj", "up_proj"))


@dataclass(frozen=True)
class _Packed:
    weight: Tensor
    identity: list[Any]
    views: list[Tensor]
    sample: Tensor


_PACKED: WeakKeyDictionary[nn.Module, _Packed] = WeakKeyDictionary()


def _product(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(hidden, weight, bias, "none", [], "")


def _packed_weight(layers: Sequence[Any]) -> Tensor:
    """Packed again when a weight has changed.

    Storage and version catch moves and tracked edits. Writes through `.data` leave no trace in either, so one value
    from each row is compared too.
    """
    adapted = [layer for layer in layers if is_plain_lora(layer)]
    matrices = [layer.weight for layer in layers] + [w for layer in adapted for w in layer.parameters() if w.dim() == 2]
    identity: list[Any] = [(w.data_ptr(), w.shape, 0 if w.is_inference() else w._version) for w in matrices]
    identity += [repr((layer.scaling, layer.active_adapters)) for layer in adapted]
    packed = _PACKED.get(layers[0])
    if packed is None or packed.identity != identity or not torch.equal(packed.sample, torch.cat(packed.views)):
        matrix = torch.cat(list(map(matrix_of, layers))) if len(layers) > 1 else matrix_of(layers[0]).contiguous()
        weight, views = torch.ops.mkldnn._reorder_linear_weight(matrix.detach(), None), [*map(weight_sample, matrices)]
        packed = _PACKED[layers[0]] = _Packed(weight, identity, views, torch.cat(views))
    return packed.weight


def _suits_onednn(layer: Any) -> bool:
    if not is_linear(layer):
        return False
    matrix = layer.weight
    if type(matrix) is nn.Parameter and matrix.is_cpu and matrix.dtype == torch.float32:
        return matrix.numel() >= _FEWEST_WEIGHTS and torch.backends.mkldnn.is_available()
    _PACKED.pop(layer, None)
    return False


def _unpacked(layer: Any, hidden: Tensor) -> Tensor:
    if type(layer) is not nn.Linear:
        return layer.forward(hidden)
    rows = hidden.flatten(0, -2) if hidden.dim() > 1 else hidden[None]
    if len(rows) not in _FEW_ROWS:
        return _product(hidden, layer.weight, layer.bias)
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
        output = _product(hidden, self._weight, self._bias)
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
    layers: dict[str, Any] = {name: child for name, child in parent._modules.items() if _suits_onednn(child)}
    if not (pack and layers):
        return {name: partial(_unpacked, layer) for name, layer in layers.items() if type(layer) is nn.Linear}
    forwards: dict[str, Callable[[Tensor], Tensor]] = {}
    for names in _SAME_INPUT if fuse else ():
        group = [layers[name] for name in names if name in layers]
        if len(group) == len(names) and len({(layer.bias is None, layer.weight.shape[1]) for layer in group}) == 1:
            product = _Product(group)
            forwards |= {name: partial(product.other, index) for index, name in enumerate(names)}
            forwards[names[0]] = product.first
    return forwards | {name: _Product([layer]).first for name, layer in layers.items() if name not in forwards}
