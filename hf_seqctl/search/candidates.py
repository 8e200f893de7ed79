"""The live rows of a search, and the best continuations of each row and of each input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..backends.shortlist import Shortlist
from ..runtime.batching import rank_in_group
from .record import ROOT
from .settings import SearchSettings

_BLOCK = 64
#: A row that needs other tokens looks at this many, and at all only if fewer than `_FEWEST` of them pass.
_FIRST_LOOK, _FEWEST = 32, 3


@dataclass(frozen=True)
class Rows:
    """The live rows, in the decoder's order and sorted by owner."""

    inputs: int  #: How many inputs the search began with.
    owners: Tensor
    nodes: Tensor
    totals: Tensor  #: The sum of processed scores.
    log_probs: Tensor  #: The sum of the model's own log-probabilities.
    last_log_probs: Tensor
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


def top_k(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`keys.topk(k)`. The best k lie in the k blocks with the largest maxima, which are much quicker to find."""
    rows, size = keys.shape
    if k == 1 or size < 8 * k * _BLOCK:
        return keys.topk(min(k, size))
    whole = size - size % _BLOCK
    blocks = keys[:, :whole].unflatten(1, (-1, _BLOCK)).amax(dim=2).topk(k).indices
    columns = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK, device=keys.device)).flatten(1)
    columns = torch.cat([columns, torch.arange(whole, size, device=keys.device).expand(rows, -1)], dim=1)
    values, places = keys.gather(1, columns).topk(k)
    return values, columns.gather(1, places)


#: (which rows, tokens, their keys) -> the keys, with minus infinity for the tokens that fail.
Sieve = Callable[[Tensor, Tensor, Tensor], Tensor]


class RowCandidates:
    """The `k` best tokens of each row by `keys`. Constraints are asked about those alone, unless a row needs others."""

    def __init__(self, keys: Tensor, k: int, shortlist: Shortlist | None = None) -> None:
        self.all_keys, self._k = keys, k
        self.keys, self.tokens = top_k(keys if shortlist is None else shortlist.compact(keys), k)
        if shortlist is not None:
            self.tokens = shortlist.ids[self.tokens]

    def refill(self, rows: Tensor, sieve: Sieve, thorough: Tensor) -> None:
        """Give `rows` their best tokens that pass `sieve`. Only a `thorough` row looks past its first few dozen."""
        width, k = self.keys.shape[1], min(self._k, self.all_keys.shape[1])
        vocabulary = self.all_keys.shape[1]
        for size in (min(max(_FIRST_LOOK, 2 * k), vocabulary), vocabulary):
            if not rows.any():
                return
            keys = self.all_keys[rows]
            if size < vocabulary:
                keys, tokens = keys.topk(size)
            else:
                tokens = torch.arange(vocabulary, device=keys.device).expand_as(keys)
            best, places = top_k(sieve(rows, tokens, keys), k)
            self.keys[rows] = pad(best, (0, width - k), value=-torch.inf)
            self.tokens[rows] = pad(tokens.gather(1, places), (0, width - k))
            has_more = (keys[:, -1] > -torch.inf) & (size < vocabulary)
            rows = rows.masked_scatter(rows, has_more) & thorough & (self.keys[:, min(k, _FEWEST) - 1] == -torch.inf)

    def add(self, tokens: Tensor, keys: Tensor) -> None:
        """More candidates for each row, less those that it has."""
        both, count = torch.cat([self.tokens.masked_fill(self.keys == -torch.inf, -1), tokens], dim=1), tokens.shape[1]
        again = (tokens[:, :, None] == both[:, None]).tril(both.shape[1] - count - 1).any(dim=2)
        self.keys = torch.cat([self.keys, keys.masked_fill(again, -torch.inf)], dim=1)
        self.tokens = torch.cat([self.tokens, tokens], dim=1)


@dataclass(frozen=True)
class Ranked:
    """Each input's best continuations, best first. All are [inputs, k]; an empty place has a total of -inf."""

    rows: Tensor
    columns: Tensor
    tokens: Tensor
    totals: Tensor


def rank(candidates: RowCandidates, rows: Rows, scores: Tensor, settings: SearchSettings) -> Ranked:
    """Merge the rows' candidates by input."""
    width, per_row = settings.width + 1, candidates.keys.shape[1]  # One more row for a probe.
    grid = rows.totals.new_full((rows.inputs, width, per_row), -torch.inf)
    grid[rows.owners, rows.slots] = candidates.keys + rows.totals[:, None]
    row_at = rows.owners.new_zeros(rows.inputs, width)
    row_at[rows.owners, rows.slots] = torch.arange(len(rows.owners), device=row_at.device)
    keys, places = grid.flatten(1).topk(min(settings.candidates, width * per_row))
    parents, columns = row_at.gather(1, places // per_row), places % per_row
    tokens = candidates.tokens[parents, columns]
    totals = (rows.totals[parents] + scores[parents, tokens]).masked_fill(keys == -torch.inf, -torch.inf)
    if not settings.sample or settings.width == 1:
        return Ranked(parents, columns, tokens, totals)
    totals, order = totals.sort(descending=True, stable=True)  # The keys chose the samples; their scores order them.
    return Ranked(parents.gather(1, order), columns.gather(1, order), tokens.gather(1, order), totals)
