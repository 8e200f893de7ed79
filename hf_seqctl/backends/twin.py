"""A private copy of a model's module tree, on the same weights, that one call of `generate` is free to tune."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from ..runtime.backbone import OwnBackbone
from ..runtime.internals import children, forward_hooks, own_parameters, run_directly, shallow_copy
from .packing import linear_forwards
from .shared_attention import CROSS_ATTENTION_NAMES
from .unpadding import encode_in_groups

#: Layers that spell out `rms_norm` in several operations.
_RMS_NORMS = ("T5LayerNorm", "MT5LayerNorm", "LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")
#: The packages whose modules never register or remove a weight while they run.
_STEADY_CODE = ("torch.", "transformers.", "hf_seqctl.")
#: A larger model is not packed, as the copy would be most of the memory that decoding takes.
_MOST_WEIGHTS_TO_PACK = 300_000_000


def all_modules(model: nn.Module) -> list[Any]:
    """As `modules()`, in a fraction of its time."""
    modules: list[Any] = [model]
    for module in modules:
        modules += [child for child in children(module).values() if child is not None]
    return modules


def _real_children(module: nn.Module) -> dict[str, nn.Module]:
    return {name: child for name, child in children(module).items() if child is not None}


def is_patched(model: nn.Module) -> bool:
    """Whether some `forward` was replaced on an instance, as device maps do. It would call the original's layers."""
    return any("forward" in vars(module) for module in all_modules(model))


def copied_tree(module: nn.Module, forward_of: Callable[[str, nn.Module], Any], path: str = "") -> Any:
    """A copy on the same weights. A module for which `forward_of(name, module)` gives a function runs that instead."""
    copy = shallow_copy(module)
    if forward := forward_of(path, module):
        run_directly(copy, forward)
    else:
        for name, child in _real_children(module).items():
            children(copy)[name] = copied_tree(child, forward_of, f"{path}.{name}".lstrip("."))
    return copy


def tuned_twin(model: PreTrainedModel) -> PreTrainedModel:
    """`model`, which is not patched, with faster kernels and less Python. Only for use without gradients."""
    if torch.is_autocast_enabled("cpu"):
        return _untuned(model)
    weights = {weight for module in all_modules(model) for weight in own_parameters(module).values()} - {None}
    twin = _tuned(model, pack=sum(weight.numel() for weight in weights) <= _MOST_WEIGHTS_TO_PACK)
    if model.config.is_encoder_decoder and model.main_input_name == "input_ids" and not isinstance(model, OwnBackbone):
        encoder = twin.get_encoder()
        vars(encoder)["forward"] = wraps(encoder.forward)(partial(encode_in_groups, encoder.forward))
    return twin


def _untuned(module: nn.Module) -> Any:
    return copied_tree(module, lambda *_: None)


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
        return partial(_rms_norm, own_parameters(module), module.variance_epsilon)
    return None


def _tuned(module: nn.Module, pack: bool, name: str = "", forward: Callable[[Tensor], Tensor] | None = None) -> Any:
    forward = forward or single_kernel(module)
    if not (forward or name == "" or type(module).__module__.startswith(_STEADY_CODE)):
        return _untuned(module)  # peft's wrapper of fused experts, for one, swaps their weights at each call.
    twin = shallow_copy(module)
    if forward:
        vars(twin)["forward"] = forward
        run_directly(twin, None if forward_hooks(module) else forward)
    else:
        # The encoder runs once, so it is not worth a copy. Cross-attention's keys have another input than its queries.
        pack = pack and name != "encoder"
        faster = linear_forwards(module, pack, fuse=name not in CROSS_ATTENTION_NAMES)
        for key, child in _real_children(module).items():
            children(twin)[key] = _tuned(child, pack, key, faster.get(key))
    # As plain attributes, these are found without `Module.__getattr__`.
    vars(twin).update(children(twin), **own_parameters(twin))
    return twin
