"""One call of `generate`. Stock prepares the inputs and builds its processors, and hands them to our search."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import transformers as hf
from torch import Tensor

from ..backends.choice import exact_backend
from ..backends.protocol import Decoder
from ..backends.torch_backend import TorchBackend
from ..checks.endings import LEAST_BELIEF
from ..length.meter import Meter, meter_for
from ..length.repeated_words import RepeatedWordLogitsProcessor
from ..mmi import reranking
from ..mmi.methods import Bidi
from ..runtime.backbone import OwnBackbone, vocabulary_size
from ..runtime.batching import padded, select_rows
from ..runtime.copied_words import CopiedWords
from ..search.choosing import Chooser
from ..search.outputs import output_dataclass
from ..search.record import Record
from ..search.settings import SearchSettings
from ..search.start import Start
from ..search.streaming import HeldBackStream
from ..search.whole import search
from . import bidi
from .arguments import Request
from .attempts import SPARES, Attempts, Reviewed, constraints_of
from .checking import believer_without_length, checks_for
from .controlled import Controlled
from .plan import Plan, plan_backend, plan_shortlist, shortlist_for
from .rules import InputRules, SourceText, UnfitTermsError, input_rules, unfit_reason
from .search_settings import added_processors, pad_id, search_settings


@dataclass
class Generated:
    output: Any  #: What `generate` returns.
    prompt_length: int
    plan: Plan
    results: list[Reviewed] | None = None  #: For each row of the output, unless stock's loop wrote it.
    alternatives: list[list[Reviewed]] | None = None  #: For each row of the output.
    short_rows: list[int] = field(default_factory=list)
    candidates: reranking.Lists | None = None  #: With Bidi, each input's reranked list.


def generate(
    model: Controlled,
    kwargs: dict[str, Any],
    sources: Sequence[SourceText] | None = None,
    bulk: bool = False,
    only_plan: bool = False,
) -> Generated:
    """`sources` are the texts behind the ids, if the caller has them. In `bulk`, terms that cannot fit are no error."""
    request, plan = Request.read(model, kwargs), Plan()
    plan.note("loop", "stock" if request.is_stock else "ours", request.reason, request.denied)
    if request.is_stock and only_plan:
        return Generated(None, request.prompt_length, plan)
    copied = CopiedWords()
    if isinstance(model.backbone, OwnBackbone):  # Its source and budget decide what it can copy and plans for.
        rows = [] if request.source_ids is None else request.source_ids.tolist()
        copied = model.backbone.prepare_generation(
            request.kwargs, request.own.budget, lambda: model.prompter.source_texts(rows)
        )
    penalty = request.own.repeated_word_penalty
    tokenizer = copied.tokenizer(model.tokenizer) if penalty or not request.is_stock else model.tokenizer
    if penalty:
        processor = RepeatedWordLogitsProcessor(tokenizer, penalty, prompt_length=request.prompt_length)
        others = request.kwargs.get("logits_processor") or []
        request.kwargs["logits_processor"] = hf.LogitsProcessorList([processor, *others])
    if request.is_stock:
        return Generated(_stock_generate(model, request), request.prompt_length, plan)
    meter = meter_for(tokenizer, vocabulary_size(model.backbone) + len(copied.spellings))
    result = _Call(model, request, tokenizer, meter, plan, sources, bulk, only_plan).generate()
    if not only_plan:
        result.output = copied.spell_output(result.output)
    for group in result.candidates or []:
        group[:] = [replace(candidate, ids=copied.spell(candidate.ids)) for candidate in group]
    return result


def _stock_generate(model: Controlled, request: Request) -> Any:
    """A `generate` of the model's own may hand its arguments to a part of it, which has another config."""
    backbone = copy.copy(model.backbone)
    backbone.generation_config = request.config
    if request.config.stop_strings is not None:
        request.kwargs.setdefault("tokenizer", model.tokenizer)
    options = {} if type(backbone).generate is hf.GenerationMixin.generate else request.stock_options
    return type(backbone).generate(backbone, **options | request.kwargs)


