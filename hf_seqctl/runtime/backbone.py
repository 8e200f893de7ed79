"""Facts about a backbone that transformers keeps in different places for different architectures."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_layers import GradientCheckpointingLayer

from ..length.budget import Budget
from ..length.spelling import special_ids
from .copied_words import CopiedWords

#: More unused output rows than this, in number and in share, is no longer padding of the vocabulary.
_MOST_PADDING = 1024
_MOST_PADDING_SHARE = 0.05


class OwnBackbone:
    """What a backbone of ours does for itself, in place of the code that serves stock ones.

    It skips padding, keeps a shortlist, writes whole words, and returns `token_losses` for `labels`.
    """

    prompter_class: type

    def prepare_generation(
        self, kwargs: dict[str, Any], budget: Budget | None = None, sources: Callable[[], Sequence[str]] = list
    ) -> CopiedWords:
        """Add what it needs to the arguments of `generate`, and say which words it may copy."""
        raise NotImplementedError


def vocabulary_size(model: PreTrainedModel) -> int:
    """The width of the logits."""
    head = model.get_output_embeddings()
    return getattr(head, "out_features", None) or model.config.get_text_config(decoder=True).vocab_size


def position_window(model: PreTrainedModel, side: str = "decoder") -> int | None:
    """How many positions the encoder or decoder can hold; None with relative positions, as in T5."""
    config = getattr(model.config, side, None) or getattr(model.config, "text_config", None) or model.config
    names = (f"max_{side}_position_embeddings", "max_position_embeddings")
    sizes = [getattr(config, name, None) for name in names]
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def counts_own_positions(model: PreTrainedModel) -> bool:
    """Whether a causal model numbers a row's positions by its mask, so that padding takes none of its window."""
    return "position_ids" in inspect.signature(model.forward).parameters


def decoder_blocks(backbone: PreTrainedModel) -> list[nn.Module]:
    decoder = backbone.get_decoder() if backbone.config.is_encoder_decoder else backbone
    blocks = [module for module in decoder.modules() if isinstance(module, GradientCheckpointingLayer)]
    if not blocks:
        raise ValueError(f"Learned length cannot find the decoder blocks of {type(backbone).__name__}.")
    return blocks


def id_list(ids: Any) -> list[int]:
    """A config's token id setting, which may be None, one id or several."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)


def check_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Refuse a tokenizer that would give the model's ids another meaning."""
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"tokenizer must be a transformers tokenizer, not {tokenizer!r}.")
    size, added = vocabulary_size(model), tokenizer.added_tokens_decoder
    eos = [index for index in id_list(model.generation_config.eos_token_id) if index < size]
    if len(tokenizer) - sum(index >= size for index in added) > size or size - len(tokenizer) > max(
        _MOST_PADDING, _MOST_PADDING_SHARE * size
    ):
        problem = f"it has {len(tokenizer)} tokens and the model has {size}"
    elif eos and special_ids(tokenizer).isdisjoint([*eos, *id_list(getattr(model.config, "eos_token_id", None))]):
        problem = f"the model ends its texts with id {eos[0]}, which is not one of the tokenizer's special tokens"
    else:
        return
    raise ValueError(
        f"The tokenizer {tokenizer.name_or_path or type(tokenizer).__name__!r} does not match the model: {problem}."
    )


def check_window(model: PreTrainedModel, source_tokens: int, written_tokens: int) -> None:
    """Refuse a source that the model cannot hold together with `written_tokens` more."""
    if model.config.is_encoder_decoder:
        needs = [("source", source_tokens, "encoder"), ("output", written_tokens, "decoder")]
    else:
        needs = [("prompt with its output", source_tokens + written_tokens, "decoder")]
    for what, tokens, side in needs:
        if tokens > (window := position_window(model, side) or tokens):
            raise ValueError(
                f"The {what} has {tokens} tokens, more than the model's window of {window}. Shorten the source."
            )
