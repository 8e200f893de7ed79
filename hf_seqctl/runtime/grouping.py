"""Rows that belong to the same input."""

from typing import NamedTuple

import torch
from torch import Tensor


def rank_in_group(groups: Tensor) -> Tensor:
    """For sorted `groups`, each element's position among its equals."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


def sources_to_keep(sources: Tensor, stored: int) -> tuple[Tensor, Tensor] | None:
    """Which of the `stored` inputs the rows `sources` still read, and each row's place among those.

    Copying them costs about a step's attention, so this is None until half are unused.
    """
    needed, places = sources.unique(return_inverse=True)
    return (needed, places) if 2 * len(needed) <= stored else None


class Grid(NamedTuple):
    """Rows laid out by input, so that one product serves all the rows of an input."""

    rows: Tensor  #: [inputs, width]; the row at each place. An empty place repeats row 0.
    places: Tensor  #: [rows]; each row's place in the flattened grid.

    @classmethod
    def of(cls, sources: Tensor, inputs: int) -> "Grid":
        """`sources` [rows] says which of the `inputs` each row belongs to."""
        ordered, order = sources.sort(stable=True)
        rank = rank_in_group(ordered)
        width = int(rank.max()) + 1
        places = ordered * width + rank
        rows = sources.new_zeros(inputs * width).index_copy_(0, places, order)
        return cls(rows.view(inputs, width), torch.empty_like(sources).index_copy_(0, order, places))
