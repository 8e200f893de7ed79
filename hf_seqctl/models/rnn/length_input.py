"""LenEmb and LenInit as published (Kikuchi et al. 2016)."""

import torch
from torch import Tensor, nn

from .attention import Memory
from .configuration_rnn import RnnSeq2SeqConfig
from .words import Spellings


class NoLength(nn.Module):
    """A length input may change the decoder's first state, and add `width` columns to its inputs."""

    width = 0

    def start(self, state: Tensor, length: Tensor) -> Tensor:
        return state

    def forward(self, words: Tensor, length: Tensor, spellings: Spellings, memory: Memory) -> list[Tensor]:
        return []


class LenInit(NoLength):
    """The memory cell starts as the length times one learned vector."""

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.cell = nn.Parameter(torch.empty(config.hidden_size))

    def start(self, state: Tensor, length: Tensor) -> Tensor:
        hidden = state[:, :, 0]
        return torch.stack([hidden, (length[:, None, None] * self.cell).to(hidden).expand_as(hidden)], dim=2)


class LenEmb(NoLength):
    """The remaining length picks an embedding at each step.

    Attributes:
        costs: [2, vocabulary]; what each token adds as the first of a text and as a later one, from the `Meter`.
    """

    costs: Tensor

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        self.width = config.embedding_size
        self.table = nn.Embedding(config.length_table_size, self.width)
        self.register_buffer("costs", torch.zeros(2, config.vocab_size, dtype=torch.long))

    def remaining(self, words: Tensor, length: Tensor, spellings: Spellings, memory: Memory) -> Tensor:
        """[rows, steps]: what is left once each of the decoder's inputs `words` is written."""
        if "used" not in memory and not self.costs.any():
            raise ValueError("LenEmb does not know its tokens' lengths; call model.read_tokenizer(tokenizer) first.")
        before = memory.get("steps", words.new_zeros(len(words), 1))
        steps = before + torch.arange(words.shape[1], device=words.device)
        used = self._word_costs(spellings)[(steps > 1).long(), words].cumsum(dim=1) + memory.get("used", 0)
        memory.update(used=used[:, -1:], steps=steps[:, -1:] + 1)
        return (length[:, None] - used).clamp(min=0)

    def _word_costs(self, spellings: Spellings) -> Tensor:
        if not spellings:
            return self.costs
        longest = max(map(len, spellings))
        pieces = self.costs.new_tensor([row + (0,) * (longest - len(row)) for row in spellings])  # Padding costs 0.
        return torch.cat([self.costs, self.costs[:, pieces[:, 0]] + self.costs[1, pieces[:, 1:]].sum(dim=1)], dim=1)

    def forward(self, words: Tensor, length: Tensor, spellings: Spellings, memory: Memory) -> list[Tensor]:
        return [self.table(self.remaining(words, length, spellings, memory).clamp(max=self.table.num_embeddings - 1))]


def length_input(config: RnnSeq2SeqConfig) -> NoLength:
    methods = {"lenemb": LenEmb, "leninit": LenInit}
    return NoLength() if config.length_method is None else methods[config.length_method](config)
