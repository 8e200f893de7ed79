"""The `fit` policy: hold the constraints, and find the best place to stop.

Until the budget removes a candidate that stock `generate` would have kept, an input is searched as stock would search
it. Meanwhile every prefix is valued as a place to stop. From then on the input is *bound*, and it is searched only
while some beam could still beat its best ending. In nats:

    value = regret + END_WEIGHT * log p(end | prefix) - the cost of unused room + TOKEN_BONUS * tokens - flaws

Regret is the prefix's log-probability less that of taking the best token at every step. Unlike the log-probability
itself it does not fall with length, so one set of weights serves a headline and an essay. Flaws are read from the text
after the search (`ending_cost`). The weights were chosen on validation rows of news headlines.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..constraints.protocol import Drafts
from ..length.rule import Room
from ..runtime.batching import rank_in_group
from .beam import BeamSearch, Policy, Step
from .candidates import Ranked, RowCandidates, Rows, rank
from .record import CHOSEN_END, Record
from .settings import SearchSettings

END_WEIGHT = 1.5
#: The cost of the unused share of the budget, and of its square.
ROOM_WEIGHTS = (4.0, 16.0)
#: Makes a long text give up few tokens for a better ending, even when they are a small share of its budget.
TOKEN_BONUS = 0.05
#: For an ending below the least belief.
UNFINISHED_COST = 10.0
#: A missed lower bound outweighs any flaw.
SHORT_COST = 1000.0
#: An ending that a processor or a constraint forbids is kept only so that a row with no other has a text to report.
FORBIDDEN_COST = 1e5
#: A narrow search is not continued for a gain below this. A wide one was asked to be thorough.
_LEAST_GAIN = 1.5
_WIDEST_HASTY_BEAM = 8
#: A sentence mark less likely than this is not worth a forward pass.
_LEAST_CLOSER_LOG_PROB = -10.0


def length_values(room: Room) -> Tensor:
    """[rows]: the part of an ending's value that depends on its length."""
    shortfall, unused = room.shortfall, 1 - room.fill
    missed = SHORT_COST * ((shortfall > 0) + shortfall)
    return TOKEN_BONUS * room.ids.shape[1] - unused * (ROOM_WEIGHTS[0] + ROOM_WEIGHTS[1] * unused) - missed


