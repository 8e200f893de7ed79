"""Which backbones get an engine, and for how long it stays true to them."""

import threading
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...runtime.internals import children, forward_hooks, own_tensors, run_directly, shallow_copy, with_single_sources
from ...runtime.linear import LINEAR_LAYERS, is_linear, lora_settings
from ...runtime.prompting import Prompter
from ...runtime.weights import WeightWatch
from ..protocol import Decoder, StepInputs
from ..twin import all_modules
from ..unpadding import encode_in_groups
from .decoder import GraphDecoder
from .engine import Engine

#: Architectures whose `forward` takes the same path for every size of input.
TRACEABLE = ("t5", "mt5", "bart", "mbart", "marian", "pegasus", "gpt2", "llama", "qwen2", "qwen3")
_KNOWN_CODE = ("torch", "transformers", "peft", "hf_seqctl")
_SAMPLED_VALUES = 64


#: For each backbone, its engine or why it has none.
_BUILT: WeakKeyDictionary[nn.Module, tuple[Engine | str, WeightWatch]] = WeakKeyDictionary()
_BUILDING = threading.Lock()


class GraphBackend:
    description = "int8 graphs in ONNX Runtime"
    takes_shortlist = True

    def __init__(self, backbone: PreTrainedModel, engine: Engine) -> None:
        self.model, self._engine = with_single_sources(backbone), engine
        if backbone.config.is_encoder_decoder:
            encoder = shallow_copy(backbone.get_encoder())
            run_directly(encoder, partial(encode_in_groups, engine.encode))
            vars(self.model)["get_encoder"] = lambda *_, **__: encoder

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        return GraphDecoder(self._engine, prompt_ids, model_kwargs, step_inputs)

    def running(self) -> AbstractContextManager[Any]:
        """Torch's idle threads wait busily, on the cores that the engine needs. This limit is the caller's alone."""
        return _torch_threads().limit(limits=1)


def engine_for(prompter: Prompter, block_weights: Tensor | None = None) -> Engine | str:
    """The backbone's engine, or why graphs would not compute what the backbone does."""
    backbone = prompter.backbone
    if backbone.config.model_type not in TRACEABLE:
        return f"there are no graphs for the architecture {backbone.config.model_type}"
    if backbone.device.type != "cpu":
        return "graphs run only on the CPU"
    modules = all_modules(backbone)
    weights = [tensor for module in modules for tensor in own_tensors(module)]
    settings = [*map(_state_of, modules), None if block_weights is None else hash(block_weights.numpy().tobytes())]
    settings.append(torch.get_num_threads())
    with _BUILDING:
        if backbone not in _BUILT or not _BUILT[backbone][1].holds(weights, settings):
            _BUILT.pop(backbone, None)  # Its memory is needed for the next.
            engine = _obstacle(backbone, block_weights is not None) or Engine(prompter, block_weights)
            _BUILT[backbone] = engine, WeightWatch(weights, settings, _SAMPLED_VALUES)
        return _BUILT[backbone][0]


@cache
def _torch_threads() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _state_of(module: Any) -> tuple[Any, ...]:
    lora = lora_settings(module) if "lora_A" in children(module) else None
    return id(module), module.training, lora, *map(id, forward_hooks(module))


def _obstacle(backbone: PreTrainedModel, has_block_weights: bool) -> str | None:
    """What `backbone` computes beyond what its configuration, its weights and any LoRA update say."""
    rope = (getattr(backbone.config, "rope_parameters", None) or {}).get("rope_type")
    if getattr(transformers, type(backbone).__name__, None) is not type(backbone):
        return f"{type(backbone).__name__} is not a class of transformers"
    if rope in ("dynamic", "longrope"):
        return f"{rope} positions change with the length of the text"
    if any(type(weight) is not nn.Parameter or not weight.is_cpu for weight in backbone.parameters()):
        return "some weights are quantised or not on the CPU"
    for name, module in backbone.named_modules():
        packages = {getattr(hook, "func", hook).__module__.partition(".")[0] for hook in forward_hooks(module)}
        if packages - {"transformers", *["hf_seqctl"] * has_block_weights}:
            return f"{name or 'the model'} has a hook"
        if module.training:
            return "the model is in training mode"
        is_product = isinstance(module, LINEAR_LAYERS) or type(module).__module__.startswith("peft")
        if not type(module).__module__.startswith(_KNOWN_CODE) or (is_product and not is_linear(module)):
            return f"{name} is a {type(module).__name__}"
    return None
