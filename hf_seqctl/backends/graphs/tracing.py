"""Traces an architecture into skeletons: ONNX graphs with placeholders where the weights go.

Run as `python -m ... CLASS CONFIG FOLDER`. It has a process of its own because tracing patches torch for all threads.
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import onnx_ir
import torch
import transformers
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer

from ...runtime.backbone import decoder_blocks
from ...runtime.batching import Grid
from ...runtime.internals import from_config
from ...runtime.linear import LINEAR_LAYERS, matrix_of
from ..shared_attention import SharedCrossAttention, cross_attention_layers
from ..twin import single_kernel
from .skeletons import BLOCK_INPUT, DOMAIN, OPSET, PRODUCT

#: Example sizes. They differ from each other and from 1, so that the tracer keeps each of them variable.
_INPUTS, _WIDTH, _ROWS, _PARENTS, _NEW, _PAST, _SOURCE = 2, 3, 4, 5, 6, 7, 9


def _placeholder(kind: str, name: str, width: int, hidden: Tensor) -> Tensor:
    shape = (*hidden.shape[:-1], width)
    return torch.onnx.ops.symbolic(f"{DOMAIN}::{kind}", (hidden,), {"layer": name}, dtype=hidden.dtype, shape=shape)


def _mark_block_input(index: int, block: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return _placeholder(BLOCK_INPUT, str(index), args[0].shape[-1], args[0]), *args[1:]


def _hollow_model(class_name: str, settings: dict[str, Any]) -> PreTrainedModel:
    model_class = getattr(transformers, class_name)
    with torch.device("meta"):
        model = from_config(model_class)(model_class.config_class.from_dict(settings))
    model.to_empty(device="cpu").eval().requires_grad_(False)
    for name, layer in model.named_modules():
        if type(layer) in LINEAR_LAYERS:
            layer.forward = partial(_placeholder, PRODUCT, name, len(matrix_of(layer)))
        elif forward := single_kernel(layer):
            layer.forward = forward
    for index, block in enumerate(decoder_blocks(model)):
        block.register_forward_pre_hook(partial(_mark_block_input, index))
    return model


def _cache_of(tensors: Sequence[Tensor]) -> DynamicCache:
    cache = DynamicCache()
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        cache.layers.append(layer := DynamicLayer())
        layer.keys, layer.values, layer.is_initialized = keys, values, True
    return cache


def _tensors_of(cache: DynamicCache) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class _Functions(nn.Module):
    """Each skeleton as a function of tensors."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        self._shared = SharedCrossAttention.of(model) if model.config.is_encoder_decoder else None
        if self._shared is not None:
            self._shared.install()

    def encoder(self, ids: Tensor, mask: Tensor) -> list[Tensor]:
        return [self.model.get_encoder()(input_ids=ids, attention_mask=mask)[0]]

    def sources(self, states: Tensor) -> list[Tensor]:
        """Cross-attention's keys and values."""
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        for layer in cross_attention_layers(self.model):
            type(layer).forward(layer, states, key_value_states=states, cache=cache)
        return _tensors_of(cache.cross_attention_cache)

    def decoder_step(
        self,
        ids: Tensor,
        parents: Tensor,
        past: list[Tensor],
        sources: list[Tensor],
        source_mask: Tensor,
        grid: list[Tensor],
    ) -> list[Tensor]:
        assert self._shared is not None
        self._shared.grid = Grid(*grid)
        own = _cache_of([tensor.index_select(0, parents) for tensor in past])
        cache = EncoderDecoderCache(own, DynamicCache())
        cache.cross_attention_cache = _cache_of(sources)
        cache.is_updated = dict.fromkeys(range(len(sources) // 2), True)
        states = (sources[0][:, 0],)  # The layers read the cache instead.
        source_mask = source_mask.expand(-1, -1, grid[0].shape[1] * ids.shape[1], -1)  # `Attention` does not broadcast.
        inputs = {"decoder_input_ids": ids, "attention_mask": source_mask, "encoder_outputs": states}
        return [self._head_input(cache=cache, **inputs), *_tensors_of(own)]

    def causal_step(
        self, ids: Tensor, parents: Tensor, past: list[Tensor], mask: Tensor, positions: Tensor
    ) -> list[Tensor]:
        cache = _cache_of([tensor.index_select(0, parents) for tensor in past])
        hidden = self._head_input(input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache)
        return [hidden, *_tensors_of(cache)]

    def _head_input(self, **inputs: Any) -> Tensor:
        seen: list[Tensor] = []
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            self.model(**inputs, use_cache=True)
        return seen[0][:, -1]


def _extend_caches_in_attention(graph: onnx_ir.Graph) -> None:
    """`Attention` can append to its cache by itself, which it does in parallel."""
    for node in [node for node in graph if node.op_type == "Attention" and len(node.inputs) >= 4]:
        query, keys, values, mask, *_ = cast(list[onnx_ir.Value], node.inputs)
        joins = [join for value in (keys, values) if (join := value.producer()) and join.op_type == "Concat"]
        if len(joins) == 2 and all(len(value.uses()) == 1 for value in (keys, values)):
            (old_keys, new_keys), (old_values, new_values) = (join.inputs for join in joins)
            inputs = [query, new_keys, new_values, mask, old_keys, old_values]
            fused = onnx_ir.node("Attention", inputs, node.attributes, num_outputs=3)
            onnx_ir.convenience.replace_nodes_and_values(
                graph, node, [node, *joins], [fused], [node.outputs[0], keys, values], fused.outputs
            )


def _export(functions: _Functions, function: Callable[..., list[Tensor]], path: Path, **inputs: Any) -> None:
    """Each of `inputs` is an example, or a list of them (named `past.0` and so on), with the axes that vary."""
    examples, shapes, names = [], [], []
    for name, (example, axes) in inputs.items():
        varying = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC)]
        if isinstance(example, list):
            varying = [{axis: torch.export.Dim.DYNAMIC for axis in axes if axis < item.dim()} for item in example]
        examples.append(example)
        shapes.append(varying if isinstance(example, list) else varying[0])
        names += [f"{name}.{index}" for index in range(len(example))] if isinstance(example, list) else [name]
    functions.forward = function
    traced = torch.export.export(functions, tuple(examples), dynamic_shapes=shapes)
    weights = dict(functions.named_parameters()) | dict(functions.named_buffers())
    if any(value.numel() > 1 for name, value in traced.constants.items() if name not in weights):
        raise ValueError("The model computes with tensors that are not among its weights.")
    program = torch.onnx.export(traced, input_names=names, opset_version=OPSET, optimize=False, verbose=False)
    assert program is not None
    graph = program.model.graph
    for name in weights.keys() & graph.initializers.keys():  # They become inputs, named as in the model.
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)
    program.optimize()
    _extend_caches_in_attention(graph)
    for value in [value for value in graph.inputs if not value.uses()]:
        graph.inputs.remove(value)
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    onnx_ir.save(program.model, path)


