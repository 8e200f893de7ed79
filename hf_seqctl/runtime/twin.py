"""A private copy of a model's module tree, on the same weights, that one call of `generate` is free to tune."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from .packing import packed_forwards
from .shared_attention import CROSS_ATTENTION_NAMES
from .unpadding import encode_in_groups

#: Layers that spell out `rms_norm` in several operations.
_RMS_NORMS = ("T5LayerNorm", "MT5LayerNorm", "LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def is_patched(model: nn.Module) -> bool:
    """Whether some `forward` was replaced on an instance, as device maps do. It would call the original's layers."""
    return any("forward" in vars(module) for module in model.modules())


def shallow_copy(module: Any) -> Any:
    """A module with the same weights and children, whose attributes can be set without touching `module`."""
    copy = object.__new__(type(module))
    vars(copy).update(
        vars(module), _modules=dict(module._modules), _buffers=dict(module._buffers), _compiled_call_impl=None
    )
    return copy


def fast_twin(model: PreTrainedModel) -> PreTrainedModel:
    """`model` with faster kernels and less Python for the same arithmetic. Only for use without gradients."""
    if is_patched(model) or torch.is_autocast_enabled("cpu"):
        return shallow_copy(model)
    twin = _tuned(model)
    if model.config.is_encoder_decoder and model.main_input_name == "input_ids":
        encoder = twin.get_encoder()
        if getattr(encoder, "skips_padding", False):
            return twin
        vars(encoder)["forward"] = wraps(encoder.forward)(partial(encode_in_groups, encoder.forward))
    return twin


def _unchanged(hidden: Tensor) -> Tensor:
    return hidden


def _single_kernel(module: Any) -> Callable[[Tensor], Tensor] | None:
    if isinstance(module, NewGELUActivation):
        return partial(nn.functional.gelu, approximate="tanh")
    if type(module) is nn.Dropout and not module.training:
        return _unchanged
    if type(module).__name__ in _RMS_NORMS and module.weight.dtype == torch.float32:
        weight = module.weight
        return partial(torch.rms_norm, normalized_shape=weight.shape, weight=weight, eps=module.variance_epsilon)
    return None


def _tuned(module: nn.Module, path: str = "", forward: Callable[[Tensor], Tensor] | None = None) -> Any:
    twin = shallow_copy(module)
    if forward := forward or _single_kernel(module):
        vars(twin)["forward"] = forward
        if not (module._forward_hooks or module._forward_pre_hooks):
            vars(twin)["_compiled_call_impl"] = forward  # What calling a module runs, ahead of its hook handling.
    else:
        # The encoder's products are large and gain little. Cross-attention's keys have another input than its queries.
        packed = {} if ".encoder." in path else packed_forwards(module, fuse=not path.endswith(CROSS_ATTENTION_NAMES))
        children = {name: child for name, child in module._modules.items() if child is not None}
        twin._modules.update(
            {name: _tuned(child, f"{path}.{name}", packed.get(name)) for name, child in children.items()}
        )
    # As plain attributes, these are found without `Module.__getattr__`.
    vars(twin).update(twin._modules, **twin._parameters)
    return twin
