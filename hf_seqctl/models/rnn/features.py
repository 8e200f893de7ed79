"""The feature-rich encoder's input (Nallapati et al. 2016): a word's embedding beside those of its tags, TF and IDF."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from .configuration_rnn import RnnSeq2SeqConfig
from .words import WordReader, embeddable

#: TF bins are even on a logarithmic scale from this frequency to 1.
_LEAST_FREQUENCY = 1e-3


def bin_of(share: Tensor, bins: int) -> Tensor:
    """Even bins from 0 to 1."""
    return (share * bins).long().clamp(0, bins - 1)


def frequency_bins(frequency: Tensor, bins: int) -> Tensor:
    return bin_of(1 - frequency.clamp(min=_LEAST_FREQUENCY).log() / math.log(_LEAST_FREQUENCY), bins)


class Features(nn.Module):
    idf: Tensor

    def __init__(self, config: RnnSeq2SeqConfig) -> None:
        super().__init__()
        if missing := [name for name in config.tag_features if name not in config.tag_ids]:
            raise ValueError(f"The {missing[0]} feature needs a vocabulary that was trained with its tags.")
        self.config, self.width = config, config.feature_size * len(config.features)
        rows = {name: stop - start + 1 for name, (start, stop) in config.tag_ids.items()}
        self.tables = nn.ModuleDict(
            {name: nn.Embedding(rows.get(name, config.feature_bins), config.feature_size) for name in config.features}
        )
        if "idf" in config.features:
            self.register_buffer("idf", torch.zeros(config.source_vocab_size))

    def count_documents(self, documents: Iterable[Sequence[int]]) -> None:
        """Set IDF from rows of token ids. An unknown word counts as occurring in one document."""
        counts, total = torch.zeros_like(self.idf), 0
        for ids in documents:
            words = WordReader(self.config).targets(torch.tensor([ids])).unique()
            counts[words[words < len(counts)]] += 1
            total += 1
        self.idf.copy_((total / counts.clamp(min=1)).log())

    def forward(self, words: Tensor, tags: dict[str, Tensor]) -> list[Tensor]:
        rows, bins = dict(tags), self.config.feature_bins
        if "tf" in self.tables:
            ordered = words.sort(dim=1).values
            counts = torch.searchsorted(ordered, words, right=True) - torch.searchsorted(ordered, words)
            rows["tf"] = frequency_bins(counts / (words >= 0).sum(dim=1, keepdim=True), bins)
        if "idf" in self.tables:
            idf = self.idf.float()
            rows["idf"] = bin_of(idf[embeddable(words, self.config)] / idf.max().clamp(min=1e-6), bins)
        return [table(rows[name]) for name, table in self.tables.items()]
