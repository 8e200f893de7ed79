"""Words that a pointer copies from the source.

During a search each is one extra token, so it takes one step as any word does. Results spell it in the tokenizer's
own pieces.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers import AddedToken
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.generation import BaseStreamer

from .batching import padded


@dataclass(frozen=True)
class CopiedWords:
    """Token `first_id + k` stands for the ids `spellings[k]`."""

    first_id: int = 0
    spellings: Sequence[Sequence[int]] = ()
    pad_id: int = 0

    def spell(self, ids: Sequence[int]) -> list[int]:
        first = self.first_id if self.spellings else max(ids, default=0) + 1
        return [piece for token in ids for piece in (self.spellings[token - first] if token >= first else (token,))]

    def spell_rows(self, rows: Tensor) -> Tensor:
        return padded(list(map(self.spell, rows.tolist())), self.pad_id).to(rows.device) if self.spellings else rows

    def spell_output(self, output: Any) -> Any:
        """What `generate` returns, with its sequences spelled out."""
        if isinstance(output, Tensor):
            return self.spell_rows(output)
        output.sequences = self.spell_rows(output.sequences)
        return output

    def tokenizer(self, base: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
        """`base` with a token for each word, so that a budget counts it at its real length."""
        if not self.spellings:
            return base
        extended = copy.deepcopy(base)
        # The mark decodes to nothing, and keeps a word of one piece apart from that piece.
        mark = base.backend_tokenizer.model.continuing_subword_prefix
        words = ("".join(base.convert_ids_to_tokens(list(pieces))) + mark for pieces in self.spellings)
        extended.backend_tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words])
        return extended

    def streamer(self, streamer: BaseStreamer) -> BaseStreamer:
        return _SpellingStreamer(self, streamer) if self.spellings else streamer


class _SpellingStreamer(BaseStreamer):
    def __init__(self, words: CopiedWords, streamer: BaseStreamer) -> None:
        self.words, self.streamer = words, streamer

    def put(self, value: Tensor) -> None:
        self.streamer.put(self.words.spell_rows(value.view(len(value), -1)))

    def end(self) -> None:
        self.streamer.end()
