"""The best continuations of each row, and of each input."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..length.rule import Room
from ..runtime.shortlist import Shortlist
from .rows import Rows
from .settings import SearchSettings

_BLOCK = 64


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


class RowCandidates:
    """The `k` best tokens of each row by `keys`. Rules are checked on those alone; a row's whole vocabulary is masked
    only when it needs replacements."""

    def __init__(self, keys: Tensor, k: int, shortlist: Shortlist | None = None) -> None:
        self._all_keys, self._k = keys, k
        self.keys, self.tokens = top_k(keys if shortlist is None else shortlist.compact(keys), k)
        if shortlist is not None:
            self.tokens = shortlist.ids[self.tokens]

    def keep_valid(self, room: Room, must_write: Tensor, eos_ids: Tensor) -> None:
        """Replace tokens that break UTF-8 and, in the rows `must_write`, tokens that add no text."""
        self._writes = room.meter.visible(room.ids.device).index_fill(0, eos_ids, True)
        self._must_write = must_write
        if self.keys.shape[1] > 1:  # A forced token, such as BART's first, stays.
            self._must_write = must_write & (self.keys[:, 1] > -torch.inf)
        elif must_write.any():
            self._must_write = must_write & ((self._all_keys > -torch.inf).sum(dim=1) > 1)
        valid = room.valid(self.tokens) & (self._writes[self.tokens] | ~self._must_write[:, None])
        self._replace((~valid & (self.keys > -torch.inf)).any(dim=1), room, within_budget=False)

    def keep_fitting(self, room: Room, fits: Tensor, refill: Tensor) -> None:
        """Drop the tokens that do not fit, and find others for the rows `refill`."""
        self.keys = self.keys.masked_fill(~fits, -torch.inf)
        self._replace(refill & ~fits.all(dim=1), room, within_budget=True)

    def _replace(self, rows: Tensor, room: Room, within_budget: bool) -> None:
        if not rows.any():
            return
        room = room[rows]
        allowed = room.valid() & (self._writes | ~self._must_write[rows, None])
        keys = self._all_keys[rows].masked_fill_(~allowed, -torch.inf)
        if within_budget:
            keys.masked_fill_(~room.fits(keys), -torch.inf)
        self.keys[rows], self.tokens[rows] = top_k(keys, self._k)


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