@dataclass
class _Call:
    model: Controlled
    request: Request
    tokenizer: hf.PreTrainedTokenizerBase
    meter: Meter
    plan: Plan
    sources: Sequence[SourceText] | None
    bulk: bool
    only_plan: bool

    def generate(self) -> Generated:
        config, kwargs = self.request.config, self.request.kwargs
        self._streamer, self._running = kwargs.pop("streamer", None), ExitStack()
        self._rules = self._read_sources()
        self._backend = plan_backend(self.plan, self.model, self.request)
        tokenizer = kwargs.pop("tokenizer", None) or self.tokenizer
        criteria = list(kwargs.pop("stopping_criteria", None) or [])
        if config.stop_strings is not None:  # Stock cannot build this one for a custom loop.
            criteria.append(hf.StopStringCriteria(tokenizer, config.stop_strings))
            config.stop_strings = None
        before, after = added_processors(self.model, self.request, self.tokenizer)
        backbone = copy.copy(self._backend.model)
        backbone.generation_config = config
        with self._running:
            self._running.enter_context(self._backend.running())
            return hf.GenerationMixin.generate(
                backbone,
                logits_processor=hf.LogitsProcessorList(
                    [*before, *(kwargs.pop("logits_processor", None) or []), *after]
                ),
                stopping_criteria=hf.StoppingCriteriaList(criteria),
                **kwargs | {"custom_generate": self._decode},
            )

    def _read_sources(self) -> list[InputRules]:
        model, request, rows = self.model, self.request, self.request.source_rows
        self._lost_rows = []
        if self.sources is None:
            texts = model.prompter.source_texts(rows) if request.source_ids is not None else [""] * len(rows)
            self.sources = list(map(SourceText, texts))
            if (unknown := model.tokenizer.unk_token_id) not in (
                model.tokenizer.eos_token_id,
                model.tokenizer.pad_token_id,
            ):
                self._lost_rows = [row for row, ids in enumerate(rows) if unknown in ids]
        rules = [input_rules(model, request, row, one, self.meter.spelling) for row, one in enumerate(self.sources)]
        for row, one in enumerate(rules):
            if one.unfit_terms and not self.bulk:
                raise UnfitTermsError(f"Row {row}: " * (len(rules) > 1) + unfit_reason(one.unfit_terms))
        return rules

    def _decode(
        self,
        model: hf.PreTrainedModel,
        input_ids: Tensor,
        logits_processor: hf.LogitsProcessorList,
        stopping_criteria: hf.StoppingCriteriaList,
        generation_config: hf.GenerationConfig,
        **model_kwargs: Any,
    ) -> Generated:
        """The decoding loop that stock `generate` calls, with every input repeated for its beams or samples."""
        request, config = self.request, generation_config
        once = slice(None, None, max(config.num_beams, config.num_return_sequences))
        self._prompts = input_ids[once]
        for key, value in model_kwargs.items():
            if isinstance(value, Tensor) and value.dim() and len(value) != len(input_ids):
                raise ValueError(f"{key} does not have one row per input, which a length budget or mmi needs.")
            is_single = key == "encoder_outputs" and len(value[0]) == len(self._prompts)
            model_kwargs[key] = value if is_single else select_rows(value, once)
        self._model_kwargs = model_kwargs
        settings = search_settings(
            self.model, request, self.meter, input_ids, logits_processor, stopping_criteria, config
        )
        attempts = self._attempts(settings)
        if self.only_plan:
            return Generated(None, input_ids.shape[1], self.plan)
        settings, count = attempts.settings, config.num_return_sequences if config.num_beams > 1 else 1
        chooser = Chooser(Record(len(settings.budget), input_ids.device), settings)
        stream = None if self._streamer is None else HeldBackStream(self._streamer, chooser, input_ids)
        spares = (SPARES if attempts.checks else 0) + request.own.alternatives
        with torch.inference_mode():  # It saves time on every operation, and only lists of ids leave it.
            lists = search(attempts.start, chooser, range(len(settings.budget)), spares, stream)
            candidates = None
            if isinstance(request.own.mmi, Bidi) and request.source_ids is not None:
                self._running.close()
                candidates = bidi.rerank(self.model, self.meter.spelling, request.source_ids, lists, request.own.mmi)
                lists = bidi.winners(candidates, lists, count + spares)
            fixed = stream is not None or candidates is not None or not self._checks_choose
            groups = attempts.reviewed(chooser, lists, count, fixed)
        self._running.close()
        results = [result for group in groups for result in (group[:count] * count)[:count]]
        hypotheses = [result.hypothesis for result in results]
        generated = padded([one.ids for one in hypotheses], pad_id(request, self.meter, config)).to(input_ids.device)
        if stream is not None:
            stream.finish(generated)
        output = torch.cat([self._prompts.repeat_interleave(config.num_return_sequences, dim=0), generated], dim=1)
        if config.return_dict_in_generate:
            start = attempts.start.decoder.fork()
            output = output_dataclass(start, output, hypotheses, settings, config, self.model.config.is_encoder_decoder)
            if candidates is not None:
                output.candidates = candidates
        budget = request.own.budget.spread(len(results))
        short = (
            [row for row, one in enumerate(results) if not budget.reached(row, one.text)] if budget.lower.any() else []
        )
        alternatives = [group[count:] for group in groups for _ in range(count)]
        return Generated(output, input_ids.shape[1], self.plan, results, alternatives, short, candidates)

    def _attempts(self, settings: SearchSettings) -> Attempts:
        model, request, own, plan = self.model, self.request, self.request.own, self.plan
        assert self.sources is not None
        self._places = torch.arange(len(settings.budget)) // (len(settings.budget) // len(self._prompts))
        rows = self._places.tolist()
        planned = model.planned_lengths(own.budget, request.source_ids)
        decoder = self._backend.decoder(self._prompts, self._model_kwargs, model.step_inputs(planned))
        plan.note("cache", decoder.caching)
        self._shortlisted = plan_shortlist(plan, model, request, self._backend, self.meter, decoder)
        self._restrict(decoder, slice(None))
        lost = frozenset(owner for owner, row in enumerate(rows) if row in self._lost_rows)
        checks = checks_for(model, own, lost, None if planned is None else self._believer(rows))
        sources, rules = [self.sources[row] for row in rows], [self._rules[row] for row in rows]
        restates = True if own.checks or model.config.task else None
        # The recurrent models reproduce papers, so their texts are left as they are unless checks are asked for.
        is_exempt = isinstance(model.backbone, OwnBackbone) and not (own.checks or own.own_checks)
        self._checks_choose = settings.fit and bool(checks) and not is_exempt
        settings = replace(
            settings,
            constraints=constraints_of(rules, request),
            restated=[source.text for source in sources] if restates else (),
            least_belief=LEAST_BELIEF if self._checks_choose and own.checks is not False else -torch.inf,
        )
        held = [one for row in rules for one in row.rules.constraints] + settings.constraints.members[:1] * bool(
            own.budget.units
        )
        plan.note("constraints", _names([*held, *own.constraints] if settings.fit else []))
        plan.note("checks", _names(checks))
        return Attempts(
            request=request,
            settings=settings,
            sources=sources,
            rules=rules,
            checks=checks,
            start=Start(decoder, self._places.to(self._prompts.device)),
            restart=self._restart,
            planned=None if planned is None else planned[self._places],
            restates=restates,
            style=own.style or model.prompter.own_style,
            always_choose=bool(restates or own.own_checks),
        )

    def _restart(self, owners: list[int], planned: Tensor) -> Start:
        rows = self._places[owners].to(self._prompts.device)
        kwargs = {key: select_rows(value, rows) for key, value in self._model_kwargs.items()}
        decoder = self._backend.decoder(self._prompts[rows], kwargs, self.model.step_inputs(planned[owners]))
        self._restrict(decoder, rows)
        places = rows.new_zeros(len(planned))
        places[owners] = torch.arange(len(owners), device=rows.device)
        return Start(decoder, places)

    def _restrict(self, decoder: Decoder, rows: Tensor | slice) -> None:
        if self._shortlisted and (ids := self.request.source_ids) is not None:
            decoder.restrict(shortlist_for(ids[rows], decoder.logits, self.request.config, self.meter))

    def _believer(self, rows: list[int]) -> Any:
        model, request = self.model, self.request
        if request.source_ids is None or model.prompter.eos_id is None:
            return None
        backend = self._backend if isinstance(self._backend, TorchBackend) else exact_backend(model.backbone).backend
        encoded = {}
        if model.config.is_encoder_decoder:
            states = self._model_kwargs["encoder_outputs"]
            mask = self._model_kwargs.get("attention_mask")
            mask = torch.ones_like(request.source_ids) if mask is None else mask
            places = slice(None) if len(rows) == len(mask) else self._places.to(mask.device)
            encoded = {"encoder_outputs": select_rows(states, places), "attention_mask": mask[places]}
        sources = [request.source_rows[row] for row in rows]
        return believer_without_length(backend.model, model.prompter, self.meter, sources, encoded)


def _names(objects: Sequence[object]) -> str:
    return ", ".join(dict.fromkeys(type(one).__name__ for one in objects)) or "none"
