"""The record of a search: every prefix it reached, and the ways in which each could end."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

ROOT = -1
#: In place of a last token: the text stops where the search chose, and EOS is added if the model has one.
CHOSEN_END = -1


@dataclass(frozen=True)
class Hypothesis:
    ids: list[int]  #: The generated ids, with their EOS.
    score: float  #: As in stock beam search: the processed log-probability, normalised by length.
    log_prob: float  #: The model's own log-probability of `ids`.


class Entry(NamedTuple):
    """One way to end: the prefix `node`, then `token`. Entries of one kind are ranked by `value`."""

    owner: int
    node: int
    token: int
    value: float
    total: float
    log_prob: float


class PrefixTree:
    """Prefixes as back-pointers, so that recording a step costs the same however long the text is."""

    def __init__(self) -> None:
        self.size = 0
        self._pending: list[Tensor] = []
        self._links: list[list[int]] = []

    def add(self, parents: Tensor, tokens: Tensor) -> Tensor:
        self._pending.append(torch.stack([parents, tokens], dim=1))
        self.size += len(tokens)
        return torch.arange(self.size - len(tokens), self.size, device=tokens.device)

    def path(self, node: int) -> list[int]:
        if self._pending:
            self._links += torch.cat(self._pending).tolist()
            self._pending = []
        ids = []
        while node != ROOT:
            node, token = self._links[node]
            ids.append(token)
        return ids[::-1]


class Entries:
    """Entries, added as tensors during the search and read in Python after it."""

    def __init__(self) -> None:
        self._steps: list[tuple[Tensor, Tensor]] = []

    def add(self, owner: Tensor, node: Tensor, token: Tensor, value: Tensor, total: Tensor, log_prob: Tensor) -> None:
        """All arguments have one shape. A `value` of minus infinity is no entry."""
        whole, real = torch.stack([owner, node, token], dim=-1), torch.stack([value, total, log_prob], dim=-1)
        self._steps.append((whole.flatten(0, -2), real.flatten(0, -2)))

    def since(self, step: int) -> Iterator[Entry]:
        """The entries from the `step`-th call of `add` on, best first."""
        if self._steps[step:]:
            whole, real = (torch.cat(parts) for parts in zip(*self._steps[step:], strict=True))
            order = real[:, 0].argsort(descending=True, stable=True)[: int((real[:, 0] > -torch.inf).sum())]
            yield from (Entry(*a, *b) for a, b in zip(whole[order].tolist(), real[order].tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._steps)

    def by_owner(self, owners: int) -> list[list[Entry]]:
        groups: list[list[Entry]] = [[] for _ in range(owners)]
        for entry in self.since(0):
            groups[entry.owner].append(entry)
        return groups


class Record:
    """What the search of a batch found. A single path and the search that backs up from it share one record."""

    def __init__(self, inputs: int, device: torch.device) -> None:
        self.tree = PrefixTree()
        #: Texts that the model, a stopping criterion or the caller's token limit ended; valued by stock's score.
        self.finished = Entries()
        #: Prefixes that `fit` could stop after; valued as in `fit`.
        self.endings = Entries()
        #: [inputs]: the best stock score among candidates that the budget removed.
        self.best_blocked = torch.full((inputs,), -torch.inf, device=device)
        #: [inputs]: where a single path met the limit.
        self.wall_nodes = torch.full((inputs,), ROOT, device=device)