class FitPolicy(Policy):
    """Adds endings to `record`. With `bound`, every input is bound from the start."""

    def __init__(self, settings: SearchSettings, record: Record, rows: Rows, bound: bool = False) -> None:
        self.settings, self.record, self.constraints, self._all_bound = settings, record, settings.constraints, bound
        self._best = rows.totals.new_full((rows.inputs, settings.results), -torch.inf)
        self._least_gain = _LEAST_GAIN if settings.width <= _WIDEST_HASTY_BEAM else 0.0
        self._baseline = rows.totals.new_zeros(rows.inputs).index_copy_(0, rows.owners, rows.totals)
        self._visible = settings.meter.visible(rows.totals.device)
        self._writes = self._visible.index_fill(0, settings.eos_ids, True)

    def may_end(self, drafts: Drafts) -> Tensor:
        return self.constraints.may_end(drafts)

    def ranked(self, search: BeamSearch, step: Step, candidates: RowCandidates) -> Ranked:
        rows = step.rows
        self._value_endings(search, step)
        self._offers = self.constraints.offers(step.drafts, step.scores)
        # A row that is offered a way on need not look through the whole vocabulary for one.
        self._thorough = ~rows.probes if self._offers is None else (self._offers < 0).all(dim=1)
        candidates.keys[rows.probes] = -torch.inf
        self._replace_forbidden(search, step, candidates)
        self._add_offers(step, candidates, ~rows.probes, self.constraints.allowed)
        ranked = rank(candidates, rows, step.scores, self.settings)
        # Regret is counted from the best continuation, whether or not it fits.
        gain = ranked.totals[:, 0] - rows.best_per_input(rows.totals.masked_fill(rows.probes, -torch.inf))
        self._baseline += gain.nan_to_num(0.0, 0.0, 0.0)
        changed = self._block_overruns(search, step, candidates, ranked)
        if (debt := self.constraints.debt(step.drafts, candidates.tokens)) is not None:
            candidates.keys = candidates.keys - debt
        return rank(candidates, rows, step.scores, self.settings) if changed or debt is not None else ranked

    def stopped(self, search: BeamSearch, step: Step, ranked: Ranked, stopped: Tensor) -> None:
        rows, parents = step.rows, ranked.rows
        values = (self._regret(ranked.totals) + length_values(step.drafts.room)[parents]).masked_fill(
            ~stopped, -torch.inf
        )
        log_probs = rows.log_probs[parents] + step.log_probs[parents, ranked.tokens]
        numbers = values, ranked.totals, log_probs, torch.zeros_like(values)
        self.record.endings.add(rows.owners[parents], rows.nodes[parents], ranked.tokens, *numbers)

    def dropped(self, search: BeamSearch, ranked: Ranked, done: Tensor, behind: Tensor) -> Tensor:
        # A hopeless beam would gain little even with a certain ending at the limit.
        hope = self._regret(ranked.totals) + TOKEN_BONUS * (search.written[:, None] + 1) - self._least_gain
        # Once anything was blocked, the search need not be stock's, and a beam behind the wanted results can go.
        free = self.settings.narrowing | ((self.record.best_blocked > -torch.inf) & (not self.settings.keep_all))
        return torch.where(
            self._bound(search)[:, None], hope < self._best[:, -1:], done[:, None] | (behind & free[:, None])
        )

    def probes(self, search: BeamSearch, step: Step, ranked: Ranked, going: Tensor) -> tuple[Tensor, Tensor] | None:
        """For each input, at most one row and sentence mark that may make a better ending than any so far.

        A model that writes prose seldom has a full stop among its best tokens just where the room runs out.
        """
        rows, drafts, closers = step.rows, step.drafts, step.belief.closers
        if self.settings.width == 1 or not len(closers):
            return None
        scores, best = step.scores[:, closers].max(dim=1)
        closer, potential = closers[best], self._before_end + END_WEIGHT * scores
        worth = (scores > step.ends.clamp(min=_LEAST_CLOSER_LOG_PROB)) & (drafts.room.fill > 0.5) & self._may_be_cut
        worth &= ~rows.probes & (drafts.tokens_left > 1) & (potential > self._best[rows.owners, -1])
        if not worth.any():
            return None
        parents = ranked.rows[going]
        worth[parents[ranked.tokens[going] == closer[parents]]] = False  # It is one of the next beams.
        worth &= (going.any(dim=1) | self._bound(search))[rows.owners]
        potential = potential.masked_fill(~worth, -torch.inf)[:, None]
        potential = self._passing(drafts, closer[:, None], potential)[:, 0]
        probed = ((potential > -torch.inf) & (potential == rows.best_per_input(potential)[rows.owners])).nonzero()[:, 0]
        probed = probed[rank_in_group(rows.owners[probed]) == 0]
        return probed, closer[probed]

    def _regret(self, totals: Tensor) -> Tensor:
        return totals - self._baseline[:, None]

    def _bound(self, search: BeamSearch) -> Tensor:
        """[inputs]: whether the budget has removed something better than the results found so far."""
        wanted = 0 if self.settings.keep_all else self.settings.results - 1
        return (self.record.best_blocked > search.best_finished[:, wanted]) | self._all_bound

    def _passing(self, drafts: Drafts, tokens: Tensor, keys: Tensor) -> Tensor:
        return self.constraints.allowed(drafts, tokens, self.constraints.fitting(drafts, tokens, keys))

    def _value_endings(self, search: BeamSearch, step: Step) -> None:
        """Record stopping after each row, by the model's own belief that the text or its paragraph ends there."""
        settings, rows, drafts = self.settings, step.rows, step.drafts
        self._may_be_cut = self.constraints.may_be_cut(drafts)
        self._before_end = rows.totals - self._baseline[rows.owners] + length_values(drafts.room)
        # A probe's sentence mark is part of its ending, and weighs as much.
        values = self._before_end + (END_WEIGHT - 1) * rows.last_log_probs * rows.probes + END_WEIGHT * step.ends
        values -= UNFINISHED_COST * (step.finished < settings.least_belief)
        values -= FORBIDDEN_COST * (step.vetoed + 2.0 * ~self._may_be_cut)
        eligible, started = drafts.room.between_characters, drafts.ids.shape[1] > 0
        if started:  # After a token with no text, the text is that of an earlier ending.
            eligible = eligible & self._visible[drafts.ids[:, -1]]
        if search.forced is not None:  # An earlier search has valued the prefixes that this one follows.
            eligible = eligible & (search.written > (search.forced >= 0).sum(dim=1))[rows.owners]
        values = values.masked_fill(~eligible, -torch.inf)
        eos = step.log_probs[:, settings.eos_ids[:1]].sum(dim=1)
        numbers = values, rows.totals + eos, rows.log_probs + eos, step.finished
        self.record.endings.add(rows.owners, rows.nodes, torch.full_like(rows.nodes, CHOSEN_END), *numbers)
        if started:
            grid = values.new_full((rows.inputs, settings.width + 1), -torch.inf)
            grid[rows.owners, rows.slots] = values
            self._best = torch.cat([self._best, grid], dim=1).topk(settings.results).values

    def _replace_forbidden(self, search: BeamSearch, step: Step, candidates: RowCandidates) -> None:
        """Replace the tokens that a constraint forbids and, once the search is not stock's, those that add no text."""
        rows = step.rows
        assert step.may_end is not None
        must_write = (self._bound(search) | self.settings.narrowing)[rows.owners] | ~step.may_end
        if candidates.keys.shape[1] > 1:  # A forced token, such as BART's first, stays.
            must_write &= candidates.keys[:, 1] > -torch.inf
        elif must_write.any():
            must_write &= (candidates.all_keys > -torch.inf).sum(dim=1) > 1
        self._must_write = must_write
        allowed = self.constraints.allowed(
            step.drafts, candidates.tokens, self._with_text(candidates.tokens, candidates.keys)
        )

        def sieve(some: Tensor, tokens: Tensor, keys: Tensor) -> Tensor:
            return self.constraints.allowed(step.drafts[some], tokens, self._with_text(tokens, keys, some))

        candidates.refill((allowed < candidates.keys).any(dim=1), sieve, self._thorough)

    def _with_text(self, tokens: Tensor, keys: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        return keys.masked_fill(self._must_write[rows, None] & ~self._writes[tokens], -torch.inf)

    def _add_offers(self, step: Step, candidates: RowCandidates, rows: Tensor, sieve: Callable[..., Tensor]) -> None:
        if self._offers is not None:
            tokens = self._offers.clamp(min=0)
            keys = candidates.all_keys.gather(1, tokens)
            keys = keys.masked_fill((self._offers < 0) | ~rows[:, None], -torch.inf)
            candidates.add(tokens, sieve(step.drafts, tokens, keys))

    def _block_overruns(self, search: BeamSearch, step: Step, candidates: RowCandidates, ranked: Ranked) -> bool:
        """Remove the candidates that do not fit, and note those that stock would have kept. False if all fit."""
        settings, rows, record = self.settings, step.rows, self.record
        keys = self.constraints.fitting(step.drafts, candidates.tokens, candidates.keys)
        at_limit = (settings.limit_is_a_wall & (search.tokens_left <= 1))[rows.owners]
        keys = keys.masked_fill(at_limit[:, None] & ~torch.isin(candidates.tokens, settings.eos_ids), -torch.inf)
        lost = keys < candidates.keys
        if settings.width == 1:  # A path also ends where processors or constraints leave no token at all.
            at_wall = (lost[ranked.rows, ranked.columns] | (ranked.totals == -torch.inf))[rows.owners, 0]
            record.wall_nodes[rows.owners[at_wall]] = rows.nodes[at_wall]
            record.best_blocked[rows.owners[at_wall]] = torch.inf
            candidates.keys = keys.masked_fill(at_wall[:, None], -torch.inf)
            return bool(lost.any())
        if not lost.any():
            return False
        wanted = (~torch.isin(ranked.tokens, settings.eos_ids)).cumsum(dim=1) <= settings.width
        blocked = lost[ranked.rows, ranked.columns] & wanted
        best, place = search.normalised(ranked.totals).masked_fill(~blocked, -torch.inf).max(dim=1)
        nodes = rows.nodes[ranked.rows.gather(1, place[:, None])[:, 0]]
        record.wall_nodes = torch.where(best > record.best_blocked, nodes, record.wall_nodes)
        record.best_blocked = torch.maximum(record.best_blocked, best)
        candidates.keys = keys
        # Unlikely tokens are brought in only where the text may not end yet.
        assert step.may_end is not None
        refill = (~step.may_end | (self._best[rows.owners, 0] < -FORBIDDEN_COST / 2)) & lost.any(dim=1) & ~at_limit

        def sieve(some: Tensor, tokens: Tensor, keys: Tensor) -> Tensor:
            return self._passing(step.drafts[some], tokens, self._with_text(tokens, keys, some))

        if refill.any():
            candidates.refill(refill, sieve, self._thorough)
            self._add_offers(step, candidates, refill, self._passing)
        return True
