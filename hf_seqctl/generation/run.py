"""Stock `generate` prepares the inputs and builds its processors, and hands them to our search."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
import transformers as hf
from torch import Tensor

from ..length.meter import Meter, meter_for
from ..length.processors import FixLenLogitsProcessor, FixRngLogitsProcessor
from ..length.repetition import RepeatedWordLogitsProcessor
from ..mmi import reranking
from ..mmi.anti_lm import AntiLMLogitsProcessor
from ..mmi.methods import AntiLM, Bidi
from ..runtime.backbone import id_list, vocabulary_size
from ..runtime.copied_words import CopiedWords
from ..runtime.decoder import select_rows
from ..runtime.teacher_forcing import padded
from ..runtime.twin import shallow_copy
from ..search.choosing import Chooser
from ..search.hypotheses import Hypothesis, Record
from ..search.outputs import output_dataclass
from ..search.processing import Criteria, Processors, StockLayout
from ..search.running import search
from ..search.settings import SearchSettings, candidates_per_input
from ..search.streaming import HeldBackStream
from . import bidi
from .arguments import Request
from .backends import backend_for
from .controlled import Controlled
from .shortlisting import apply_shortlist

_PROCESSORS = {"fixlen": FixLenLogitsProcessor, "fixrng": FixRngLogitsProcessor}


@dataclass
class Generated:
    output: Any  #: What `generate` returns.
    prompt_length: int
    short_rows: list[int] = field(default_factory=list)
    candidates: reranking.Lists | None = None  #: With Bidi, each input's reranked list.


def generate(model: Controlled, inputs: Any, config: hf.GenerationConfig | None, kwargs: dict[str, Any]) -> Generated:
    request = Request.read(model, inputs, config, kwargs)
    copied = _prepare_backbone(model, request)
    needs_texts = request.repeated_word_penalty or not request.is_stock
    tokenizer = copied.tokenizer(model.tokenizer) if needs_texts else model.tokenizer
    if request.repeated_word_penalty:
        penalty = RepeatedWordLogitsProcessor(
            tokenizer, request.repeated_word_penalty, prompt_length=request.prompt_length
        )
        request.kwargs["logits_processor"] = hf.LogitsProcessorList(
            [penalty, *(request.kwargs.get("logits_processor") or [])]
        )
    if request.is_stock:
        backbone = shallow_copy(model.backbone)
        backbone.generation_config = request.config
        if request.config.stop_strings is not None:
            request.kwargs.setdefault("tokenizer", model.tokenizer)
        return Generated(type(backbone).generate(backbone, **request.kwargs), request.prompt_length)
    meter = meter_for(tokenizer, vocabulary_size(model.backbone) + len(copied.spellings))
    result = _Run(model, request, tokenizer, meter).generate()
    result.output = copied.spell_output(result.output)
    for group in result.candidates or []:
        group[:] = [replace(candidate, ids=copied.spell(candidate.ids)) for candidate in group]
    return result


def _prepare_backbone(model: Controlled, request: Request) -> CopiedWords:
    """Our recurrent model reads its source and budget first, as they decide what it can copy and what it plans for."""
    if not hasattr(model.backbone, "prepare_generation"):
        return CopiedWords()
    rows = [] if request.source_ids is None else request.source_ids.tolist()
    return model.backbone.prepare_generation(request.kwargs, request.budget, lambda: model.prompter.source_texts(rows))


def _expand_all_but_sources(twin: hf.PreTrainedModel, is_encoder_decoder: bool, **kwargs: Any) -> tuple[Any, Any]:
    """Stock would copy the encoder's states for each beam."""
    sources = {"encoder_outputs": kwargs.pop("encoder_outputs")} if is_encoder_decoder else {}
    ids, kwargs = type(twin)._expand_inputs_for_generation(twin, **kwargs)
    return ids, kwargs | sources


