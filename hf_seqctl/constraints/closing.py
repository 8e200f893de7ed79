"""Steering towards the end of a structure whose rules only the caller's processors know."""

import regex
import torch
from torch import Tensor

from ..length.spelling import Spelling
from .protocol import Constraint, Drafts

_CLOSES = regex.compile(r"[.!?]|\s?[.!?]?[\"'”’`)\]}>]+[,.;]?|</")
_OFFERED = 8
#: More than a model holds against an unlikely closing mark.
_PULL = 25.0


def _closing_ids(spelling: Spelling) -> tuple[Tensor]:
    ids = [index for index, text in enumerate(spelling.later_texts()) if _CLOSES.fullmatch(text)]
    return (torch.tensor(ids, dtype=torch.long),)


class PreferClosing(Constraint):
    """Puts closing quotes, brackets and sentence marks ahead of all else that the processors allow."""

    def offers(self, drafts: Drafts, scores: Tensor) -> Tensor:
        [ids] = drafts.meter.tables(_closing_ids, scores.device)
        return ids[scores[:, ids].topk(min(_OFFERED, len(ids))).indices]

    def debt(self, drafts: Drafts, tokens: Tensor) -> Tensor:
        [ids] = drafts.meter.tables(_closing_ids, tokens.device)
        return _PULL * ~torch.isin(tokens, ids)
