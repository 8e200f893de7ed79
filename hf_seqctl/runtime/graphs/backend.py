"""Which backbones get an engine, and for how long it stays true to them."""

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
import transformers
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..decoder import Decoder, StepInputs
from ..linear import LINEAR_LAYERS, is_linear
from ..prompting import Prompter
from ..twin import all_modules, shallow_copy
from ..unpadding import encode_in_groups
from .decoder import GraphDecoder
from .engine import Engine

#: Architectures whose `forward` takes the same path for every size of input.
TRACEABLE = ("t5", "mt5", "bart", "mbart", "marian", "pegasus", "gpt2", "llama", "qwen2", "qwen3")
_KNOWN_CODE = ("torch", "transformers", "peft", "hf_seqctl")
_SAMPLED_VALUES = 64


@dataclass(frozen=True)
class _Built:
    state: list[Any]
    views: list[Tensor]  #: Of a few values in each weight. Writes through `.data` leave no other trace.
    sample: Tensor
    engine: Engine | None


_BUILT: WeakKeyDictionary[nn.Module, _Built] = WeakKeyDictionary()
_BUILDING = threading.Lock()


class GraphBackend:
    def __init__(self, backbone: PreTrainedModel, engine: Engine) -> None:
        self.model, self._engine = shallow_copy(backbone), engine
        if backbone.config.is_encoder_decoder:
            encoder = shallow_copy(backbone.get_encoder())
            vars(encoder)["_compiled_call_impl"] = partial(encode_in_groups, engine.encode)
            vars(self.model)["get_encoder"] = lambda *_, **__: encoder

    @classmethod
    def of(cls, prompter: Prompter, block_weights: Tensor | None = None) -> "GraphBackend | None":
        """None unless graphs would compute what the backbone does."""
        backbone = prompter.backbone
        if backbone.config.model_type not in TRACEABLE or backbone.device.type != "cpu":
            return None
        modules = all_modules(backbone)
        state = [*map(_state_of, modules), None if block_weights is None else hash(block_weights.numpy().tobytes())]
        state.append(torch.get_num_threads())
        with _BUILDING:
            built = _BUILT.get(backbone)
            if built is None or built.state != state or not torch.equal(built.sample, torch.cat(built.views)):
                del built  # Its memory is needed for the next.
                _BUILT.pop(backbone, None)
                flat = (weight.detach().reshape(-1) for weight in backbone.parameters())
                views = [values[:: len(values) // _SAMPLED_VALUES + 1] for values in flat]
                engine = Engine(prompter, block_weights) if _is_plain(backbone, block_weights is not None) else None
                built = _BUILT[backbone] = _Built(state, views, torch.cat(views), engine)
        return None if built.engine is None else cls(backbone, built.engine)

    def decoder(self, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None) -> Decoder:
        return GraphDecoder(self._engine, prompt_ids, model_kwargs, step_inputs)

    def running(self) -> AbstractContextManager[Any]:
        """Torch's idle threads wait busily, on the cores that the engine needs. This limit is the caller's alone."""
        return _torch_threads().limit(limits=1)


@cache
def _torch_threads() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _state_of(module: Any) -> tuple[Any, ...]:
    own = vars(module)
    tensors = [item for item in (*own["_parameters"].values(), *own["_buffers"].values()) if item is not None]
    state = [(tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version) for tensor in tensors]
    if "lora_A" in own["_modules"]:
        state.append(repr((module.scaling, module.active_adapters, module.disable_adapters, module.merged)))  # type: ignore[arg-type]
    return id(module), module.training, "forward" in own, *module._forward_hooks, *module._forward_pre_hooks, *state


def _is_plain(backbone: PreTrainedModel, has_block_weights: bool) -> bool:
    """Whether the configuration, the weights and any LoRA update say all that `backbone` computes."""
    rope = (getattr(backbone.config, "rope_parameters", None) or {}).get("rope_type")
    if getattr(transformers, type(backbone).__name__, None) is not type(backbone) or rope in ("dynamic", "longrope"):
        return False
    if any(type(weight) is not nn.Parameter or not weight.is_cpu for weight in backbone.parameters()):
        return False
    for module in backbone.modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        packages = {getattr(hook, "func", hook).__module__.partition(".")[0] for hook in hooks}
        if packages - {"transformers", *["hf_seqctl"] * has_block_weights}:
            return False
        if module.training or "forward" in vars(module) or not type(module).__module__.startswith(_KNOWN_CODE):
            return False
        if (isinstance(module, LINEAR_LAYERS) or type(module).__module__.startswith("peft")) and not is_linear(module):
            return False
    return True
