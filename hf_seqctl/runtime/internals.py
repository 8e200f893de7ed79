"""Every use of a private name of torch or transformers, and the versions on which those uses are tested."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel
from transformers.utils import ModelOutput

#: The (major, minor) releases that the tests have passed on.
TESTED_VERSIONS = {torch: [("2", "13")], transformers: [("5", "27")]}


def untested_library() -> str | None:
    """The name and version of an installed library on which the speed-ups are not tested."""
    for library, releases in TESTED_VERSIONS.items():
        if tuple(library.__version__.split(".")[:2]) not in releases:
            return f"{library.__name__} {library.__version__}"
    return None


# Decoding needs these, with or without speed-ups.


def grown_arguments(model: PreTrainedModel, arguments: dict[str, Any], new_tokens: int) -> dict[str, Any]:
    """`arguments` of `forward`, with their masks and positions extended."""
    return model._update_model_kwargs_for_generation(
        ModelOutput(), arguments, model.config.is_encoder_decoder, num_new_tokens=new_tokens
    )


def own_cache_reordering(model: PreTrainedModel) -> Callable[[Any, Tensor], Any] | None:
    return getattr(model, "_reorder_cache", None)


def with_encoder_outputs(model: PreTrainedModel, inputs: dict[str, Any]) -> dict[str, Any]:
    encode = model._maybe_prepare_encoder_kwargs_for_generation
    return encode(inputs["input_ids"], dict(inputs), "input_ids", GenerationConfig())


def has_keyword_hooks(module: nn.Module) -> bool:
    return bool(module._forward_pre_hooks_with_kwargs)


def keep_own_settings(config: GenerationConfig) -> None:
    """Loading would otherwise rebuild `config` from the model's."""
    config._from_model_config = False


def was_loaded(weight: Tensor) -> bool:
    return getattr(weight, "_is_hf_initialized", False)


# Only speed-ups need these.


def children(module: nn.Module) -> dict[str, Any]:
    """The module's own table of children, in which a child may be None or stand twice."""
    return module._modules


def own_parameters(module: nn.Module) -> dict[str, Any]:
    return module._parameters


def own_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*module._parameters.values(), *module._buffers.values()) if tensor is not None]


def forward_hooks(module: nn.Module) -> list[Any]:
    return [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]


def edit_count(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def shallow_copy(module: Any) -> Any:
    """A module with the same weights and children, whose attributes can be set without touching `module`."""
    twin = object.__new__(type(module))
    tables = {name: dict(vars(module)[name]) for name in ("_modules", "_parameters", "_buffers")}
    vars(twin).update(vars(module), **tables, _compiled_call_impl=None)
    return twin


def run_directly(module: nn.Module, function: Callable[..., Any] | None) -> None:
    """Calling `module`, a copy, now runs `function` ahead of any hook; None undoes that."""
    vars(module)["_compiled_call_impl"] = function


@contextmanager
def running_directly(module: nn.Module, function: Callable[..., Any]) -> Iterator[None]:
    before = vars(module).get("_compiled_call_impl")
    run_directly(module, function)
    try:
        yield
    finally:
        run_directly(module, before)


def with_single_sources(model: PreTrainedModel) -> PreTrainedModel:
    """A copy whose stock `generate` does not repeat the encoder's states for each beam."""

    def expand(is_encoder_decoder: bool, **kwargs: Any) -> tuple[Any, Any]:
        sources = {"encoder_outputs": kwargs.pop("encoder_outputs")} if is_encoder_decoder else {}
        ids, kwargs = model._expand_inputs_for_generation(**kwargs)
        return ids, kwargs | sources

    twin = copy.copy(model)
    vars(twin)["_expand_inputs_for_generation"] = expand
    return twin


def has_standard_attention(model: PreTrainedModel) -> bool:
    return model._supports_sdpa and model.get_decoder().config._attn_implementation in ("sdpa", "eager")


def from_config(model_class: Any) -> Callable[..., PreTrainedModel]:
    return partial(model_class._from_config, attn_implementation="sdpa")


def onednn_product(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(hidden, weight, bias, "none", [], "")


def onednn_packed(matrix: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(matrix, None)
