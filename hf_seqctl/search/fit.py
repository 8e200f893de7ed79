"""How `fit` values stopping after a prefix, in nats.

    value = regret + END_WEIGHT * log p(end | prefix) - the cost of unused room + TOKEN_BONUS * tokens - flaws

Regret is the prefix's log-probability less that of taking the best token at every step. Unlike the log-probability
itself it does not fall with length, so one set of weights serves a headline and an essay. Flaws are read from the text
after the search (`ending_cost`). The weights were chosen on validation rows of news headlines.
"""

import torch
from torch import Tensor

from ..length.endings import ending_tokens
from ..length.rule import Room
from ..runtime.grouping import rank_in_group
from .hypotheses import CHOSEN_END, Record
from .rows import Rows
from .settings import SearchSettings

END_WEIGHT = 1.5
#: The cost of the unused share of the budget, and of its square.
ROOM_WEIGHTS = (4.0, 16.0)
#: Makes a long text give up few tokens for a better ending, even when they are a small share of its budget.
TOKEN_BONUS = 0.05
#: A missed lower bound outweighs everything else.
SHORT_COST = 1000.0
#: For an ending that one of the caller's processors forbids.
VETO_COST = 30.0
#: A narrow search is not continued for a gain below this. A wide one was asked to be thorough.
_LEAST_GAIN = 1.5
_WIDEST_HASTY_BEAM = 8
#: A sentence mark less likely than this is not worth a forward pass.
_LEAST_CLOSER_LOG_PROB = -10.0
#: The end log-probability is floored here, so that a model with no EOS still has endings.
_LEAST_END_LOG_PROB = -40.0


def length_values(room: Room) -> Tensor:
    """[rows]: the part of an ending's value that depends on its length."""
    shortfall, unused = room.shortfall, 1 - room.fill
    missed = SHORT_COST * ((shortfall > 0) + shortfall)
    return TOKEN_BONUS * room.ids.shape[1] - unused * (ROOM_WEIGHTS[0] + ROOM_WEIGHTS[1] * unused) - missed


class EndingFinder:
    """Values the rows of each step as endings, and says which beams could still do better.

    Attributes:
        best: [inputs, results]; the best values so far.
    """

    def __init__(self, settings: SearchSettings, record: Record, rows: Rows) -> None:
        self.settings, self.record = settings, record
        self.best = rows.totals.new_full((rows.inputs, settings.results), -torch.inf)
        self._least_gain = _LEAST_GAIN if settings.width <= _WIDEST_HASTY_BEAM else 0.0
        self._baseline = rows.totals.new_zeros(rows.inputs)
        line_breaks, self._closers = settings.meter.tables(ending_tokens, rows.totals.device)
        self._end_ids = torch.cat([settings.eos_ids, line_breaks]).unique()

    def regret(self, totals: Tensor) -> Tensor:
        """For `totals` [inputs, k]."""
        return totals - self._baseline[:, None]

    def offer(self, rows: Rows, room: Room, log_probs: Tensor, vetoed: Tensor) -> None:
        """Record stopping after each row, by the model's own belief that the text or its paragraph ends there."""
        settings = self.settings
        self._end = log_probs[:, self._end_ids].logsumexp(dim=1).clamp(min=_LEAST_END_LOG_PROB)
        self._before_end = rows.totals - self._baseline[rows.owners] + length_values(room)
        # A probe's sentence mark is part of its ending, and weighs as much.
        closing = (END_WEIGHT - 1) * rows.last_scores * rows.probes
        values = self._before_end + closing + END_WEIGHT * self._end - VETO_COST * vetoed
        eligible, started = room.between_characters, room.ids.shape[1] > 0
        if started:  # After a token with no text, the text is that of an earlier ending.
            eligible = eligible & settings.meter.visible(values.device)[room.ids[:, -1]]
        values = values.masked_fill(~eligible, -torch.inf)
        eos, chosen = log_probs[:, settings.eos_ids[:1]].sum(dim=1), torch.full_like(rows.nodes, CHOSEN_END)
        self.record.endings.add(rows.owners, rows.nodes, chosen, values, rows.totals + eos, rows.log_probs + eos)
        if started:
            grid = values.new_full((rows.inputs, settings.width + 1), -torch.inf)
            grid[rows.owners, rows.slots] = values
            self.best = torch.cat([self.best, grid], dim=1).topk(settings.results).values

    def follow_best_token(self, rows: Rows, best_totals: Tensor) -> None:
        """Move the baseline of regret by what the step's best continuation gained, whether or not it fits."""
        gain = best_totals - rows.best_per_input(rows.totals.masked_fill(rows.probes, -torch.inf))
        self._baseline += gain.nan_to_num(0.0, 0.0, 0.0)

    def hopeless(self, totals: Tensor, tokens: int) -> Tensor:
        """Which of `totals` [inputs, k] would gain little even with a certain ending at the limit."""
        return self.regret(totals) + TOKEN_BONUS * tokens - self._least_gain < self.best[:, -1:]

    def probes(self, rows: Rows, room: Room, scores: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For each input, at most one row and sentence mark that may make a better ending than any so far.

        A model that writes prose seldom has a full stop among its best tokens just where the room runs out.
        `parents` and `tokens` are the next beams, which need no probe.
        """
        if not len(self._closers) or room.ids.shape[1] + 2 > self.settings.max_tokens:
            return parents[:0], tokens[:0]
        closer_scores, best = scores[:, self._closers].max(dim=1)
        closer, potential = self._closers[best], self._before_end + END_WEIGHT * closer_scores
        worth = (closer_scores > self._end.clamp(min=_LEAST_CLOSER_LOG_PROB)) & (room.fill > 0.5)
        worth &= ~rows.probes & room.between_characters & (potential > self.best[rows.owners, -1])
        if not worth.any():
            return parents[:0], tokens[:0]
        worth[parents[tokens == closer[parents]]] = False
        worth &= (room.valid(closer[:, None]) & room.fits(closer_scores[:, None], closer[:, None]))[:, 0]
        potential = potential.masked_fill(~worth, -torch.inf)
        probed = (worth & (potential == rows.best_per_input(potential)[rows.owners])).nonzero()[:, 0]
        probed = probed[rank_in_group(rows.owners[probed]) == 0]
        return probed, closer[probed]
