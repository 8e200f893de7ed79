"""Linear layers on weights that are pre-packed for oneDNN, which is several times faster for a few rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

#: Smaller matrices, and products with more rows, gain nothing.
_FEWEST_WEIGHTS = 2**16
_MOST_ROWS = 512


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


def _fingerprint(layer: nn.Module) -> tuple[list[Any], Tensor]:
    """What changes when a weight does.

    Storage and version catch moves and tracked edits. Writes through `.data` leave no trace in either, so one value
    from each row is compared too.
    """
    matrices = [weight for weight in layer.parameters() if weight.dim() == 2]
    identity: list[Any] = [(w.data_ptr(), w.shape, 0 if w.is_inference() else w._version) for w in matrices]
    identity += [repr(getattr(layer, name, None)) for name in ("scaling", "active_adapters")]
    return identity, torch.cat(list(map(weight_sample, matrices)))


def _packed_weight(layer: nn.Module) -> Tensor:
    identity, sample = _fingerprint(layer)
    packed = _PACKED.get(layer)
    if packed is None or packed.identity != identity or not torch.equal(packed.sample, sample):
        weight = torch.ops.mkldnn._reorder_linear_weight(_matrix(layer).detach(), None)
        packed = _PACKED[layer] = _Packed(weight, identity, sample)
    return packed.weight


def packed_forward(layer: Any) -> Callable[[Tensor], Tensor] | None:
    """A faster `layer.forward` for one call of `generate`, or None if `layer` is not a large fp32 CPU matrix.

    A layer is packed when it runs a second time, so those that run once, such as the encoder's, cost no memory.
    """
    base = layer.base_layer if _is_plain_lora(layer) else layer
    if type(base) not in (nn.Linear, Conv1D):
        return None
    matrix, bias = base.weight, base.bias
    plain = type(matrix) is nn.Parameter and matrix.is_cpu and matrix.dtype == torch.float32
    if not plain or matrix.numel() < _FEWEST_WEIGHTS or not torch.backends.mkldnn.is_available():
        _PACKED.pop(layer, None)
        return None
    weight: Tensor | None = None
    repeated = layer in _PACKED

    def forward(hidden: Tensor) -> Tensor:
        nonlocal weight, repeated
        if not repeated or hidden.numel() > _MOST_ROWS * hidden.shape[-1]:
            repeated = True
            return layer.forward(hidden)
        if weight is None:
            weight = _packed_weight(layer)
        return torch.ops.mkldnn._linear_pointwise.default(hidden, weight, bias, "none", [], "")

    return forward
