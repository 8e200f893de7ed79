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
    belief: float = 0.0  #: Its log-probability that the text is finished.
    shortened: bool = False  #: Whether the budget made it another text than stock's.
    forbidden: bool = False  #: A constraint or a processor does not let it end here, and no text was found that may.


class Entry(NamedTuple):
    """One way to end: the prefix `node`, then `token`. Entries of one kind are ranked by `value`."""

    owner: int
    node: int
    token: int
    value: float
    total: float
    log_prob: float
    belief: float


class PrefixTree:
    """Prefixes as back-pointers, so that recording a step costs the same however long the text is."""

    def __init__(self) -> None:
        self.size = 0
        self._pending: list[Tensor] = []
        self._links: list[list[int]] = []
        self._sums: list[tuple[Tensor, Tensor]] = []

    def add(self, parents: Tensor, tokens: Tensor, totals: Tensor, log_probs: Tensor) -> Tensor:
        self._pending.append(torch.stack([parents, tokens], dim=1))
        self._sums.append((totals, log_probs))
        self.size += len(tokens)
        return torch.arange(self.size - len(tokens), self.size, device=tokens.device)

    def lineage(self, node: int) -> list[int]:
        """The node of each prefix up to `node`, from the empty one on."""
        if self._pending:
            self._links += torch.cat(self._pending).tolist()
            self._pending = []
        nodes = [node]
        while nodes[-1] != ROOT:
            nodes.append(self._links[nodes[-1]][0])
        return nodes[::-1]

    def path(self, node: int) -> list[int]:
        return [self._links[index][1] for index in self.lineage(node)[1:]]

    def sums(self, nodes: Tensor) -> list[Tensor]:
        """The totals and log-probabilities of `nodes`."""
        root = torch.zeros(1, device=nodes.device)  # Last, where the index ROOT points.
        return [torch.cat([*(step[column] for step in self._sums), root])[nodes] for column in range(2)]


class Entries:
    """Entries, added as tensors during the search and read in Python after it."""

    def __init__(self) -> None:
        self._steps: list[tuple[Tensor, Tensor]] = []

    def add(self, owner: Tensor, node: Tensor, token: Tensor, *numbers: Tensor) -> None:
        """The fields of `Entry`, in one shape. A `value` of minus infinity is no entry."""
        whole, real = torch.stack([owner, node, token], dim=-1), torch.stack(numbers, dim=-1)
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

    def __init__(self, inputs: int, device: torch.device, tree: PrefixTree | None = None) -> None:
        self.tree = tree or PrefixTree()
        #: Texts that the model, a stopping criterion or the caller's token limit ended; valued by stock's score.
        self.finished = Entries()
        #: Prefixes that `fit` could stop after; valued as in `fit`.
        self.endings = Entries()
        #: Prefixes after which a processor that holds the budget left nothing but EOS.
        self.forced_ends: set[int] = set()
        #: [inputs]: the best stock score among candidates that the budget removed.
        self.best_blocked = torch.full((inputs,), -torch.inf, device=device)
        #: [inputs]: the prefix that the best of those would have continued.
        self.wall_nodes = torch.full((inputs,), ROOT, device=device)
