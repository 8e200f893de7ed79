"""Next-token logits for a changing set of rows, from the backbone's own `forward`."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer
from transformers.masking_utils import create_bidirectional_mask
from transformers.utils import ModelOutput

from .grouping import sources_to_keep
from .linear import matrix_of
from .prompt_cache import PromptCache
from .shared_attention import SharedCrossAttention
from .shortlist import FREQUENT, Shortlist

#: (ids, prompt length, each row's input, positions in this pass) -> extra arguments for `forward`.
StepInputs = Callable[[Tensor, int, Tensor, int], dict[str, Any]]

_SOURCE_KEYS = ("encoder_outputs", "attention_mask")


def select_rows(value: Any, rows: Tensor | slice) -> Any:
    """Rows of a batch-first tensor, or of those in a model output. Anything else is the same for all rows."""
    if isinstance(value, ModelOutput):
        return type(value)(**{key: select_rows(item, rows) for key, item in value.items()})
    return value[rows].contiguous() if isinstance(value, Tensor) and value.dim() else value


def _copied(cache: Any) -> Any:
    """An independent cache. Dynamic layers replace their tensors and never write into them, so those are shared."""
    if type(cache) is EncoderDecoderCache:
        twin = copy.copy(cache)
        twin.self_attention_cache = _copied(cache.self_attention_cache)
        twin.cross_attention_cache = _copied(cache.cross_attention_cache)
        twin.is_updated = dict(cache.is_updated)
        return twin
    if type(cache) is DynamicCache and {*map(type, cache.layers)} <= {DynamicLayer, DynamicSlidingWindowLayer}:
        twin = copy.copy(cache)
        twin.layers = list(map(copy.copy, cache.layers))
        return twin
    return copy.deepcopy(cache)


class Decoder(Protocol):
    """Reads each input's prompt once, then follows rows as they branch and end."""

    prompt_length: int
    ids: Tensor  #: [rows, prompt + generated]
    shortlist: Shortlist | None

    @property
    def logits(self) -> Tensor:
        """[rows, vocabulary]; for the next token."""

    def log_probs(self) -> Tensor: ...

    def restrict(self, shortlist: Shortlist) -> None:
        """From now on, other tokens score minus infinity."""

    def fork(self) -> "Decoder":
        """A decoder that goes on independently from here."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """The new rows are the rows `parents`, each followed by its row of `tokens` [new rows, any number]."""


class TorchDecoder:
    logits: Tensor

    def __init__(
        self,
        model: PreTrainedModel,
        prompt_ids: Tensor,
        model_kwargs: dict[str, Any],
        step_inputs: StepInputs | None = None,
        share_sources: bool = False,
    ) -> None:
        """`model_kwargs` has one row per input. `share_sources` alters `model`, which must then be a twin."""
        self.model, self.ids, self.prompt_length = model, prompt_ids, prompt_ids.shape[1]
        self.owners = torch.arange(len(prompt_ids), device=prompt_ids.device)
        self._kwargs, self._step_inputs = dict(model_kwargs), step_inputs
        share_sources = share_sources and type(model_kwargs.get("cache")) is EncoderDecoderCache
        self._shared = SharedCrossAttention.install(model) if share_sources else None
        self._sources = self.owners  # Each row's place among the stored sources.
        if self._shared is not None:
            states = self._kwargs["encoder_outputs"][0]
            self._kwargs["attention_mask"] = create_bidirectional_mask(
                model.get_decoder().config, states[:, :1], self._kwargs.get("attention_mask"), states
            )
        self.shortlist: Shortlist | None = None
        self._forward(None)

    def fork(self) -> "TorchDecoder":
        fork = copy.copy(self)
        fork._kwargs = {**self._kwargs, "cache": _copied(self._kwargs.get("cache"))}
        return fork

    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(dim=1)

    def restrict(self, shortlist: Shortlist) -> None:
        """Only for a twin whose output layer is a plain one."""
        self.shortlist, self.logits = shortlist, shortlist.expanded(shortlist.compact(self.logits))
        head = self.model.get_output_embeddings()
        matrix, bias = matrix_of(head)[shortlist.ids], None if head.bias is None else head.bias[shortlist.ids]

        def forward(hidden: Tensor) -> Tensor:
            return shortlist.expanded(torch.nn.functional.linear(hidden[:, -1], matrix, bias))[:, None]

        vars(head).update(forward=forward, _compiled_call_impl=None)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        if len(parents) != len(self.ids) or not torch.equal(parents, torch.arange(len(parents), device=parents.device)):
            self._reorder(parents)
        if not tokens.shape[1]:
            self.logits = self.logits[parents]
            return
        cache = self._kwargs.get("cache")
        self_cache = getattr(cache, "self_attention_cache", cache)
        attention_only = all(isinstance(layer, DynamicLayer) for layer in getattr(self_cache, "layers", [None]))
        # A recurrent state may only take one token at a time.
        for chunk in tokens.split(tokens.shape[1] if attention_only or cache is None else 1, dim=1):
            self._extend(chunk)

    def _extend(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens], dim=1)
        self._kwargs = self.model._update_model_kwargs_for_generation(
            ModelOutput(), self._kwargs, self.model.config.is_encoder_decoder, num_new_tokens=tokens.shape[1]
        )
        self._forward(tokens.shape[1] if self._kwargs.get("cache") is not None else None)

    def _reorder(self, parents: Tensor) -> None:
        self.ids, self.owners, self._sources = self.ids[parents], self.owners[parents], self._sources[parents]
        kept = _SOURCE_KEYS if self._shared is not None else ()
        self._kwargs = {key: item if key in kept else select_rows(item, parents) for key, item in self._kwargs.items()}
        cache: Any = self._kwargs.get("cache")
        if self._shared is not None:
            cache.self_attention_cache.reorder_cache(parents)
            self._forget_finished_sources(cache)
        elif hasattr(self.model, "_reorder_cache") and cache is not None:
            self._kwargs["cache"] = self.model._reorder_cache(cache, parents)
        elif isinstance(cache, PromptCache):
            cache.follow(parents, self.owners)
        elif PromptCache.can_replace(cache, self.ids):
            self._kwargs["cache"] = PromptCache(cache, self.prompt_length)
            self._kwargs["cache"].follow(parents, self.owners)
        elif hasattr(cache, "reorder_cache"):
            cache.reorder_cache(parents)
        else:  # A cache that cannot follow its rows is dropped, and each step reads the whole text.
            self._kwargs.update(cache=None, use_cache=False)

    def _forget_finished_sources(self, cache: EncoderDecoderCache) -> None:
        if kept := sources_to_keep(self._sources, len(self._kwargs["encoder_outputs"][0])):
            needed, self._sources = kept
            cache.cross_attention_cache.reorder_cache(needed)
            self._kwargs.update({key: select_rows(self._kwargs[key], needed) for key in _SOURCE_KEYS})

    def _forward(self, new_positions: int | None) -> None:
        first = self.ids.shape[1] == self.prompt_length
        inputs = self.model.prepare_inputs_for_generation(
            self.ids, next_sequence_length=new_positions, is_first_iteration=first, **self._kwargs
        )
        if self._step_inputs is not None:
            inputs |= self._step_inputs(self.ids, self.prompt_length, self.owners, new_positions or self.ids.shape[1])
        if self._shared is not None:
            self._shared.arrange(self._sources, len(self._kwargs["encoder_outputs"][0]))
        outputs = self.model(**inputs, return_dict=True)
        self._kwargs["cache"] = outputs.get("cache") if self._kwargs.get("use_cache", True) else None
        if self._kwargs["cache"] is not None:
            self._kwargs.pop("inputs_embeds", None)
        self.logits = outputs.logits[:, -1].to(self.ids.device, torch.float32)
        if self.shortlist is not None:  # The model may have capped the minus infinities.
            listed = self.shortlist.compact(self.logits)
            listed[:, FREQUENT:] += self.shortlist.extra_mask[self.owners]
            self.logits = self.shortlist.expanded(listed)
