"""The rows of a batch: forming batches of similar length, selecting rows, and grouping them by input."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import ModelOutput


def length_batches(lengths: Sequence[int], most_rows: int, most_tokens: int) -> Iterator[list[int]]:
    """Indices into `lengths`, shortest first. With padding, a batch has at most `most_tokens` unless it is one row."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) == most_rows or (len(batch) + 1) * lengths[index] > most_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def padded(rows: Sequence[Sequence[int]], value: int, side: str = "right") -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=value, padding_side=side)


def select_rows(value: Any, rows: Tensor | slice) -> Any:
    """Rows of a batch-first tensor, or of those in a model output. Anything else is the same for all rows."""
    if isinstance(value, ModelOutput):
        return type(value)(**{key: select_rows(item, rows) for key, item in value.items()})
    return value[rows].contiguous() if isinstance(value, Tensor) and value.dim() else value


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
