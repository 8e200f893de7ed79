"""What one search is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..constraints.protocol import Constraints
from ..length.budget import Budget
from ..length.meter import Meter
from .processing import Criteria, Processors


def candidates_per_input(width: int, eos_count: int) -> int:
    """How many continuations of an input are ranked at each step, as in stock beam search."""
    return 1 if width == 1 else max(2, 1 + eos_count) * width


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """An input of the search is an input of the model or, when sampling, one sample of it.

    Tensors and sequences have an entry for each input.
    """

    meter: Meter
    budget: Budget
    constraints: Constraints
    fit: bool  #: Whether the search holds the constraints and chooses the ending. If not, a processor holds the budget.
    processors: Processors
    criteria: Criteria
    eos_ids: Tensor
    width: int  #: Beams per input; 1 is a single path.
    results: int  #: Hypotheses wanted per input.
    sample: bool
    max_tokens: Tensor
    limit_is_a_wall: Tensor  #: The token limit is ours, not the caller's, so a text must not simply be cut there.
    narrowing: Tensor  #: Drop beams that are far behind, at the risk of another result.
    length_penalty: float
    early_stopping: bool | str
    keep_all: bool = False  #: Collect every hypothesis that ends, for reranking.
    streams: Sequence[torch.Generator] = ()  #: Without these, samples draw the numbers that stock would.
    restated: Sequence[str] = ()  #: The sources, if the texts restate them.
    least_belief: float = -torch.inf  #: An ending that the model believes in less than this counts as unfinished.

    @property
    def candidates(self) -> int:
        return candidates_per_input(self.width, len(self.eos_ids))
