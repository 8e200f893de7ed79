"""Next-token logits for a changing set of rows, from the backbone's own `forward`."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer
from transformers.masking_utils import create_bidirectional_mask

from ..runtime.batching import select_rows, sources_to_keep
from ..runtime.internals import grown_arguments, own_cache_reordering, running_directly
from ..runtime.linear import matrix_of
from .prompt_cache import PromptCache
from .protocol import StepInputs
from .shared_attention import SharedCrossAttention
from .shortlist import FREQUENT, Shortlist

_SOURCE_KEYS = ("encoder_outputs", "attention_mask")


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


class TorchDecoder:
    logits: Tensor

    def __init__(
        self,
        model: PreTrainedModel,
        prompt_ids: Tensor,
        model_kwargs: dict[str, Any],
        step_inputs: StepInputs | None = None,
        tuned: bool = False,
    ) -> None:
        """`model_kwargs` has one row per input. `tuned` alters `model`, which must then be a twin."""
        self.model, self.ids, self.prompt_length = model, prompt_ids, prompt_ids.shape[1]
        self.owners = torch.arange(len(prompt_ids), device=prompt_ids.device)
        self._kwargs, self._step_inputs = {**model_kwargs, "cache": _copied(model_kwargs.get("cache"))}, step_inputs
        self._tuned = tuned
        share_sources = tuned and type(model_kwargs.get("cache")) is EncoderDecoderCache
        self._shared = SharedCrossAttention.of(model) if share_sources else None
        self._sources = self.owners  # Each row's place among the stored sources.
        if self._shared is not None:
            states = self._kwargs["encoder_outputs"][0]
            self._kwargs["attention_mask"] = create_bidirectional_mask(
                model.get_decoder().config, states[:, :1], self._kwargs.get("attention_mask"), states
            )
        self.shortlist: Shortlist | None = None
        self._listed_head: Callable[[Tensor], Tensor] | None = None
        self._forward(None)

    def fork(self) -> "TorchDecoder":
        fork = copy.copy(self)
        fork._kwargs = {**self._kwargs, "cache": _copied(self._kwargs.get("cache"))}
        return fork

    @property
    def caching(self) -> str:
        cache = self._kwargs.get("cache")
        if cache is None:
            return "none, so each step reads the whole text"
        if self._shared is not None:
            return "the source is stored once for all beams"
        if own_cache_reordering(self.model) or hasattr(cache, "reorder_cache"):
            return "kept in place" if self._tuned and PromptCache.can_replace(cache, self.ids) else "the model's own"
        return f"dropped, as a {type(cache).__name__} cannot follow its rows; each step reads the whole text"

    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(dim=1)

    def restrict(self, shortlist: Shortlist) -> None:
        """Only for a twin whose output layer is a plain one."""
        self.shortlist, self.logits = shortlist, shortlist.expanded(shortlist.compact(self.logits))
        head = self.model.get_output_embeddings()
        matrix, bias = matrix_of(head)[shortlist.ids], None if head.bias is None else head.bias[shortlist.ids]

        def forward(hidden: Tensor) -> Tensor:
            return shortlist.expanded(torch.nn.functional.linear(hidden[:, -1], matrix, bias))[:, None]

        self._listed_head = forward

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
        self._kwargs = grown_arguments(self.model, self._kwargs, tokens.shape[1])
        self._forward(tokens.shape[1] if self._kwargs.get("cache") is not None else None)

    def _reorder(self, parents: Tensor) -> None:
        self.ids, self.owners, self._sources = self.ids[parents], self.owners[parents], self._sources[parents]
        kept = _SOURCE_KEYS if self._shared is not None else ()
        self._kwargs = {key: item if key in kept else select_rows(item, parents) for key, item in self._kwargs.items()}
        cache: Any = self._kwargs.get("cache")
        if self._shared is not None:
            cache.self_attention_cache.reorder_cache(parents)
            self._forget_finished_sources(cache)
        elif cache is not None and (reorder := own_cache_reordering(self.model)):
            self._kwargs["cache"] = reorder(cache, parents)
        elif isinstance(cache, PromptCache):
            cache.follow(parents, self.owners)
        elif self._tuned and PromptCache.can_replace(cache, self.ids):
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
        with ExitStack() as patches:  # Other decoders share the twin.
            if self._listed_head is not None:
                patches.enter_context(running_directly(self.model.get_output_embeddings(), self._listed_head))
            if self._shared is not None:
                patches.enter_context(self._shared.arranged(self._sources, len(self._kwargs["encoder_outputs"][0])))
            outputs = self.model(**inputs, return_dict=True)
        self._kwargs["cache"] = outputs.get("cache") if self._kwargs.get("use_cache", True) else None
        if self._kwargs["cache"] is not None:
            self._kwargs.pop("inputs_embeds", None)
        self.logits = outputs.logits[:, -1].to(self.ids.device, torch.float32)
        if self.shortlist is not None:  # The model may have capped the minus infinities.
            listed = self.shortlist.compact(self.logits)
            listed[:, FREQUENT:] += self.shortlist.extra_mask[self.owners]
            self.logits = self.shortlist.expanded(listed)
