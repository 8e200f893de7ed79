"""The large vocabulary trick (Jean et al. 2015; Nallapati et al. 2016): the words worth scoring for a source."""

import torch
from torch import Tensor


def shortlist(needed: Tensor, size: int, vocabulary: int, always: int = 0) -> Tensor:
    """[rows, vocabulary]: each row's `needed` ids and the first `always`, topped up to `size` with the lowest ids.

    Ids outside the vocabulary, such as padding, are ignored.
    """
    allowed = torch.zeros(len(needed), vocabulary + 1, dtype=torch.bool, device=needed.device)
    allowed.scatter_(1, needed.masked_fill((needed < 0) | (needed > vocabulary), vocabulary), True)
    allowed = allowed[:, :-1]
    allowed[:, :always] = True
    return allowed | ((~allowed).cumsum(dim=1) <= size - allowed.sum(dim=1, keepdim=True))
