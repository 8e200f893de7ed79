"""Linear layers on weights that are pre-packed for oneDNN, which is several times faster for a few rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

#: Smaller matrices, and products with more rows, gain nothing.
_FEWEST_WEIGHTS = 2**16
_MOST_ROWS = 512
#: Sibling layers that read the same input, in the order in which they are called. They share one product.
_SAME_INPUT = (("q", "k", "v"), ("q_proj", "k_proj", "v_proj"), ("wi_0", "wi_1"), ("gate_proj", "up_proj"))


@dataclass(frozen=True)
class _Packed:
    weight: Tensor
    identity: list[Any]
    sample: Tensor


_PACKED: WeakKeyDictionary[nn.Module, _Packed] = WeakKeyDictionary()


def _is_plain_lora(layer: nn.Module) -> bool:
    return (
        (type(layer).__module__, type(layer).__name__) == ("peft.tuners.lora.layer", "Linear")
        and not (layer.training or layer.disable_adapters or layer.merged or layer.lora_variant)
        and not any(getattr(layer, "lora_bias", {}).values())
    )


def _matrix(layer: Any) -> Tensor:
    """[outputs, inputs], with any LoRA update merged in."""
    base, weight = getattr(layer, "base_layer", layer), layer.weight
    if base is not layer:
        weight = weight + sum(layer.get_delta_weight(name) for name in layer.active_adapters if name in layer.lora_A)
    return (weight.T if type(base) is Conv1D else weight).contiguous()


def weight_sample(weight: Tensor) -> Tensor:
    """About one value from each row, each in another column."""
    return weight.detach().reshape(-1)[:: max(weight.shape[-1] - 1, 1) if weight.dim() > 1 else 1]


def _fingerprint(layers: Sequence[nn.Module]) -> tuple[list[Any], Tensor]:
    """What changes when a weight does.

    Storage and version catch moves and tracked edits. Writes through `.data` leave no trace in either, so one value
    from each row is compared too.
    """
    matrices = [weight for layer in layers for weight in layer.parameters() if weight.dim() == 2]
    identity: list[Any] = [(w.data_ptr(), w.shape, 0 if w.is_inference() else w._version) for w in matrices]
    identity += [repr((layer.scaling, layer.active_adapters)) for layer in layers if _is_plain_lora(layer)]
    return identity, torch.cat(list(map(weight_sample, matrices)))


def _packed_weight(layers: Sequence[nn.Module]) -> Tensor:
    identity, sample = _fingerprint(layers)
    packed = _PACKED.get(layers[0])
    if packed is None or packed.identity != identity or not torch.equal(packed.sample, sample):
        matrix = torch.cat(list(map(_matrix, layers))) if len(layers) > 1 else _matrix(layers[0])
        weight = torch.ops.mkldnn._reorder_linear_weight(matrix.detach(), None)
        packed = _PACKED[layers[0]] = _Packed(weight, identity, sample)
    return packed.weight


def _can_pack(layer: Any) -> bool:
    base = layer.base_layer if _is_plain_lora(layer) else layer
    if type(base) not in (nn.Linear, Conv1D):
        return False
    matrix = base.weight
    if type(matrix) is nn.Parameter and matrix.is_cpu and matrix.dtype == torch.float32:
        return matrix.numel() >= _FEWEST_WEIGHTS and torch.backends.mkldnn.is_available()
    _PACKED.pop(layer, None)
    return False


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
        if not self._repeated or hidden.numel() > _MOST_ROWS * hidden.shape[-1]:
            self._repeated = True
            return self.layers[0].forward(hidden)
        if self._weight is None:
            self._weight = _packed_weight(self.layers)
            self._bias = None if self.layers[0].bias is None else torch.cat([layer.bias for layer in self.layers])
            self._widths = [layer.weight.shape[0] for layer in self.layers]
        output = torch.ops.mkldnn._linear_pointwise.default(hidden, self._weight, self._bias, "none", [], "")
        if len(self.layers) == 1:
            return output
        self._input, self._outputs = hidden, output.split_with_sizes(self._widths, -1)
        return self._outputs[0]

    def other(self, index: int, hidden: Tensor) -> Tensor:
        output = self._outputs[index] if hidden is self._input else self.layers[index].forward(hidden)
        if index == len(self.layers) - 1:
            self._input, self._outputs = None, ()
        return output


def packed_forwards(parent: nn.Module, fuse: bool) -> dict[str, Callable[[Tensor], Tensor]]:
    """By name, a faster `forward` for each child of `parent` that is a large fp32 matrix on the CPU."""
    layers: dict[str, Any] = {name: child for name, child in parent._modules.items() if _can_pack(child)}
    forwards: dict[str, Callable[[Tensor], Tensor]] = {}
    for names in _SAME_INPUT if fuse else ():
        group = [layers[name] for name in names if name in layers]
        if len(group) == len(names) and len({(layer.bias is None, layer.weight.shape[1]) for layer in group}) == 1:
            product = _Product(group)
            forwards |= {name: partial(product.other, index) for index, name in enumerate(names)}
            forwards[names[0]] = product.first
    return forwards | {name: _Product([layer]).first for name, layer in layers.items() if name not in forwards}
