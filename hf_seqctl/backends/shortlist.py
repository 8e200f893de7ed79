"""The large vocabulary trick (Jean et al. 2015; Nallapati et al. 2016): the words worth scoring for a source."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

FREQUENT = 8192
_FIRST_TOKENS = 48
#: Fewer inputs say too little about their task, and gain little.
_FEWEST_INPUTS = 8
#: The share of English text outside the frequent ids is about a seventh.
_MOST_RARE = 0.3
#: A high rank is in this top share of the vocabulary, which is estimated from every `_STRIDE`-th id.
_HIGH_RANK, _STRIDE = 0.1, 16
#: Of a source's rare words, T5 ranks about 60% high when it summarises, and under 40% when it translates.
_LEAST_HIGH = 0.5


def shortlist(needed: Tensor, size: int, vocabulary: int, always: int = 0) -> Tensor:
    """[rows, vocabulary]: each row's `needed` ids and the first `always`, topped up to `size` with the lowest ids.

    Ids outside the vocabulary, such as padding, are ignored.
    """
    allowed = torch.zeros(len(needed), vocabulary + 1, dtype=torch.bool, device=needed.device)
    allowed.scatter_(1, needed.masked_fill((needed < 0) | (needed > vocabulary), vocabulary), True)
    allowed = allowed[:, :-1]
    allowed[:, :always] = True
    return allowed | ((~allowed).cumsum(dim=1) <= size - allowed.sum(dim=1, keepdim=True))


@dataclass(frozen=True)
class Shortlist:
    """The `FREQUENT` lowest ids, which most tokenizers give to the commonest pieces, and a few for each input."""

    extra_ids: Tensor  #: [extras]; those of all the inputs, sorted.
    extra_mask: Tensor  #: [inputs, extras]; minus infinity for the ids that only other inputs need.
    vocabulary: int

    @classmethod
    def of(cls, source_ids: Tensor, first_logits: Tensor, always: Tensor) -> "Shortlist":
        """Each input keeps its source's ids, the ids `always`, and the likeliest first tokens."""
        inputs, vocabulary = first_logits.shape
        needed = torch.cat([source_ids, first_logits.topk(_FIRST_TOKENS).indices, always.expand(inputs, -1)], dim=1)
        ids, places = needed.clamp(FREQUENT, vocabulary - 1).unique(return_inverse=True)
        mask = first_logits.new_full((inputs, len(ids)), -torch.inf).scatter_(1, places, 0.0)
        return cls(ids, mask, vocabulary)

    @cached_property
    def ids(self) -> Tensor:
        return torch.cat([torch.arange(FREQUENT, device=self.extra_ids.device), self.extra_ids])

    def compact(self, scores: Tensor) -> Tensor:
        """The columns `ids` of `scores` [rows, vocabulary]."""
        return torch.cat([scores[:, :FREQUENT], scores.index_select(1, self.extra_ids)], dim=1)

    def expanded(self, scores: Tensor) -> Tensor:
        """The inverse of `compact`, with minus infinity for every other id."""
        full = scores.new_full((len(scores), self.vocabulary), -torch.inf)
        full[:, :FREQUENT] = scores[:, :FREQUENT]
        return full.index_copy_(1, self.extra_ids, scores[:, FREQUENT:])


def task_suits_shortlist(source_ids: Tensor, is_text: Tensor, first_logits: Tensor) -> bool:
    """Whether the frequent ids cover the sources' language, and the model is about to write in that language.

    A model that summarises ranks its source's rare words high from the first step. One that translates does not.
    `is_text` marks the places of `source_ids` that are not padding or special tokens.
    """
    rare = is_text & (source_ids >= FREQUENT)
    if len(source_ids) < _FEWEST_INPUTS or rare.sum() > _MOST_RARE * is_text.sum():
        return False
    sample = first_logits[:, ::_STRIDE]
    bar = sample.kthvalue(int(sample.shape[1] * (1 - _HIGH_RANK)), keepdim=True).values
    high = rare & (first_logits.gather(1, source_ids.clamp(max=first_logits.shape[1] - 1)) > bar)
    return bool(high.sum() > _LEAST_HIGH * rare.sum())
