"""Texts in, texts out: prompts, length-sorted batches and per-row budgets around `generate`."""

import warnings
from collections.abc import Iterable, Sequence, Sized
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    Pipeline,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.pipelines import PIPELINE_REGISTRY

from . import generation
from .generation.arguments import given_options
from .length.budget import Budget, LengthWarning, bound_keys
from .models.auto import AutoSeqCtlModel, control
from .models.modeling_seqctl import SeqCtlModel
from .runtime.backbone import position_window
from .runtime.batching import length_batches
from .runtime.prompting import Source
from .runtime.repeating import repeated_inputs

TASK = "controlled-generation"
#: The shipped length adapter for English news headlines.
HEADLINE_MODEL = str(Path(__file__).parent / "headline_model")
#: The longest source for a model with no window of its own, such as T5, whose memory grows with the square of it.
MOST_SOURCE_TOKENS = 4096
_MOST_BATCH_TOKENS = 8192
_DEFAULT_BATCH_SIZE = 32
_MODEL_SETTINGS = ("prompt_prefix", "prompt_suffix", "fast")
_LOADING_OPTIONS = ("dtype", "device_map", "revision", "token", "cache_dir", "local_files_only", "trust_remote_code")

Results = list[dict[str, Any]]


class SeqCtlPipeline(Pipeline):
    """Call it with a text, a chat or many of either, and any arguments of `generate`.

    It returns a dict for each input, in order, or a list of them with `num_return_sequences` above 1:

    - `generated_text`: the new text alone. It is empty for a blank input.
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

    def __call__(self, inputs: Source | Iterable[Source], batch_size: int | None = None, **options: Any) -> list[Any]:
        sources, options = _as_sources(inputs), self._forward_params | options
        if not sources:
            return []
        return self._write(sources, Budget.parse(self._with_defaults(options), len(sources)), batch_size, options)

    def ladder(self, inputs: Source | Iterable[Source], batch_size: int | None = None, **options: Any) -> list[Any]:
        """For each input, a list of its results at several budgets: `ladder(texts, length_bytes=[30, 50, 75])`.

        A bound that is a list has one value for each rung. An encoder reads each input once.
        """
        sources, options = _as_sources(inputs), self._forward_params | options
        settings = self._with_defaults(options)
        sizes = {len(value) for value in map(settings.get, bound_keys()) if isinstance(value, Sized)}
        if len(sizes) != 1 or not (rungs := sizes.pop()):
            raise ValueError("ladder needs lists with one budget for each rung, such as length_bytes=[30, 50, 75].")
        if not sources:
            return []
        budget = Budget.parse(settings, rungs)[torch.arange(rungs).repeat(len(sources))]
        return _grouped(self._write(sources, budget, batch_size, options), rungs)

    def _with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        given = given_options(options.get("generation_config"), options)
        return vars(self.model.generation_config) | self.model.config.generation_defaults | given

    def _write(
        self, sources: list[Source], budget: Budget, batch_size: int | None, options: dict[str, Any]
    ) -> list[Any]:
        """A result for each row of `budget`, which has the same number of rungs for each source."""
        truncation, progress = options.pop("truncation", False), options.pop("progress", False)
        batch_size = next(size for size in (batch_size, self._batch_size, _DEFAULT_BATCH_SIZE) if size is not None)
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size!r}.")
        per_row, rungs = self._with_defaults(options).get("num_return_sequences") or 1, len(budget) // len(sources)
        options |= {"return_dict_in_generate": False, "rungs": rungs}
        prompts = self.preprocess(sources, truncation)
        results: list[Results] = [[{"generated_text": ""} for _ in range(per_row)] for _ in range(len(budget))]
        inputs, lengths = list(prompts), list(map(len, prompts.values()))
        with tqdm(total=len(inputs), disable=not progress, unit="text", leave=False) as bar:
            for batch in length_batches(lengths, max(batch_size // rungs, 1), _MOST_BATCH_TOKENS // rungs):
                encoded = self.model.prompter.source_batch([prompts[inputs[place]] for place in batch])
                rows = [inputs[place] * rungs + rung for place in batch for rung in range(rungs)]
                generated = self.forward(encoded, **options | budget[rows].as_options())
                for row, group in zip(rows, self.postprocess(generated, per_row), strict=True):
                    results[row] = group
                bar.update(len(batch))
        _describe(results, budget)
        short = {row // rungs for row, group in enumerate(results) for result in group if result.get("below_minimum")}
        if short:
            warnings.warn(LengthWarning(sorted(short)), stacklevel=3)
        return results if per_row > 1 else [group[0] for group in results]

    def preprocess(self, sources: Sequence[Source], truncation: bool = False) -> dict[int, list[int]]:
        """The prompt ids of each row that is not blank."""
        prompter, backbone = self.model.prompter, self.model.backbone
        window = position_window(backbone, "encoder")
        limit = MOST_SOURCE_TOKENS if window is None else window - (not prompter.is_encoder_decoder)
        rows = [row for row, source in enumerate(sources) if not isinstance(source, str) or source.strip()]
        prompts = dict(zip(rows, prompter.source_ids([sources[row] for row in rows]) if rows else [], strict=True))
        for row, ids in prompts.items():
            if len(ids) > limit:
                source = sources[row]
                if not truncation or not isinstance(source, str):
                    raise ValueError(
                        f"Input {row} has {len(ids)} tokens, more than the model's window of {limit}. Shorten it, or "
                        "pass truncation=True (--truncate) to keep its start."
                    )
                # A causal model writes in the same window, so a quarter of it is left free.
                prompts[row] = prompter.shortened_ids(source, limit if prompter.is_encoder_decoder else limit * 3 // 4)
        return prompts

    def _forward(self, encoded: dict[str, Any], rungs: int = 1, **options: Any) -> generation.Generated:
        if rungs > 1:
            encoded = repeated_inputs(generation.backend_for(self.model).model, encoded, rungs)
        return generation.generate(self.model, None, options.pop("generation_config", None), encoded | options)

    def postprocess(self, generated: generation.Generated, per_input: int = 1) -> list[Results]:
        rows = generated.output[:, generated.prompt_length :].tolist()
        texts = map(self.model.meter.spelling.decode, rows)
        results: Results = [{"generated_text": text} for text in texts]
        if generated.candidates is not None:
            for row, result in enumerate(results):
                result["candidates"] = generated.candidates[row // per_input]
        return _grouped(results, per_input)

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, **options)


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


def _describe(results: list[Results], budget: Budget) -> None:
    """Add what the budget has to say about each text."""
    has_minimum, preset = bool(budget.lower.any()), budget.preset
    for row, group in enumerate(results):
        for result in group:
            if has_minimum:
                result["below_minimum"] = not budget.reached(row, result["generated_text"])
            if preset is not None and preset.lines is not None:
                result["lines"] = preset.lines(result["generated_text"])


def pipeline(
    model: str | Path | PreTrainedModel = HEADLINE_MODEL,
    tokenizer: PreTrainedTokenizerBase | None = None,
    **kwargs: Any,
) -> SeqCtlPipeline:
    """A pipeline for a name, a folder or a model.

    Args:
        kwargs: `device`, `batch_size`, `fast`, `prompt_prefix`, `prompt_suffix`, options of `from_pretrained` such as
            `dtype`, and default arguments of `generate`. A model object stays on its device unless `device` is given.
    """
    if isinstance(model, str | Path):
        loading = {key: kwargs.pop(key) for key in _LOADING_OPTIONS if key in kwargs}
        if not torch.accelerator.is_available():  # Most CPUs are many times slower in half precision.
            loading.setdefault("dtype", torch.float32)
        loaded = AutoSeqCtlModel.from_pretrained(model, **loading)
        kwargs = {"device": loaded.device, **kwargs} if "device_map" in loading else kwargs
    else:
        loaded, kwargs = model, {"device": model.device, **kwargs}
        if hasattr(model, "hf_device_map"):
            kwargs["device"] = None
    return SeqCtlPipeline(loaded, tokenizer, **kwargs)


def register_pipeline() -> None:
    PIPELINE_REGISTRY.register_pipeline(
        TASK, pipeline_class=SeqCtlPipeline, pt_model=(AutoModelForSeq2SeqLM, AutoModelForCausalLM), type="text"
    )
