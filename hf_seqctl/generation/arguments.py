"""The arguments of one `generate` call, merged with the model's defaults and checked."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin

from ..length.budget import Budget, budget_keys
from ..mmi.methods import AntiLM, Bidi, as_method
from ..runtime.backbone import check_window, id_list, position_window
from .controlled import Controlled

STRATEGIES = ("fit", "fixlen", "fixrng")

#: Stock options that our loop cannot honour, with the values that leave each one off.
_REFUSED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(
        (
            "assistant_model",
            "assistant_early_exit",
            "prompt_lookup_num_tokens",
            "use_mtp",
            "custom_generate",
            "cache",
            "past_key_values",
            "prefill_chunk_size",
            "synced_gpus",
            "token_healing",
            "output_attentions",
            "output_hidden_states",
            "penalty_alpha",
            "dola_layers",
            "constraints",
            "force_words_ids",
            "low_memory",
        ),
        (),
    ),
    "guidance_scale": (1,),
    "num_beam_groups": (1,),
    "cache_implementation": ("dynamic", "hybrid"),
}
_PLAIN_ARGUMENTS = (
    *("inputs", "input_ids", "attention_mask", "decoder_input_ids", "encoder_outputs"),
    *("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "streamer", "tokenizer"),
)
#: Tokens beyond what the budget can hold: BOS, EOS and a few that have no text.
_SPARE_TOKENS = 8
#: Tokens beyond a lower bound, when there is no upper one.
_TOKENS_AFTER_LOWER_BOUND = 256


def own_keys() -> list[str]:
    """The arguments that stock `generate` does not have."""
    return [*budget_keys(), "length_strategy", "repeated_word_penalty", "mmi", "shortlist"]


def _strategy(options: Mapping[str, Any]) -> str:
    strategy = options.get("length_strategy")
    if strategy not in (None, *STRATEGIES):
        raise ValueError(f"length_strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    return strategy or STRATEGIES[0]


def _repeated_word_penalty(options: Mapping[str, Any]) -> float:
    penalty = options.get("repeated_word_penalty") or 0.0
    if not isinstance(penalty, int | float) or not 0 <= penalty < math.inf:
        raise ValueError(f"repeated_word_penalty must be a finite number of at least 0, not {penalty!r}.")
    return penalty


def _shortlist(options: Mapping[str, Any]) -> bool | None:
    if not isinstance(shortlist := options.get("shortlist"), bool | None):
        raise ValueError(f"shortlist must be True, False or None, not {shortlist!r}.")
    return shortlist


def check_defaults(defaults: Mapping[str, Any]) -> None:
    if unknown := sorted(defaults.keys() - {*own_keys(), *GenerationConfig().to_dict()}):
        raise ValueError(f"{unknown[0]!r} is not an argument of generate that can be a default.")
    Budget.parse(defaults)
    _strategy(defaults)
    _repeated_word_penalty(defaults)
    _shortlist(defaults)
    as_method(defaults.get("mmi"))


def given_options(passed: GenerationConfig | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """What a call sets, by its `generation_config` and its other arguments."""
    settings = vars(passed) if passed else {}
    return {key: value for key, value in settings.items() if value is not None and not key.startswith("_")} | kwargs


@dataclass
class Request:
    budget: Budget
    strategy: str
    repeated_word_penalty: float
    mmi: AntiLM | Bidi | None
    shortlist: bool | None
    config: GenerationConfig
    kwargs: dict[str, Any]  #: What is left for stock `generate`: model inputs, processors, the streamer.
    source_ids: Tensor | None
    prompt_length: int  #: Columns of the output that are not generated.
    has_own_processors: bool
    limit_is_derived: bool = False
    is_stock: bool = False  #: Whether stock's own loop serves it.

    @property
    def has_plain_inputs(self) -> bool:
        """Whether the model gets nothing but ids and their mask."""
        return all(key in _PLAIN_ARGUMENTS or value is None for key, value in self.kwargs.items())

    @classmethod
    def read(cls, model: Controlled, inputs: Any, passed: GenerationConfig | None, kwargs: dict[str, Any]) -> "Request":
        """An argument beats `passed`, which beats our saved defaults, which beat the model's `generation_config`."""
        given = given_options(passed, kwargs)
        config = copy.deepcopy(model.generation_config)
        options = model.config.generation_defaults | given
        ours = {key: options.pop(key, vars(config).pop(key, None)) for key in own_keys()}
        if "max_length" in given and "max_new_tokens" not in given:
            options["max_new_tokens"] = None
        rest = config.update(**options)
        if inputs is not None:
            rest["inputs"] = inputs
        source = _source(model, rest)
        source_ids = source if source is not None and not source.is_floating_point() else None
        rows = len(source) if source is not None else 1
        if model.config.is_encoder_decoder:
            prompt_length = _decoder_prompt_length(rest.get("decoder_input_ids"), config)
        else:
            prompt_length = source_ids.shape[1] if source_ids is not None else int(source is None)
        request = cls(
            Budget.parse(ours, rows),
            _strategy(ours),
            _repeated_word_penalty(ours),
            as_method(ours["mmi"]),
            _shortlist(ours),
            config,
            rest,
            source_ids,
            prompt_length,
            bool(rest.get("logits_processor") or rest.get("prefix_allowed_tokens_fn")),
        )
        needs_our_loop = request.budget.units or request.mmi is not None or request.shortlist
        if not needs_our_loop and ours["length_strategy"] is not None and "length_strategy" in given:
            raise ValueError(f"length_strategy={request.strategy!r} needs a budget, such as length_bytes=50.")
        request.is_stock = not (needs_our_loop or request._is_quicker_in_our_loop(model))
        if not request.is_stock:
            request._check(model, given)
            limit_given = given.get("max_new_tokens") is not None or given.get("max_length") is not None
            request._limit_tokens(model, source.shape[1] if source is not None else 1, limit_given)
        return request

    def _is_quicker_in_our_loop(self, model: Controlled) -> bool:
        """For a call with nothing of ours in it: whether it is so ordinary that our loop can stand in for stock's."""
        config, backbone = self.config, model.backbone
        return (
            (model.fast or ((config.num_beams or 1) > 1 and not config.do_sample))
            and self.source_ids is not None
            and self.kwargs.keys() <= {"inputs", "input_ids", "attention_mask"}
            and not (config.return_dict_in_generate or config.cache_implementation or self._refused_option())
            and type(backbone).generate is GenerationMixin.generate
            and bool(id_list(config.eos_token_id))
            and not (backbone.training or torch.distributed.is_initialized())
        )

    def _refused_option(self) -> str | None:
        for name, off in _REFUSED.items():
            value = self.kwargs.get(name, getattr(self.config, name, None))
            if value is not None and value is not False and value not in off:
                return name
        return None

    def _check(self, model: Controlled, given: dict[str, Any]) -> None:
        config = self.config
        ours = hasattr(model.backbone, "prepare_generation")
        if not ours and type(model.backbone).generate is not GenerationMixin.generate:
            raise ValueError(f"{type(model.backbone).__name__} has a generate of its own, which cannot take a budget.")
        if config.cache_implementation is not None and "cache_implementation" not in given:
            config.cache_implementation = None
        if name := self._refused_option():
            raise ValueError(f"{name} cannot be used with a length budget or mmi.")
        beams = config.num_beams or 1
        if self.kwargs.get("streamer") is not None and beams > 1:
            raise ValueError(f"streamer cannot be used with num_beams={beams}; pass num_beams=1.")
        if isinstance(self.mmi, Bidi) and beams < 2:
            raise ValueError("Bidi reranks several candidates, and this search gives one; pass num_beams=10 or so.")
        if isinstance(self.mmi, Bidi) and self.source_ids is None:
            raise ValueError("Bidi scores the source text, so it needs input_ids.")
        if isinstance(self.mmi, AntiLM) and self.mmi.length_bonus and "length_penalty" not in given:
            config.length_penalty = 0.0  # Dividing by the length would turn the bonus into a constant.
        size = model.meter.size
        if self.source_ids is not None and not model.config.is_encoder_decoder and self.source_ids.max() >= size:
            raise ValueError(f"input_ids holds id {int(self.source_ids.max())}, but the model has {size} tokens.")

    def _limit_tokens(self, model: Controlled, source_tokens: int, limit_given: bool) -> None:
        config, backbone, encoder_decoder = self.config, model.backbone, model.config.is_encoder_decoder
        check_window(backbone, source_tokens, self.prompt_length + 1 if encoder_decoder else 1)
        if not self.budget.units:
            return
        window = position_window(backbone)
        room = 2**31 if window is None else window - (self.prompt_length if encoder_decoder else source_tokens)
        if limit_given:
            limit = config.max_new_tokens or config.max_length - self.prompt_length
        else:
            limit = self.budget.token_limit() or self.budget.tokens_to_reach() + _TOKENS_AFTER_LOWER_BOUND
            limit += _SPARE_TOKENS
        self.limit_is_derived = not limit_given or limit > room
        if self.limit_is_derived:
            config.max_length, config.max_new_tokens = None, min(limit, room)
            # A minimum that cannot be met would only make the model stall.
            if (config.min_length or 0) >= config.max_new_tokens:
                config.min_length = None
            if (config.min_new_tokens or 0) >= config.max_new_tokens:
                config.min_new_tokens = None


def _source(model: Controlled, kwargs: dict[str, Any]) -> Tensor | None:
    for key in ("inputs", model.backbone.main_input_name, "inputs_embeds", "encoder_outputs"):
        if (value := kwargs.get(key)) is not None:
            value = value[0] if key == "encoder_outputs" else value
            if not isinstance(value, Tensor) or value.dim() < 2 or not value.shape[0] or not value.shape[1]:
                raise ValueError(f"{key} must be a non-empty tensor with one row per input; use return_tensors='pt'.")
            return value
    return None


def _decoder_prompt_length(ids: Tensor | None, config: GenerationConfig) -> int:
    """Stock `generate` puts the start token first unless it is there."""
    start = config.bos_token_id if config.decoder_start_token_id is None else config.decoder_start_token_id
    return 1 if ids is None else ids.shape[1] + bool((ids[:, 0] != ids.new_tensor(start)).all())
