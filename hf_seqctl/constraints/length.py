"""The length budget as a constraint."""

import torch
from torch import Tensor

from ..length.spelling import Spelling
from .protocol import Constraint, Drafts

#: A text that is short of its lower bound may have this many blank tokens in a row.
_MOST_BLANKS = 2


def _blank_table(spelling: Spelling) -> tuple[Tensor]:
    return (torch.tensor([text.isspace() for text in spelling.later_texts()]),)


class WithinBudget(Constraint):
    def allows(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor:
        room = drafts.room
        valid = room.valid(tokens)
        if drafts.ids.shape[1] >= _MOST_BLANKS and room.shortfall.any():
            [blank] = drafts.meter.tables(_blank_table, tokens.device)
            padding = blank[drafts.ids[:, -_MOST_BLANKS:]].all(dim=1) & (room.shortfall > 0)
            valid &= ~(padding[:, None] & blank[tokens])
        return valid

    def fits(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor:
        return drafts.room.fits(scores, tokens)

    def may_end(self, drafts: Drafts) -> Tensor:
        return drafts.room.may_end

    def may_be_cut(self, drafts: Drafts) -> Tensor:
        """A lower bound can be missed."""
        return drafts.room.between_characters
