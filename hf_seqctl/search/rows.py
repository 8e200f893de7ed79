"""The live rows of a search."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..runtime.grouping import rank_in_group
from .hypotheses import ROOT


@dataclass(frozen=True)
class Rows:
    """In the decoder's order, and sorted by owner."""

    inputs: int  #: How many inputs the search began with.
    owners: Tensor
    nodes: Tensor
    totals: Tensor  #: The sum of processed scores.
    log_probs: Tensor  #: The sum of the model's own log-probabilities.
    last_scores: Tensor
    probes: Tensor  #: A probe is a beam plus a sentence mark. It lives for one step, to be valued as an ending.

    @classmethod
    def at_start(cls, inputs: int, owners: Tensor) -> "Rows":
        zeros = torch.zeros(len(owners), device=owners.device)
        return cls(inputs, owners, torch.full_like(owners, ROOT), zeros, zeros, zeros, zeros.bool())

    @cached_property
    def slots(self) -> Tensor:
        """Each row's place among those of its input."""
        return rank_in_group(self.owners)

    def best_per_input(self, values: Tensor) -> Tensor:
        """[inputs]: the largest of `values` [rows]."""
        return values.new_full((self.inputs,), -torch.inf).scatter_reduce_(0, self.owners, values, "amax")