class _Run:
    def __init__(
        self, model: Controlled, request: Request, tokenizer: hf.PreTrainedTokenizerBase, meter: Meter
    ) -> None:
        self.model, self.request, self.tokenizer, self.meter = model, request, tokenizer, meter
        self.streamer = request.kwargs.pop("streamer", None)
        self.backend = backend_for(model, plain_inputs=request.has_plain_inputs)
        self._running = ExitStack()

    def generate(self) -> Generated:
        config, kwargs = self.request.config, self.request.kwargs
        tokenizer = kwargs.pop("tokenizer", None) or self.tokenizer
        criteria = list(kwargs.pop("stopping_criteria", None) or [])
        if config.stop_strings is not None:  # Stock cannot build this one for a custom loop.
            criteria.append(hf.StopStringCriteria(tokenizer, config.stop_strings))
            config.stop_strings = None
        processors = [
            *self._mmi_processors(),
            *(kwargs.pop("logits_processor", None) or []),
            *self._length_processors(),
        ]
        twin = self.backend.model
        twin.generation_config = config
        vars(twin)["_expand_inputs_for_generation"] = partial(_expand_all_but_sources, twin)
        with self._running:
            self._running.enter_context(self.backend.running())
            return hf.GenerationMixin.generate(
                twin,
                logits_processor=hf.LogitsProcessorList(processors),
                stopping_criteria=hf.StoppingCriteriaList(criteria),
                **kwargs | {"custom_generate": self._decode},
            )

    def _mmi_processors(self) -> list[hf.LogitsProcessor]:
        model, method = self.model, self.request.mmi
        if not isinstance(method, AntiLM):
            return []
        method = method if method.lm is None else replace(method, lm=model.helper(method.lm))
        return [
            AntiLMLogitsProcessor(
                method,
                model.prompter,
                model.tokenizer,
                prompt_length=self.request.prompt_length,
                backend=partial(backend_for, model),
            )
        ]

    def _length_processors(self) -> list[hf.LogitsProcessor]:
        request = self.request
        if request.strategy not in _PROCESSORS or not request.budget.units:
            return []
        eos = id_list(request.config.eos_token_id)
        processor = _PROCESSORS[request.strategy]
        return [
            processor(
                self.tokenizer,
                prompt_length=request.prompt_length,
                eos_token_id=eos,
                **request.budget.as_options(),
            )
        ]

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
        for key, value in model_kwargs.items():
            if isinstance(value, Tensor) and value.dim() and len(value) != len(input_ids):
                raise ValueError(f"{key} does not have one row per input, which a length budget or mmi needs.")
            model_kwargs[key] = value if key == "encoder_outputs" else select_rows(value, once)
        settings = self._settings(input_ids, logits_processor, stopping_criteria, config)
        step_inputs = self.model.step_inputs(request.budget, request.source_ids)
        decoder = self.backend.decoder(input_ids[once], model_kwargs, step_inputs)
        apply_shortlist(decoder, self.model, request, self.meter)
        start = decoder.fork() if config.return_dict_in_generate else None
        chooser = Chooser(Record(len(settings.budget), input_ids.device), settings)
        stream = None if self.streamer is None else HeldBackStream(self.streamer, chooser, input_ids)
        with torch.inference_mode():  # It saves time on every operation, and only lists of ids leave it.
            lists, candidates = search(decoder, chooser, stream), None
        self._running.close()
        if isinstance(request.mmi, Bidi) and request.source_ids is not None:
            candidates = bidi.rerank(self.model, self.meter.spelling, request.source_ids, lists, request.mmi)
            lists = bidi.winners(candidates, config.num_return_sequences)
        results = [result for group in lists for result in group]
        generated = padded([result.ids for result in results], self._pad_id(config)).to(input_ids.device)
        if stream is not None:
            stream.finish(generated)
        output = torch.cat([input_ids[once].repeat_interleave(config.num_return_sequences, dim=0), generated], dim=1)
        if start is not None:
            output = output_dataclass(start, output, results, settings, config, model.config.is_encoder_decoder)
            if candidates is not None:
                output.candidates = candidates
        return Generated(output, input_ids.shape[1], self._short_rows(results), candidates)

    def _settings(
        self, input_ids: Tensor, processors: Any, criteria: Any, config: hf.GenerationConfig
    ) -> SearchSettings:
        request, width = self.request, config.num_beams
        prompts, pad_id = input_ids[::width], self._pad_id(config)
        eos_ids = input_ids.new_tensor([i for i in id_list(config.eos_token_id) if i < self.meter.size])
        max_tokens = config.max_length - input_ids.shape[1]
        others = []
        for criterion in criteria:
            if type(criterion) is hf.MaxLengthCriteria:
                max_tokens = criterion.max_length - input_ids.shape[1]
            elif type(criterion) is not hf.EosTokenCriteria or not torch.equal(
                criterion.eos_token_id.cpu(), eos_ids.cpu()
            ):
                others.append(criterion)
        keep_all = isinstance(request.mmi, Bidi)
        needs_width = config.num_return_sequences > 1 or bool(request.budget.lower.any())
        return SearchSettings(
            meter=self.meter,
            budget=request.budget.to(input_ids.device).spread(len(prompts)),
            fit=request.strategy == "fit" and bool(request.budget.units),
            processors=Processors(processors, StockLayout(prompts, width, pad_id), eos_ids),
            criteria=Criteria(others, StockLayout(prompts, candidates_per_input(width, len(eos_ids)), pad_id)),
            eos_ids=eos_ids,
            width=width,
            results=width if keep_all else config.num_return_sequences if width > 1 else 1,
            sample=bool(config.do_sample),
            max_tokens=max_tokens,
            limit_is_a_wall=request.limit_is_derived,
            length_penalty=config.length_penalty,
            early_stopping=config.early_stopping,
            keep_all=keep_all,
            narrowing=self.model.fast and not (keep_all or config.do_sample or needs_width),
        )

    def _pad_id(self, config: hf.GenerationConfig) -> int:
        """Stock's padding, unless that would add text to a budgeted result."""
        pad, eos = id_list(config.pad_token_id), id_list(config.eos_token_id)[:1]
        choices = eos + pad if config.num_beams > 1 and pad == [0] else pad + eos
        skipped = self.meter.spelling.skipped
        usable = [index for index in choices if index in skipped or not self.request.budget.units] or sorted(skipped)
        if not usable:
            raise ValueError("The tokenizer has no special token with which to pad outputs; give it an eos_token.")
        return usable[0]

    def _short_rows(self, results: list[Hypothesis]) -> list[int]:
        if not self.request.budget.lower.any():
            return []
        budget, decode = self.request.budget.spread(len(results)), self.meter.spelling.decode
        return [row for row, result in enumerate(results) if not budget.reached(row, decode(result.ids))]
