"""A private copy of a model's module tree, on the same weights, that one call of `generate` is free to tune."""

from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.activations import NewGELUActivation

from .packing import packed_forward


def is_patched(model: nn.Module) -> bool:
    """Whether some `forward` was replaced on an instance, as device maps do. It would call the original's layers."""
    return any("forward" in vars(module) for module in model.modules())


def shallow_copy(module: Any) -> Any:
    """A module with the same weights and children, whose attributes can be set without touching `module`."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), _modules=dict(module._modules), _compiled_call_impl=None)
    return copy


def fast_twin(model: PreTrainedModel) -> PreTrainedModel:
    """`model` with faster kernels for the same arithmetic. Only for use without gradients."""
    if is_patched(model) or torch.is_autocast_enabled("cpu"):
        return shallow_copy(model)
    return _tuned(model)


def _tuned(module: nn.Module) -> Any:
    twin = shallow_copy(module)
    if isinstance(module, NewGELUActivation):
        vars(twin)["forward"] = partial(nn.functional.gelu, approximate="tanh")
    elif forward := packed_forward(module):
        vars(twin)["forward"] = forward
    else:
        twin._modules.update({name: _tuned(child) for name, child in module._modules.items() if child is not None})
    return twin
