"""Text to ids, the same way in training, scoring and the pipeline."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any
from weakref import WeakKeyDictionary

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..content.stand_ins import StandIns, is_readable, stand_ins_for, without_pictures
from .backbone import OwnBackbone, id_list
from .teacher_forcing import pair_batch, source_batch

#: A text, or the messages of a chat.
Source = str | Sequence[dict[str, str]]

#: For each tokenizer and size of it, whether each character that was tried comes back.
_SPELLABLE: WeakKeyDictionary[PreTrainedTokenizerBase, dict[int, dict[str, bool]]] = WeakKeyDictionary()


class Prompter:
    """A backbone with the way to prompt it: a prefix, a suffix and, for a causal chat model, the chat template.

    `styles` has the prefix that stands in for `prefix` in each style that the model knows.
    """

    def __init__(
        self,
        backbone: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        prefix: str = "",
        suffix: str = "",
        styles: Mapping[str, str] | None = None,
    ) -> None:
        self.styles = styles or {}
        self.backbone, self.tokenizer, self.prefix, self.suffix = backbone, tokenizer, prefix, suffix
        self.is_encoder_decoder: bool = backbone.config.is_encoder_decoder
        self.is_chat = not self.is_encoder_decoder and tokenizer.chat_template is not None
        settings = backbone.generation_config
        self.eos_id: int | None = _first(tokenizer.eos_token_id, settings.eos_token_id)
        self.pad_id: int = _first(tokenizer.pad_token_id, self.eos_id) or 0
        self.bos_id: int = _first(tokenizer.bos_token_id, settings.bos_token_id, self.eos_id) or 0
        start_id = _first(settings.decoder_start_token_id, settings.bos_token_id)
        self.decoder_start_id = start_id if self.is_encoder_decoder else None

    @property
    def own_style(self) -> str | None:
        """The style that the prefix asks for."""
        return next((style for style, prefix in self.styles.items() if prefix == self.prefix), None)

    def in_style(self, style: str | None) -> "Prompter":
        if style is None or style not in self.styles:
            return self
        return type(self)(self.backbone, self.tokenizer, self.styles[style], self.suffix, self.styles)

    def can_spell(self, character: str) -> bool:
        """Whether the tokenizer gives `character` back, in either case."""
        if character not in self._spellable:
            ids = self.tokenizer.encode(character, add_special_tokens=False)
            self._spellable[character] = self.tokenizer.decode(ids).strip().casefold() == character.strip().casefold()
        return self._spellable[character]

    def is_one_token(self, word: str) -> bool:
        """Or one and a plural ending, after a space."""
        return any(len(self.tokenizer.tokenize(" " + form)) == 1 for form in (word, word.removesuffix("s")))

    def can_read(self, text: str) -> bool:
        """Whether most of `text` survives the tokenizer, which may have a word and not its letters."""
        if is_readable(text, self.can_spell):
            return True
        return self.tokenizer.unk_token_id not in self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    @cached_property
    def _spellable(self) -> dict[str, bool]:
        return _SPELLABLE.setdefault(self.tokenizer, {}).setdefault(len(self.tokenizer), {})

    def legible(self, text: str, terms: Sequence[str] = ()) -> tuple[str, StandIns]:
        """`text` as the model can read it, and the stand-ins in that and in `terms`."""
        text = without_pictures(text, self.can_spell)
        stand_ins = stand_ins_for(" ".join([text, *terms]), self.can_spell)
        return stand_ins.applied(text), stand_ins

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


def prompter_for(model: Any, tokenizer: PreTrainedTokenizerBase, *prompt: Any) -> Prompter:
    """A controlled model's own prompter, or one of the class that a backbone asks for."""
    if isinstance(existing := getattr(model, "prompter", model), Prompter):
        return existing
    return (model.prompter_class if isinstance(model, OwnBackbone) else Prompter)(model, tokenizer, *prompt)


def _first(*settings: Any) -> int | None:
    return next((ids[0] for ids in map(id_list, settings) if ids), None)
