"""How `fit` values stopping after a prefix, in nats.

    value = regret + END_WEIGHT * log p(end | prefix) - the cost of unused room + TOKEN_BONUS * tokens - flaws

Regret is the prefix's log-probability less that of taking the best token at every step. Unlike the log-probability
itself it does not fall with length, so one set of weights serves a headline and an essay. The weights were chosen on
validation data; see docs/budgets.md.
"""

import torch
from torch import Tensor

from ..length.endings import ending_tokens
from ..length.rule import Room

END_WEIGHT = 1.5
#: The cost of the unused share of the budget, and of its square.
ROOM_WEIGHTS = (4.0, 16.0)
#: Makes a long text give up few tokens for a better ending, even when they are a small share of its budget.
TOKEN_BONUS = 0.05
#: A missed lower bound outweighs everything else.
SHORT_COST = 1000.0
#: For an ending that one of the caller's processors forbids.
VETO_COST = 30.0
#: A sentence mark less likely than this is not worth a forward pass.
LEAST_CLOSER_LOG_PROB = -10.0
#: The end log-probability is floored here, so that a model with no EOS still has endings.
_LEAST_END_LOG_PROB = -40.0


def end_log_probs(room: Room, log_probs: Tensor, eos_ids: Tensor) -> Tensor:
    """[rows]: the model's own belief that the text, or at least its paragraph, ends here."""
    line_breaks = room.meter.tables(ending_tokens, log_probs.device)[0]
    return log_probs[:, torch.cat([eos_ids, line_breaks]).unique()].logsumexp(dim=1).clamp(min=_LEAST_END_LOG_PROB)


def length_values(room: Room) -> Tensor:
    """[rows]: the part of an ending's value that depends on its length."""
    shortfall = room.shortfall
    missed = SHORT_COST * ((shortfall > 0) + shortfall)
    unused = 1 - room.fill
    return TOKEN_BONUS * room.ids.shape[1] - unused * (ROOM_WEIGHTS[0] + ROOM_WEIGHTS[1] * unused) - missed


def best_possible(regret: Tensor, tokens: int) -> Tensor:
    """The value of a perfect ending for a prefix that is close to the limit."""
    return regret + TOKEN_BONUS * tokens
