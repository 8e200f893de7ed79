"""What a constraint is asked, and about what."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..length.budget import Budget
from ..length.meter import Meter
from ..length.rule import Room


@dataclass(frozen=True)
class Drafts:
    """The live rows of a search. A constraint finds a row's state by its owner and its ids, never by its place."""

    meter: Meter
    budget: Budget  #: One row for each input of the search.
    owners: Tensor  #: [rows]; the input that each row belongs to.
    ids: Tensor  #: [rows, tokens]; what each has written.
    tokens_left: Tensor  #: [rows]

    @cached_property
    def room(self) -> Room:
        return Room.measure(self.meter, self.budget[self.owners], self.ids)

    @cached_property
    def rows(self) -> list[tuple[int, ...]]:
        """`ids`, for Python."""
        return list(map(tuple, self.ids.tolist()))

    def __getitem__(self, rows: Tensor) -> "Drafts":
        part = Drafts(self.meter, self.budget, self.owners[rows], self.ids[rows], self.tokens_left[rows])
        vars(part)["room"] = self.room[rows]
        return part


class Constraint:
    """Override the questions that matter to you. An answer of None means no objection.

    `tokens` and `scores` are [rows, k]. A token that scores minus infinity is already out, so it need not be judged.
    """

    def allows(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor | None:
        """[rows, k]: which tokens may follow. The next best takes the place of one that may not."""
        return None

    def fits(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor | None:
        """[rows, k]: which tokens there is room for. Where there is none, the search looks for an ending."""
        return None

    def may_end(self, drafts: Drafts) -> Tensor | None:
        """[rows]: whether the model may end the text here."""
        return None

    def may_be_cut(self, drafts: Drafts) -> Tensor | None:
        """[rows]: whether the search may, for lack of room."""
        return self.may_end(drafts)

    def offers(self, drafts: Drafts, scores: Tensor) -> Tensor | None:
        """[rows, any number]: tokens to try beside the model's favourites, or -1. `scores` is [rows, vocabulary]."""
        return None

    def debt(self, drafts: Drafts, tokens: Tensor) -> Tensor | None:
        """[rows, k]: what it may yet cost, in nats, to finish after each token. It decides only which beams go on."""
        return None


class Constraints:
    """Several constraints, asked as one. Each is spared the tokens that those before it refused."""

    def __init__(self, members: Sequence[Constraint]) -> None:
        self.members = list(members)

    def allowed(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor:
        """`scores`, with minus infinity for the tokens that may not follow."""
        for member in self.members:
            scores = _masked(scores, member.allows(drafts, tokens, scores))
        return scores

    def fitting(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor:
        """`scores`, with minus infinity for the tokens that there is no room for."""
        for member in self.members:
            scores = _masked(scores, member.fits(drafts, tokens, scores))
        return scores

    def may_end(self, drafts: Drafts) -> Tensor:
        return _all(drafts, [member.may_end(drafts) for member in self.members])

    def may_be_cut(self, drafts: Drafts) -> Tensor:
        return _all(drafts, [member.may_be_cut(drafts) for member in self.members])

    def offers(self, drafts: Drafts, scores: Tensor) -> Tensor | None:
        offers = [tokens for member in self.members if (tokens := member.offers(drafts, scores)) is not None]
        return torch.cat(offers, dim=1) if offers else None

    def debt(self, drafts: Drafts, tokens: Tensor) -> Tensor | None:
        debts = [debt for member in self.members if (debt := member.debt(drafts, tokens)) is not None]
        return torch.stack(debts).sum(dim=0) if debts else None


def _masked(scores: Tensor, kept: Tensor | None) -> Tensor:
    return scores if kept is None else torch.where(kept, scores, -torch.inf)


def _all(drafts: Drafts, answers: list[Tensor | None]) -> Tensor:
    given = [answer for answer in answers if answer is not None]
    if len(given) == 1:
        return given[0]
    return torch.stack([torch.ones_like(drafts.owners, dtype=torch.bool), *given]).all(dim=0)
