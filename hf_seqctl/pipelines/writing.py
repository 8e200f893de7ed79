"""Length-sorted batches and per-row arguments around `generate`."""

import warnings
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import AutoTokenizer, Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from .. import generation
from ..checks.gate import Contender, leaders
from ..checks.protocol import Output
from ..generation import OwnOptions
from ..generation.defaults import given_options
from ..generation.rules import UnfitTermsError, unfit_reason
from ..length.budget import UNBOUNDED, Budget, LengthWarning, bound_keys
from ..models.auto import control
from ..models.modeling_seqctl import SeqCtlModel
from ..runtime.batching import length_batches, select_rows
from ..runtime.internals import with_encoder_outputs
from ..runtime.prompting import Source
from .prompts import Prompt, prompt_for
from .without_model import answer_without_model

_MOST_BATCH_TOKENS = 8192
_DEFAULT_BATCH_SIZE = 32
_MODEL_SETTINGS = ("prompt_prefix", "prompt_suffix", "fast")
_OWN_OPTIONS = ("truncation", "progress")

Results = list[dict[str, Any]]


class SeqCtlPipeline(Pipeline):
    """Call it with a text, a chat or many of either, and any arguments of `generate`.

    It returns a dict for each input, in order, or a list of them with `num_return_sequences` above 1:

    - `generated_text`: the new text alone. It is empty for a blank input.
    - `shortened`: whether the budget changed the text.
    - `review`: each reason why a person should look at it, in plain words.
    - `alternatives`: with `alternatives=N`, up to N other texts, each with its own `review`.
    - `below_minimum`: given a lower bound, whether this text missed it.
    - `lines`: with `length_preset="subtitle"`, the text as it wraps.
    - `candidates`: with `Bidi`, the reranked list with every score.

    `truncation=True` shortens a source that is too long, which is otherwise an error. `progress=True` shows a bar.
    """

    _pipeline_calls_generate = False
    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None = None, **kwargs: Any) -> None:
        if not isinstance(model, SeqCtlModel):
            if tokenizer is None and not model.name_or_path:
                raise ValueError("This model has no tokenizer and no name to load one by; pass tokenizer=.")
            model = control(model, tokenizer or AutoTokenizer.from_pretrained(model.name_or_path))
        if settings := {key: kwargs.pop(key) for key in _MODEL_SETTINGS if key in kwargs}:
            model = control(model, model.tokenizer, **settings)
        super().__init__(model, model.tokenizer, **kwargs)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, kwargs, {}

    def settings(self, **options: Any) -> dict[str, Any]:
        """The arguments that hold in a call with `options`, the pipeline's and the model's defaults included."""
        return generation.merged_options(self.model, self._forward_params | options)

    def __call__(self, inputs: Source | Iterable[Source], batch_size: int | None = None, **options: Any) -> list[Any]:
        if not (sources := _as_sources(inputs)):
            return []
        own = OwnOptions.read(self.settings(**options), len(sources))
        return self._ungrouped(
            self._write(sources, own, batch_size, options, bulk=not isinstance(inputs, str)), options
        )

    def ladder(self, inputs: Source | Iterable[Source], batch_size: int | None = None, **options: Any) -> list[Any]:
        """For each input, a list of its results at several budgets: `ladder(texts, length_bytes=[30, 50, 75])`.

        A bound that is a list has one value for each rung. An encoder reads each input once.
        """
        sources, settings = _as_sources(inputs), self.settings(**options)
        sizes = {len(value) for value in map(settings.get, bound_keys()) if isinstance(value, Sized)}
        if len(sizes) != 1 or not (rungs := sizes.pop()):
            raise ValueError("ladder needs lists with one budget for each rung, such as length_bytes=[30, 50, 75].")
        if not sources:
            return []
        own = OwnOptions.read(settings | dict.fromkeys(bound_keys()), len(sources))
        own = replace(own, budget=Budget.parse(settings, rungs)[torch.arange(rungs).repeat(len(sources))])
        results = self._write(sources, own, batch_size, options, bulk=True)
        return _grouped(self._ungrouped(results, options), rungs)

    def plan(self, inputs: Source | Iterable[Source], batch_size: int | None = None, **options: Any) -> generation.Plan:
        """How the model would run on the first batch of this call, and why; print it."""
        sources = _as_sources(inputs)
        own = self._checked(OwnOptions.read(self.settings(**options), len(sources)))
        prompts = self.preprocess(sources, own, options.get("truncation", False))
        rows = list(prompts)[: self._size(batch_size)]
        if not rows:
            raise ValueError("There is no text to plan for.")
        return self._generate(prompts, rows, 1, own, options, bulk=True, only_plan=True).plan

    def _size(self, batch_size: int | None) -> int:
        size = next(size for size in (batch_size, self._batch_size, _DEFAULT_BATCH_SIZE) if size is not None)
        if size < 1:
            raise ValueError(f"batch_size must be at least 1, not {size!r}.")
        return size

    def _checked(self, own: OwnOptions) -> OwnOptions:
        """A model that restates its source is checked with or without a budget."""
        return replace(own, checks=True) if own.checks is None and self.model.config.task else own

    def _ungrouped(self, results: list[Results], options: dict[str, Any]) -> list[Any]:
        several = (self.settings(**options).get("num_return_sequences") or 1) > 1
        return results if several else [group[0] for group in results]

    def _write(
        self, sources: list[Source], own: OwnOptions, batch_size: int | None, options: dict[str, Any], bulk: bool
    ) -> list[Results]:
        """The results for each row of the budget, which has the same number of rungs for each source."""
        own, settings, batch_size = self._checked(own), self.settings(**options), self._size(batch_size)
        per_row, rungs = settings.get("num_return_sequences") or 1, len(own.budget) // len(sources)
        results: list[Results] = [[] for _ in range(len(own.budget))]
        for row in range(len(results)):
            if answer := self._without_model(sources[row // rungs], own, row, row // rungs, bulk):
                results[row] = [dict(answer) for _ in range(per_row)]
        asked = {
            number: list(rows)
            for number, rows in groupby((row for row, done in enumerate(results) if not done), lambda row: row // rungs)
        }
        wanted = [source if number in asked else "" for number, source in enumerate(sources)]
        prompts = self.preprocess(wanted, own, settings.get("truncation", False))
        numbers, lengths = list(prompts), [len(prompt.ids) for prompt in prompts.values()]
        with tqdm(total=len(numbers), disable=not settings.get("progress"), unit="text", leave=False) as bar:
            for batch in length_batches(lengths, max(batch_size // rungs, 1), _MOST_BATCH_TOKENS // rungs):
                rows = [row for place in batch for row in asked[numbers[place]]]
                generated = self._generate(prompts, rows, rungs, own, options, bulk)
                for row, group in zip(rows, self.postprocess(generated, per_row, own.alternatives), strict=True):
                    results[row] = [one | {"review": one["review"] + prompts[row // rungs].review} for one in group]
                bar.update(len(batch))
        if self.model.config.task and rungs > 1:
            _keep_growing(results, own.budget, rungs)
        _describe(results, own.budget)
        short = {row // rungs for row, group in enumerate(results) for result in group if result.get("below_minimum")}
        if short:
            warnings.warn(LengthWarning(sorted(short)), stacklevel=3)
        return results

    def _without_model(
        self, source: Source, own: OwnOptions, row: int, number: int, bulk: bool
    ) -> dict[str, Any] | None:
        extra: dict[str, Any] = {"alternatives": []} if own.alternatives else {}
        if isinstance(source, str) and not source.strip():
            return {"generated_text": "", "shortened": False, "review": [], **extra}
        config, terms, holds = self.model.config, own.terms[number], partial(own.budget.holds, row)
        if not isinstance(source, str) or config.task is None or own.constraints:
            return None
        if not bulk and (unfit := [term for term in terms if not holds(term)]):
            raise UnfitTermsError(unfit_reason(unfit))
        is_limited = bool((own.budget.upper[row] < UNBOUNDED).any())
        answer = answer_without_model(config, source, own.style, holds, terms)
        if answer is None or not (is_limited or answer.review):  # With no limit, the model chooses the length.
            return None
        leaders([[judged := Contender(Output(source, answer.text, style=own.style, row=row))]], own.own_checks, 1)
        return {
            "generated_text": answer.text,
            "shortened": answer.text != source,
            "review": answer.review + judged.reasons,
            **extra,
        }

    def preprocess(self, sources: Sequence[Source], own: OwnOptions, truncation: bool = False) -> dict[int, Prompt]:
        """The prompt of each input that is not blank."""
        return {
            number: prompt_for(self.model, source, number, own, own.terms[number], truncation)
            for number, source in enumerate(sources)
            if not isinstance(source, str) or source.strip()
        }

    def _generate(
        self,
        prompts: dict[int, Prompt],
        rows: list[int],
        rungs: int,
        own: OwnOptions,
        options: dict[str, Any],
        bulk: bool,
        only_plan: bool = False,
    ) -> generation.Generated:
        """For `rows` of the budget."""
        numbers = [row // rungs for row in rows]
        distinct = list(dict.fromkeys(numbers))
        options = {key: value for key, value in (self._forward_params | options).items() if key not in _OWN_OPTIONS}
        options |= own.budget[rows].as_options() | {
            "return_dict_in_generate": False,
            "keep": [own.terms[number] for number in numbers] if own.has_terms else None,
            "seed": own.seeds and [own.seeds[number] for number in numbers],
            "checks": [*own.own_checks, *{None: [], True: ["all"], False: ["none"]}[own.checks]],
        }
        return self.forward(
            self.model.prompter.source_batch([prompts[number].ids for number in distinct]),
            places=None if numbers == distinct else list(map(distinct.index, numbers)),
            options=options,
            sources=[prompts[number].source for number in numbers],
            bulk=bulk,
            only_plan=only_plan,
        )

    def _forward(
        self, encoded: dict[str, Any], places: list[int] | None, options: dict[str, Any], **call: Any
    ) -> generation.Generated:
        """`places` has each row's place in `encoded`, if an input has several rows."""
        if places is not None:
            if self.model.config.is_encoder_decoder:
                encoded = with_encoder_outputs(generation.backend_for(self.model).backend.model, encoded)
            encoded = {
                key: select_rows(value, encoded["input_ids"].new_tensor(places)) for key, value in encoded.items()
            }
        return generation.generate(self.model, encoded | options, **call)

    def postprocess(self, generated: generation.Generated, per_input: int = 1, alternatives: int = 0) -> list[Results]:
        if generated.results is None:
            texts = map(self.model.meter.spelling.decode, generated.output[:, generated.prompt_length :].tolist())
            return _grouped([{"generated_text": text, "shortened": False, "review": []} for text in texts], per_input)
        results: Results = []
        for row, (one, others) in enumerate(zip(generated.results, generated.alternatives or (), strict=True)):
            results.append({"generated_text": one.text, "shortened": one.shortened, "review": one.reasons})
            if alternatives:
                results[-1]["alternatives"] = [
                    {"generated_text": other.text, "review": other.reasons} for other in others
                ]
            if generated.candidates is not None:
                results[-1]["candidates"] = generated.candidates[row // per_input]
        return _grouped(results, per_input)

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Save the model, with this pipeline's arguments of `generate` as its defaults."""
        self._with_defaults().save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self._with_defaults().push_to_hub(repo_id, **options)

    def _with_defaults(self) -> SeqCtlModel:
        defaults = {key: value for key, value in given_options(self._forward_params).items() if key not in _OWN_OPTIONS}
        return control(self.model, self.model.tokenizer, **defaults) if defaults else self.model


def _as_sources(inputs: Any) -> list[Source]:
    items: list[Any] = [inputs] if isinstance(inputs, str | dict) or not isinstance(inputs, Iterable) else list(inputs)
    if items and all(isinstance(item, dict) and "role" in item for item in items):
        return [items]
    for row, item in enumerate(items):
        if not isinstance(item, str | list):
            raise TypeError(f"Input {row} must be a text or a list of chat messages, not {item!r}.")
    return items


def _grouped(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _keep_growing(results: list[Results], budget: Budget, rungs: int) -> None:
    """A rung takes the text of the one below it, if that is longer and has no more against it."""
    for first in range(0, len(results), rungs):
        for lower, higher in pairwise(sorted(range(first, first + rungs), key=lambda row: budget.upper[row].tolist())):
            small, large = results[lower][0], results[higher][0]
            says_more = len(small["generated_text"]) > len(large["generated_text"])
            if (
                says_more
                and len(small["review"]) <= len(large["review"])
                and budget.holds(higher, small["generated_text"])
            ):
                results[higher] = [dict(result) for result in results[lower]]


def _describe(results: list[Results], budget: Budget) -> None:
    """Add what the budget has to say about each text."""
    has_minimum, preset = bool(budget.lower.any()), budget.preset
    for row, group in enumerate(results):
        for result in group:
            if has_minimum:
                result["below_minimum"] = is_short = not budget.reached(row, result["generated_text"])
                is_blank = not (result["generated_text"] or result["shortened"])
                result["review"] = result["review"] + ["It is shorter than the lower bound."] * (
                    is_short and not is_blank
                )
            if preset is not None and preset.lines is not None:
                result["lines"] = preset.lines(result["generated_text"])
