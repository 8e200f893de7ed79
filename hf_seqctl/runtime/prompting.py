"""Text to ids, the same way in training, scoring and the pipeline."""

from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .backbone import id_list
from .teacher_forcing import pair_batch, source_batch

#: A text, or the messages of a chat.
Source = str | Sequence[dict[str, str]]


class Prompter:
    """A backbone with the way to prompt it: a prefix, a suffix and, for a causal chat model, the chat template."""

    def __init__(
        self, backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prefix: str = "", suffix: str = ""
    ) -> None:
        self.backbone, self.tokenizer, self.prefix, self.suffix = backbone, tokenizer, prefix, suffix
        self.is_encoder_decoder: bool = backbone.config.is_encoder_decoder
        self.is_chat = not self.is_encoder_decoder and tokenizer.chat_template is not None
        settings = backbone.generation_config
        self.eos_id: int | None = _first(tokenizer.eos_token_id, settings.eos_token_id)
        self.pad_id: int = _first(tokenizer.pad_token_id, self.eos_id) or 0
        self.bos_id: int = _first(tokenizer.bos_token_id, settings.bos_token_id, self.eos_id) or 0
        start_id = _first(settings.decoder_start_token_id, settings.bos_token_id)
        self.decoder_start_id = start_id if self.is_encoder_decoder else None

    def source_ids(self, sources: Sequence[Source]) -> list[list[int]]:
        texts = [self._prompt(source) for source in sources]
        rows = self.tokenizer(texts, add_special_tokens=not self.is_chat, verbose=False)["input_ids"]
        return [row or [self.bos_id] for row in rows]

    def positions(self, ids: Sequence[int]) -> int:
        """How many of the model's positions `ids` take."""
        return len(ids)

    def shortened_ids(self, source: str, limit: int) -> list[int]:
        """The prompt for as much of the start of `source` as fits in `limit` tokens; empty if nothing does."""
        while source:
            ids = self.source_ids([source])[0]
            if len(ids) <= limit:
                return ids
            source = source[: len(source) * limit // len(ids)]
        return []

    def source_texts(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """The sources in rows of prompt ids, without what `source_ids` put around them."""
        examples = self.tokenizer.batch_decode(self.source_ids(["a", "the"]), skip_special_tokens=True)
        before, after = commonprefix(examples), commonprefix([example[::-1] for example in examples])[::-1]
        texts = self.tokenizer.batch_decode(rows, skip_special_tokens=True)
        return [text.strip().removeprefix(before.strip()).removesuffix(after.strip()).strip() for text in texts]

    def target_ids(self, targets: Sequence[str]) -> list[list[int]]:
        """The ids that the model should write, ending in EOS."""
        rows = self.tokenizer(text_target=list(targets), add_special_tokens=self.is_encoder_decoder, verbose=False)
        return [row if row[-1:] == [self.eos_id] else row + id_list(self.eos_id) for row in rows["input_ids"]]

    def source_batch(self, sources: Sequence[Sequence[int]]) -> dict[str, Any]:
        return source_batch(sources, self.pad_id, self.is_encoder_decoder)

    def pair_batch(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> dict[str, Any]:
        return pair_batch(sources, targets, self.pad_id, self.decoder_start_id)

    def _prompt(self, source: Source) -> str:
        if isinstance(source, str):
            text = self.prefix + source + self.suffix
            if not self.is_chat:
                return text
            source = [{"role": "user", "content": text}]
        elif not self.is_chat:
            raise ValueError("This model has no chat template, so it takes text and not a list of messages.")
        return self.tokenizer.apply_chat_template(source, tokenize=False, add_generation_prompt=True)


def prompter_for(model: Any, tokenizer: PreTrainedTokenizerBase, prefix: str = "", suffix: str = "") -> Prompter:
    """A controlled model's own prompter, or one of the class that a backbone asks for."""
    if isinstance(existing := getattr(model, "prompter", model), Prompter):
        return existing
    return getattr(model, "prompter_class", Prompter)(model, tokenizer, prefix, suffix)


def _first(*settings: Any) -> int | None:
    return next((ids[0] for ids in map(id_list, settings) if ids), None)
