"""The arguments of one `generate` call, merged with the model's defaults and checked."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin

from ..mmi.methods import AntiLM, Bidi
from ..runtime.backbone import OwnBackbone, check_window, counts_own_positions, id_list, position_window
from .controlled import Controlled
from .defaults import OwnOptions, given_options, merged_options, own_keys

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
_NO_LIMIT = 2**31


@dataclass
class Request:
    own: OwnOptions
    config: GenerationConfig
    stock_options: dict[str, Any]  #: The settings in `config` that the call or our saved defaults made.
    kwargs: dict[str, Any]  #: What is left for stock `generate`: model inputs, processors, the streamer.
    source_ids: Tensor | None
    prompt_length: int  #: Columns of the output that are not generated.
    has_own_processors: bool
    is_stock: bool = False  #: Whether stock's own loop serves it.
    reason: str | None = None  #: Why that is so.
    denied: str | None = None  #: An argument that stock's loop does not honour.

    @property
    def has_plain_inputs(self) -> bool:
        """Whether the model gets nothing but ids and their mask."""
        return all(key in _PLAIN_ARGUMENTS or value is None for key, value in self.kwargs.items())

    @cached_property
    def source_rows(self) -> list[list[int]]:
        """The ids of each input, without padding; empty if it was not given as ids."""
        if self.source_ids is None:
            return [[] for _ in range(len(self.own.budget))]
        return [
            ids[kept].tolist() for ids, kept in zip(self.source_ids, self._mask.to(self.source_ids.device), strict=True)
        ]

    @classmethod
    def read(cls, model: Controlled, kwargs: dict[str, Any]) -> "Request":
        given, options, ours = given_options(kwargs), merged_options(model, kwargs), own_keys()
        config = copy.deepcopy(model.generation_config)
        for key in vars(config).keys() & ours:
            setattr(config, key, None)
        changed = {
            key: options[key]
            for key in (*model.config.generation_defaults, *given, "max_new_tokens")
            if key in options and key not in ours
        }
        rest = config.update(**changed)
        source = _source(model, rest)
        source_ids = source if source is not None and not source.is_floating_point() else None
        if model.config.is_encoder_decoder:
            prompt_length = _decoder_prompt_length(rest.get("decoder_input_ids"), config)
        else:
            prompt_length = source_ids.shape[1] if source_ids is not None else int(source is None)
        request = cls(
            OwnOptions.read(options, 1 if source is None else len(source)),
            config,
            {key: value for key, value in changed.items() if key not in rest},
            rest,
            source_ids,
            prompt_length,
            bool(rest.get("logits_processor") or rest.get("prefix_allowed_tokens_fn")),
        )
        if given.get("length_strategy") is not None and not (request.own.budget.units or request.own.mmi):
            raise ValueError(f"length_strategy={request.own.strategy!r} needs a budget, such as length_bytes=50.")
        request._choose_loop(model)
        if not request.is_stock:
            request._check(model, given)
            request._limit_tokens(
                model, source, given.get("max_new_tokens") is not None or given.get("max_length") is not None
            )
        return request

    def _choose_loop(self, model: Controlled) -> None:
        own, config, backbone = self.own, self.config, model.backbone
        needs = {
            "there is a budget": own.budget.units,
            "there are terms, constraints or checks": own.constrains,
            "there is an MMI method": own.mmi,
            "each row has its own seed": own.seeds and config.do_sample,
            "the call asks for a shortlist, a backend or alternatives": own.shortlist
            or own.backend
            or own.alternatives,
        }
        obstacles = {
            "the call has more inputs than ids and their mask": self.source_ids is None
            or not self.kwargs.keys() <= {"inputs", "input_ids", "attention_mask"},
            "the call wants stock's outputs or cache": config.return_dict_in_generate or config.cache_implementation,
            f"{self._refused_option()} is set": self._refused_option(),
            "the model has a generate of its own": type(backbone).generate is not GenerationMixin.generate,
            "the model has no EOS token": not id_list(config.eos_token_id),
            "the model is being trained": backbone.training or torch.distributed.is_initialized(),
        }
        need, obstacle = (next((text for text, holds in table.items() if holds), None) for table in (needs, obstacles))
        if need or not model.fast:
            self.is_stock, self.reason = not need, need or "the call has no budget or MMI, and the model is not fast"
        else:
            self.is_stock, self.reason, self.denied = (
                bool(obstacle),
                obstacle or "the model is fast",
                obstacle and "fast=True",
            )

    def _refused_option(self) -> str | None:
        for name, off in _REFUSED.items():
            value = self.kwargs.get(name, getattr(self.config, name, None))
            if value is not None and value is not False and value not in off:
                return name
        return None

    def _check(self, model: Controlled, given: dict[str, Any]) -> None:
        config, own = self.config, self.own
        if own.strategy != "fit" and (any(own.terms) or own.constraints):
            raise ValueError(f'keep and constraints need length_strategy="fit", not {own.strategy!r}.')
        if (
            not isinstance(model.backbone, OwnBackbone)
            and type(model.backbone).generate is not GenerationMixin.generate
        ):
            raise ValueError(f"{type(model.backbone).__name__} has a generate of its own, which cannot take a budget.")
        if config.cache_implementation is not None and "cache_implementation" not in given:
            config.cache_implementation = None
        if name := self._refused_option():
            raise ValueError(f"{name} cannot be used with a length budget or mmi.")
        beams = config.num_beams or 1
        if self.kwargs.get("streamer") is not None and beams > 1:
            raise ValueError(f"streamer cannot be used with num_beams={beams}; pass num_beams=1.")
        if isinstance(own.mmi, Bidi) and beams < 2:
            raise ValueError("Bidi reranks several candidates, and this search gives one; pass num_beams=10 or so.")
        if isinstance(own.mmi, Bidi) and self.source_ids is None:
            raise ValueError("Bidi scores the source text, so it needs input_ids.")
        if isinstance(own.mmi, AntiLM) and own.mmi.length_bonus and "length_penalty" not in given:
            config.length_penalty = 0.0  # Dividing by the length would turn the bonus into a constant.
        size = model.meter.size
        if self.source_ids is not None and not model.config.is_encoder_decoder and self.source_ids.max() >= size:
            raise ValueError(f"input_ids holds id {int(self.source_ids.max())}, but the model has {size} tokens.")

    def _limit_tokens(self, model: Controlled, source: Tensor | None, limit_given: bool) -> None:
        """Set each row's `window_room` and `token_limits`, and whether its `limit_is_a_wall`, as ours are."""
        config, backbone, budget = self.config, model.backbone, self.own.budget
        width, mask = 1 if source is None else source.shape[1], self.kwargs.get("attention_mask")
        if not isinstance(mask, Tensor) or mask.shape != (len(budget), width):
            mask = torch.ones(len(budget), width)
        self._mask = mask.bool().cpu()
        if model.config.is_encoder_decoder:
            check_window(backbone, width, self.prompt_length + 1)
            taken = torch.full((len(budget),), self.prompt_length)
        else:
            taken = self._mask.sum(dim=1) if counts_own_positions(backbone) else torch.full((len(budget),), width)
            check_window(backbone, int(taken.max()), 1)
        self.window_room = (position_window(backbone) or _NO_LIMIT) - taken
        limits = torch.full_like(taken, _NO_LIMIT)
        self.token_limits, self.limit_is_a_wall = limits, torch.zeros_like(taken, dtype=torch.bool)
        if not self.own.constrains:
            return
        if limit_given:
            limits[:] = config.max_new_tokens or config.max_length - self.prompt_length
        else:
            owed = torch.tensor([len(" ".join(terms).encode()) for terms in self.own.terms])
            limits[:] = torch.maximum(budget.token_limits(_TOKENS_AFTER_LOWER_BOUND), owed) + _SPARE_TOKENS
        self.token_limits = torch.minimum(limits, self.window_room)
        self.limit_is_a_wall = (limits > self.window_room) | (not limit_given)
        if self.limit_is_a_wall.all():
            # Stock would force EOS at the largest limit of the batch, and object to a minimum that no row can meet.
            config.max_length, config.max_new_tokens = None, int(self.token_limits.max())
            config.forced_eos_token_id = None
            if (config.min_length or 0) - self.prompt_length + 1 >= config.max_new_tokens:
                config.min_length = None
            if (config.min_new_tokens or 0) + 1 >= config.max_new_tokens:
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
