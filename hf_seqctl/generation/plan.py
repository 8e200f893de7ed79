"""How one call runs, and why."""

from dataclasses import dataclass, field

import torch
import transformers
from torch import Tensor

from ..backends.choice import Choice, exact_backend, fast_backend
from ..backends.protocol import Backend, Decoder
from ..backends.shortlist import FREQUENT, Shortlist, task_suits_shortlist
from ..length.meter import Meter
from ..runtime.backbone import OwnBackbone, id_list
from ..runtime.prompting import Prompter
from ..search.belief import ending_tokens
from .arguments import Request
from .controlled import Controlled

logger = transformers.logging.get_logger("transformers.hf_seqctl")


@dataclass
class Plan:
    """`choices` maps each part of a call to what it uses, and `reasons` to why, where that needs saying."""

    choices: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def note(self, part: str, choice: str, reason: str | None = None, denies: str | None = None) -> None:
        """`denies` names an argument that is not honoured, which is also logged."""
        self.choices[part] = choice
        if reason:
            self.reasons[part] = reason
        if reason and denies:
            logger.warning_once(f"{denies} is not honoured, because {reason}.")

    def __str__(self) -> str:
        because = {part: f", because {reason}" for part, reason in self.reasons.items()}
        return "\n".join(f"{part}: {choice}{because.get(part, '')}" for part, choice in self.choices.items())


def backend_for(model: Controlled, helper: Prompter | None = None) -> Choice:
    """For `model`'s backbone, or for a `helper` of its MMI method."""
    prompter = helper or model.prompter
    if not model.fast:
        return exact_backend(prompter.backbone)
    return fast_backend(prompter, model.block_weights() if prompter.backbone is model.backbone else None)


def plan_backend(plan: Plan, model: Controlled, request: Request) -> Backend:
    if request.own.backend is not None:
        choice = Choice(request.own.backend(model.backbone), "the call names it")
    elif model.fast and not request.has_plain_inputs:
        choice = Choice(exact_backend(model.backbone).backend, "graphs take no model inputs but ids and their mask")
    else:
        choice = backend_for(model)
    denied = model.fast and request.own.backend is None
    plan.note("backend", choice.backend.description, choice.reason, "fast=True" if denied else None)
    return choice.backend


def plan_shortlist(
    plan: Plan, model: Controlled, request: Request, backend: Backend, meter: Meter, decoder: Decoder
) -> bool:
    """Whether to score only a shortlist: if asked to or, under `fast`, if the task suits one."""
    asked, ids = request.own.shortlist, request.source_ids
    if not (asked or (asked is None and model.fast)):
        plan.note("shortlist", "none")
        return False
    reason = _against_shortlist(model, request, backend, meter)
    if not (reason or asked) and ids is not None:
        is_text = meter.visible(ids.device)[ids.clamp(max=meter.size - 1)]
        if not task_suits_shortlist(ids, is_text, decoder.logits):
            reason = "the batch is small, or its first step shows no copying from the sources"
    plan.note(
        "shortlist", "none" if reason else "frequent and source tokens", reason, "shortlist=True" if asked else None
    )
    return reason is None


def _against_shortlist(model: Controlled, request: Request, backend: Backend, meter: Meter) -> str | None:
    config, own = request.config, request.own
    wants_rare_tokens = (
        config.do_sample or config.sequence_bias or own.mmi or own.constraints or request.has_own_processors
    )
    reasons = {
        "the call has no input_ids": request.source_ids is None,
        "the recurrent model has one of its own": isinstance(model.backbone, OwnBackbone),
        f"the vocabulary has under {2 * FREQUENT:,} tokens": meter.size < 2 * FREQUENT,
        f"{backend.description} cannot restrict this output layer": not backend.takes_shortlist,
        "a term to keep may need any token": any(own.terms),
        "sampling, MMI or a processor may need any token": wants_rare_tokens and not own.shortlist,
        "it gains little off the CPU": model.backbone.device.type != "cpu" and not own.shortlist,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def shortlist_for(
    source_ids: Tensor, first_logits: Tensor, config: transformers.GenerationConfig, meter: Meter
) -> Shortlist:
    special = map(id_list, (config.eos_token_id, config.forced_eos_token_id, config.forced_bos_token_id))
    always = torch.cat([*meter.tables(ending_tokens, source_ids.device), *map(source_ids.new_tensor, special)])
    return Shortlist.of(source_ids.clamp(max=meter.size - 1), first_logits, always)
