"""The layers that are one matrix product: `Linear`, GPT-2's `Conv1D`, and either under plain LoRA."""

from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

LINEAR_LAYERS = (nn.Linear, Conv1D)


def is_plain_lora(layer: Any) -> bool:
    return (
        (type(layer).__module__, type(layer).__name__) == ("peft.tuners.lora.layer", "Linear")
        and not (layer.training or layer.disable_adapters or layer.merged or layer.lora_variant)
        and not any(getattr(layer, "lora_bias", {}).values())
    )


def is_linear(layer: Any) -> bool:
    """Whether `matrix_of` and the bias describe `layer`."""
    return type(layer.base_layer if is_plain_lora(layer) else layer) in LINEAR_LAYERS


def matrix_of(layer: Any) -> Tensor:
    """[outputs, inputs], with any LoRA update merged in."""
    base, weight = getattr(layer, "base_layer", layer), layer.weight
    if base is not layer:
        weight = weight + sum(layer.get_delta_weight(name) for name in layer.active_adapters if name in layer.lora_A)
    return weight.T if type(base) is Conv1D else weight


def lora_settings(layer: Any) -> str:
    """All besides its weights that decides what a LoRA layer computes."""
    return repr((layer.scaling, layer.active_adapters, layer.disable_adapters, layer.merged))
