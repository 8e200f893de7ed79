"""From a request, and from what stock `generate` has made of it, to the settings of a search."""

import hashlib
from dataclasses import replace
from typing import Any

import torch
import transformers as hf
from torch import Tensor

from ..constraints.protocol import Constraints
from ..length.meter import Meter
from ..length.processors import FixLenLogitsProcessor, FixRngLogitsProcessor
from ..mmi.anti_lm import AntiLMLogitsProcessor
from ..mmi.methods import AntiLM, Bidi
from ..runtime.backbone import id_list
from ..search.processing import Criteria, Processors, StockLayout
from ..search.settings import SearchSettings, candidates_per_input
from .arguments import Request
from .controlled import Controlled
from .plan import backend_for

_PROCESSORS = {"fixlen": FixLenLogitsProcessor, "fixrng": FixRngLogitsProcessor}


def added_processors(
    model: Controlled, request: Request, tokenizer: hf.PreTrainedTokenizerBase
) -> tuple[list[hf.LogitsProcessor], list[hf.LogitsProcessor]]:
    """Those that run before the caller's, and those that run after."""
    own, start, before, after = request.own, request.prompt_length, [], []
    if isinstance(method := own.mmi, AntiLM):
        method = method if method.lm is None else replace(method, lm=model.helper(method.lm))
        options = {"prompt_length": start, "backend": lambda helper: backend_for(model, helper).backend}
        before.append(AntiLMLogitsProcessor(method, model.prompter, model.tokenizer, **options))  # type: ignore[arg-type]
    if own.strategy in _PROCESSORS and own.budget.units:
        eos = id_list(request.config.eos_token_id)
        after.append(
            _PROCESSORS[own.strategy](tokenizer, prompt_length=start, eos_token_id=eos, **own.budget.as_options())
        )
    return before, after


def pad_id(request: Request, meter: Meter, config: hf.GenerationConfig) -> int:
    """Stock's padding, unless that would add text to a budgeted result."""
    pad, eos = id_list(config.pad_token_id), id_list(config.eos_token_id)[:1]
    choices = eos + pad if config.num_beams > 1 and pad == [0] else pad + eos
    skipped = meter.spelling.skipped
    usable = [index for index in choices if index in skipped or not request.own.constrains] or sorted(skipped)
    if not usable:
        raise ValueError("The tokenizer has no special token with which to pad outputs; give it an eos_token.")
    return usable[0]


def search_settings(
    model: Controlled,
    request: Request,
    meter: Meter,
    input_ids: Tensor,
    processors: Any,
    criteria: Any,
    config: hf.GenerationConfig,
) -> SearchSettings:
    """With no constraints yet. `input_ids` has each input once for each of its beams or samples."""
    own, width, device = request.own, config.num_beams, input_ids.device
    prompts, padding = input_ids[::width], pad_id(request, meter, config)
    eos_ids = input_ids.new_tensor([index for index in id_list(config.eos_token_id) if index < meter.size])
    most, others = config.max_length - input_ids.shape[1], []
    for criterion in criteria:
        if type(criterion) is hf.MaxLengthCriteria:
            most = criterion.max_length - input_ids.shape[1]
        elif type(criterion) is not hf.EosTokenCriteria or not torch.equal(criterion.eos_token_id.cpu(), eos_ids.cpu()):
            others.append(criterion)
    samples = len(prompts) // len(own.budget)
    limits, is_wall = (
        one.to(device).repeat_interleave(samples) for one in (request.token_limits, request.limit_is_a_wall)
    )
    budget, keep_all = own.budget.to(device).spread(len(prompts)), isinstance(own.mmi, Bidi)
    may_narrow = bool(model.fast or model.config.task) and not (
        keep_all or config.do_sample or config.num_return_sequences > 1
    )
    return SearchSettings(
        meter=meter,
        budget=budget,
        constraints=Constraints([]),
        fit=own.strategy == "fit" and own.constrains,
        processors=Processors(
            processors, StockLayout(prompts, width, padding), eos_ids, limits.masked_fill(~is_wall, 2**31)
        ),
        criteria=Criteria(others, StockLayout(prompts, candidates_per_input(width, len(eos_ids)), padding)),
        eos_ids=eos_ids,
        width=width,
        results=width if keep_all else config.num_return_sequences if width > 1 else 1,
        sample=bool(config.do_sample),
        max_tokens=limits.clamp(max=most),
        limit_is_a_wall=is_wall,
        narrowing=~budget.lower.any(dim=1) & may_narrow,
        length_penalty=config.length_penalty,
        early_stopping=config.early_stopping,
        keep_all=keep_all,
        streams=_streams(request, samples, device) if config.do_sample else (),
    )


def _streams(request: Request, samples: int, device: torch.device) -> list[torch.Generator]:
    """One for each sample of each input, from its seed and its own ids alone."""
    keys = (
        repr((seed, ids, sample)).encode()
        for seed, ids in zip(request.own.seeds or (), request.source_rows, strict=False)
        for sample in range(samples)
    )
    return [torch.Generator(device).manual_seed(int.from_bytes(hashlib.sha256(key).digest()[:7])) for key in keys]