def trace(model: PreTrainedModel, folder: Path) -> None:
    functions, config = _Functions(model), model.config

    def whole(*shape: int) -> Tensor:
        return torch.ones(shape, dtype=torch.long)

    def resized(tensors: list[Tensor], rows: int, length: int) -> tuple[list[Tensor], tuple[int, int]]:
        return [torch.zeros(rows, tensor.shape[1], length, tensor.shape[3]) for tensor in tensors], (0, 2)

    first = {"decoder_input_ids": whole(1, 1)} if config.is_encoder_decoder else {}
    cache = model(input_ids=whole(1, 1), use_cache=True, **first).cache
    past = resized(_tensors_of(getattr(cache, "self_attention_cache", cache)), _PARENTS, _PAST)
    step = {"ids": (whole(_ROWS, _NEW), (0, 1)), "parents": (whole(_ROWS), (0,)), "past": past}
    if not config.is_encoder_decoder:
        step |= {"mask": (whole(_ROWS, _PAST + _NEW), (0, 1)), "positions": (whole(_ROWS, _NEW), (0, 1))}
        _export(functions, functions.causal_step, folder / "step.onnx", **step)
        return
    source = {name: (whole(_INPUTS, _SOURCE), (0, 1)) for name in ("ids", "mask")}
    _export(functions, functions.encoder, folder / "encoder.onnx", **source)
    states = torch.zeros(_INPUTS, _SOURCE, config.hidden_size), (0, 1)
    _export(functions, functions.sources, folder / "sources.onnx", states=states)
    step |= {
        "sources": resized(_tensors_of(cache.cross_attention_cache), _INPUTS, _SOURCE),
        "source_mask": (whole(_INPUTS, 1, 1, _SOURCE).bool(), (0, 3)),
        "grid": ([whole(_INPUTS, _WIDTH), whole(_ROWS)], (0, 1)),
    }
    _export(functions, functions.decoder_step, folder / "step.onnx", **step)


if __name__ == "__main__":
    os.environ["TRANSFORMERS_SDPA_FORCE_GQA"] = "1"  # Or shared keys would be copied for each head.
    trace(_hollow_model(sys.argv[1], json.loads(sys.argv[2])), Path(sys.argv[3]))
