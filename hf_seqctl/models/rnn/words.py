"""Token ids to the words that the model works on."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ...runtime.batching import padded
from ...runtime.teacher_forcing import IGNORED
from .configuration_rnn import RnnSeq2SeqConfig

#: The pieces of each unknown word. Word `vocab_size + k` is spelled by the k-th.
Spellings = tuple[tuple[int, ...], ...]


def first_modifier(config: RnnSeq2SeqConfig) -> int:
    """Ids from this one on belong to the word before them: its further pieces, then its tags."""
    ranges = [config.continuation_ids, *config.tag_ids.values()]
    return min((bounds[0] for bounds in ranges if bounds), default=config.vocab_size)


class WordReader:
    """Gives each distinct unknown word in a batch an id of its own, past the end of the vocabulary."""

    def __init__(self, config: RnnSeq2SeqConfig, spellings: Spellings = ()) -> None:
        self.config, self._first_modifier = config, first_modifier(config)
        self._first_tag = min((bounds[0] for bounds in config.tag_ids.values()), default=config.vocab_size)
        self._ids = {pieces: config.vocab_size + index for index, pieces in enumerate(spellings)}

    @property
    def spellings(self) -> Spellings:
        return tuple(self._ids)

    def sources(self, ids: Tensor, mask: Tensor | None) -> tuple[Tensor, dict[str, Tensor]]:
        """Right-padded word ids with IGNORED for padding, and each word's row in the table of each tag feature."""
        kept = ids != self.config.pad_token_id if mask is None else mask.bool()
        rows = [self._group(row) or [[self.config.eos_token_id]] for row in ids.masked_fill(~kept, IGNORED).tolist()]
        tags = {name: padded([self._tags(row, name) for row in rows], 0) for name in self.config.tag_features}
        return self._padded(rows).to(ids.device), {name: table.to(ids.device) for name, table in tags.items()}

    def targets(self, ids: Tensor) -> Tensor:
        if self.config.continuation_ids is None:
            return ids
        return self._padded(map(self._group, ids.tolist())).to(ids.device)

    def _group(self, row: Sequence[int]) -> list[list[int]]:
        words: list[list[int]] = []
        for token in row:
            if token >= self._first_modifier and words:
                words[-1].append(token)
            elif token != IGNORED:
                words.append([token])
        return words

    def _padded(self, rows: Iterable[list[list[int]]]) -> Tensor:
        return padded([list(map(self._word_id, row)) for row in rows], IGNORED)

    def _word_id(self, tokens: list[int]) -> int:
        pieces = tokens if tokens[-1] < self._first_tag else [token for token in tokens if token < self._first_tag]
        if len(pieces) == 1 and pieces[0] < self.config.source_vocab_size:
            return pieces[0]
        return self._ids.setdefault(tuple(pieces), self.config.vocab_size + len(self._ids))

    def _tags(self, words: list[list[int]], feature: str) -> list[int]:
        start, stop = self.config.tag_ids[feature]
        rows = [next((token - start + 1 for token in tokens if start <= token < stop), 0) for tokens in words]
        if not any(rows) and any(tokens[0] != self.config.eos_token_id for tokens in words):
            raise ValueError(
                f"This model reads {feature} tags, and these ids have none. Use hf_seqctl.pipeline, or take the ids "
                "from hf_seqctl.control(model, tokenizer).prompter.source_ids(texts)."
            )
        return rows


def embeddable(words: Tensor, config: RnnSeq2SeqConfig) -> Tensor:
    """`words` with the unknown token for those that have no embedding."""
    return torch.where(words < config.source_vocab_size, words.clamp(min=0), config.unk_token_id)
