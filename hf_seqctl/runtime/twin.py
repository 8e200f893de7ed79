"""A private copy of a model's module tree, on the same weights, that one call of `generate` is free to tune."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from .packing import linear_forwards
from .shared_attention import CROSS_ATTENTION_NAMES
from .unpadding import encode_in_groups

#: Layers that spell out `rms_norm` in several operations.
_RMS_NORMS = ("T5LayerNorm", "MT5LayerNorm", "LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")
#: A larger model is not packed, as the copy would be most of the memory that decoding takes.
_MOST_WEIGHTS_TO_PACK = 300_000_000


def all_modules(model: nn.Module) -> list[Any]:
    """As `modules()`, in a fraction of its time."""
    modules: list[Any] = [model]
    for module in modules:
        modules += [child for child in module._modules.values() if child is not None]
    return modules


def is_patched(model: nn.Module) -> bool:
    """Whether some `forward` was replaced on an instance, as device maps do. It would call the original's layers."""
    return any("forward" in vars(module) for module in all_modules(model))


def shallow_copy(module: Any) -> Any:
    """A module with the same weights and children, whose attributes can be set without touching `module`."""
    copy = object.__new__(type(module))
    vars(copy).update(
        vars(module), _modules=dict(module._modules), _buffers=dict(module._buffers), _compiled_call_impl=None
    )
    return copy


def copied_tree(module: nn.Module, forward_of: Callable[[str, nn.Module], Any], path: str = "") -> Any:
    """A copy on the same weights. A module for which `forward_of(name, module)` gives a function runs that instead."""
    copy = shallow_copy(module)
    if forward := forward_of(path, module):
        vars(copy)["_compiled_call_impl"] = forward
    else:
        for name, child in module.named_children():
            copy._modules[name] = copied_tree(child, forward_of, f"{path}.{name}".lstrip("."))
    return copy


def fast_twin(model: PreTrainedModel, patched: bool | None = None) -> PreTrainedModel:
    """`model` with faster kernels and less Python for the same arithmetic. Only for use without gradients."""
    if is_patched(model) if patched is None else patched:
        return shallow_copy(model)
    if torch.is_autocast_enabled("cpu"):
        return copied_tree(model, lambda *_: None)
    weights = {weight for module in all_modules(model) for weight in module._parameters.values() if weight is not None}
    twin = _tuned(model, pack=sum(weight.numel() for weight in weights) <= _MOST_WEIGHTS_TO_PACK)
    if model.config.is_encoder_decoder and model.main_input_name == "input_ids":
        encoder = twin.get_encoder()
        if getattr(encoder, "skips_padding", False):
            return twin
        vars(encoder)["forward"] = wraps(encoder.forward)(partial(encode_in_groups, encoder.forward))
    return twin


def _unchanged(hidden: Tensor) -> Tensor:
    return hidden


def _rms_norm(weights: dict[str, Any], epsilon: float, hidden: Tensor) -> Tensor:
    return torch.rms_norm(hidden, hidden.shape[-1:], weights["weight"], epsilon)


def single_kernel(module: Any) -> Callable[[Tensor], Tensor] | None:
    """One operation for a layer that spells its arithmetic out in several."""
    if isinstance(module, NewGELUActivation):
        return partial(nn.functional.gelu, approximate="tanh")
    if type(module) is nn.Dropout and not module.training:
        return _unchanged
    if type(module).__name__ in _RMS_NORMS and module.weight.dtype == torch.float32:
        return partial(_rms_norm, module._parameters, module.variance_epsilon)
    return None


def _tuned(module: nn.Module, pack: bool, name: str = "", forward: Callable[[Tensor], Tensor] | None = None) -> Any:
    twin = shallow_copy(module)
    if forward := forward or single_kernel(module):
        vars(twin)["forward"] = forward
    else:
        # The encoder runs once, so it is not worth a copy. Cross-attention's keys have another input than its queries.
        pack = pack and name != "encoder"
        faster = linear_forwards(module, pack, fuse=name not in CROSS_ATTENTION_NAMES)
        children = {key: child for key, child in module._modules.items() if child is not None}
        twin._modules.update({key: _tuned(child, pack, key, faster.get(key)) for key, child in children.items()})
    if forward and not (module._forward_hooks or module._forward_pre_hooks):
        vars(twin)["_compiled_call_impl"] = forward  # What calling a module runs, ahead of its hook handling.
    # As plain attributes, these are found without `Module.__getattr__`.
    vars(twin).update(twin._modules, **twin._parameters)
    return twin
