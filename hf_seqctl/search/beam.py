"""The search loop. Greedy decoding and sampling are its case of one beam.

Until the budget removes a candidate that stock `generate` would have kept, an input is searched exactly as stock would
search it. Meanwhile every prefix is valued as a place to stop. From then on the input is *bound*, and it is searched
only while some beam could still beat its best ending.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..length.endings import ending_tokens
from ..length.rule import Room
from ..runtime.decoder import Decoder
from ..runtime.shared_attention import rank_in_group
from . import fit
from .candidates import Ranked, RowCandidates, rank
from .hypotheses import CHOSEN_END, ROOT, Record
from .settings import SearchSettings

#: An N-best list is collected for at least this many tokens, as in Li et al. 2016.
_N_BEST_TOKENS = 20


@dataclass(frozen=True)
class Rows:
    """The live rows, in the decoder's order and sorted by owner."""

    owners: Tensor
    nodes: Tensor
    totals: Tensor  #: The sum of processed scores.
    log_probs: Tensor  #: The sum of the model's own log-probabilities.
    probes: Tensor  #: A probe is a beam plus a sentence mark. It lives for one step, to be valued as an ending.

    @classmethod
    def at_start(cls, owners: Tensor) -> "Rows":
        zeros = torch.zeros(len(owners), device=owners.device)
        return cls(owners, torch.full_like(owners, ROOT), zeros, zeros, zeros.bool())


class Search:
    """Call `step` until it returns False; the results are in `record`.

    With `forced` [inputs, tokens], an input follows its row of it up to the first negative id, and is bound throughout.
    """

    def __init__(
        self, decoder: Decoder, rows: Rows, settings: SearchSettings, record: Record, forced: Tensor | None = None
    ) -> None:
        self.decoder, self.rows, self.settings, self.record, self.forced = decoder, rows, settings, record, forced
        self.inputs = len(settings.budget)
        lowest = rows.totals.new_full((self.inputs, 1), -torch.inf)
        self._best_finished = lowest.repeat(1, settings.width)
        self._best_endings = lowest.repeat(1, settings.results)
        self._baseline = rows.totals.new_zeros(self.inputs).index_copy_(0, rows.owners, rows.totals)
        self._all_owners = torch.arange(self.inputs, device=lowest.device)[:, None]

    @property
    def written(self) -> int:
        return self.decoder.ids.shape[1] - self.decoder.prompt_length

    @property
    def _bound(self) -> Tensor:
        """[inputs]: whether the budget has removed something better than the results found so far."""
        wanted = 0 if self.settings.keep_all else self.settings.results - 1
        return (self.record.best_blocked > self._best_finished[:, wanted]) | (self.forced is not None)

    def step(self) -> bool:
        settings, rows, decoder = self.settings, self.rows, self.decoder
        slots = rank_in_group(rows.owners)
        room = Room.measure(settings.meter, settings.budget[rows.owners], decoder.ids[:, decoder.prompt_length :])
        log_probs = decoder.logits.log_softmax(dim=1)
        scores, vetoed = self._scores(log_probs, room, slots)
        candidates = RowCandidates(self._keys(scores, slots), settings.candidates)
        candidates.keys[rows.probes] = -torch.inf
        shape = (self.inputs, settings.width + 1, settings.candidates)
        if settings.fit:
            values = self._offer_endings(room, log_probs, vetoed, slots)
            candidates.keep_valid(room, ~rows.probes & (self._bound[rows.owners] | ~room.may_end), settings.eos_ids)
        ranked = rank(candidates, rows.totals, scores, rows.owners, slots, shape)
        gain = ranked.totals[:, 0] - self._per_input(rows.totals.masked_fill(rows.probes, -torch.inf))
        self._baseline += gain.nan_to_num(0.0, 0.0, 0.0)
        if settings.fit and self._block_overruns(room, candidates, ranked):
            ranked = rank(candidates, rows.totals, scores, rows.owners, slots, shape)
        ended = self._finish(ranked, log_probs, room)
        going = self._survivors(ranked, ended)
        parents, tokens, totals = ranked.rows[going], ranked.tokens[going], ranked.totals[going]
        probes = torch.zeros_like(parents, dtype=torch.bool)
        if settings.fit and settings.width > 1:
            probed, closers = self._probes(room, scores, values, parents, tokens)
            parents, tokens = torch.cat([parents, probed]), torch.cat([tokens, closers])
            totals = torch.cat([totals, rows.totals[probed] + scores[probed, closers]])
            order = rows.owners[parents].argsort(stable=True)
            parents, tokens, totals, probes = parents[order], tokens[order], totals[order], order >= len(probes)
        if not len(parents):
            return False
        nodes = self.record.tree.add(rows.nodes[parents], tokens)
        self.rows = Rows(
            rows.owners[parents], nodes, totals, rows.log_probs[parents] + log_probs[parents, tokens], probes
        )
        del scores, log_probs, candidates  # The next logits are as large as these.
        decoder.advance(parents, tokens[:, None])
        return True

    def _per_input(self, values: Tensor) -> Tensor:
        """[inputs]: the largest of `values` [rows]."""
        return values.new_full((self.inputs,), -torch.inf).scatter_reduce_(0, self.rows.owners, values, "amax")

    def _normalised(self, totals: Tensor) -> Tensor:
        return totals / (self.written + 1) ** self.settings.length_penalty

    def _scores(self, log_probs: Tensor, room: Room, slots: Tensor) -> tuple[Tensor, Tensor]:
        settings, owners = self.settings, self.rows.owners
        # As in stock, processors see logits on a single path and log-probabilities in a beam.
        scores = self.decoder.logits if settings.width == 1 else log_probs
        early = ~room.may_end & settings.fit
        if settings.processors.processors or early.any():
            scores = scores.clone()
            scores[:, settings.eos_ids] = scores[:, settings.eos_ids].masked_fill(early[:, None], -torch.inf)
        scores, vetoed = settings.processors(self.decoder.ids, scores, owners, slots)
        if self.forced is not None and self.written < self.forced.shape[1]:
            tokens = self.forced[owners, self.written, None]
            only = torch.full_like(scores, -torch.inf).scatter_(
                1, tokens.clamp(min=0), log_probs.gather(1, tokens.clamp(min=0))
            )
            scores = torch.where(tokens >= 0, only, scores)
        return scores, vetoed

    def _keys(self, scores: Tensor, slots: Tensor) -> Tensor:
        """Taking the best keys samples from `scores`, with the random numbers that stock would draw."""
        if not self.settings.sample:
            return scores
        width = self.settings.width
        noise = scores.new_empty(self.inputs * width, scores.shape[1]).exponential_()
        return scores - noise[self.rows.owners * width + slots.clamp(max=width - 1)].log_()

    def _regret(self, totals: Tensor, owners: Tensor) -> Tensor:
        return totals - self._baseline[owners]

    def _offer_endings(self, room: Room, log_probs: Tensor, vetoed: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Record stopping after each row. Returns the rows' end log-probabilities, and their values without those."""
        rows, settings = self.rows, self.settings
        end = fit.end_log_probs(room, log_probs, settings.eos_ids)
        before_end = self._regret(rows.totals, rows.owners) + fit.length_values(room)
        values = before_end + fit.END_WEIGHT * end - fit.VETO_COST * vetoed
        eligible = room.between_characters
        if self.written:  # After a token with no text, the text is that of an earlier ending.
            eligible = eligible & settings.meter.visible(end.device)[room.ids[:, -1]]
        values = values.masked_fill(~eligible, -torch.inf)
        eos = log_probs[:, settings.eos_ids[:1]].sum(dim=1)
        chosen = torch.full_like(rows.nodes, CHOSEN_END)
        self.record.endings.add(rows.owners, rows.nodes, chosen, values, rows.totals + eos, rows.log_probs + eos)
        if self.written:
            grid = values.new_full((self.inputs, settings.width + 1), -torch.inf).index_put_(
                (rows.owners, slots), values
            )
            self._best_endings = torch.cat([self._best_endings, grid], dim=1).topk(settings.results).values
        return end, before_end

    def _block_overruns(self, room: Room, candidates: RowCandidates, ranked: Ranked) -> bool:
        """Remove the candidates that do not fit, and note those that stock would have kept. False if all fit."""
        settings, rows, record = self.settings, self.rows, self.record
        fits = room.fits(candidates.keys, candidates.tokens) | (candidates.keys == -torch.inf)
        at_limit = settings.limit_is_a_wall and self.written + 1 >= settings.max_tokens
        if at_limit:
            fits &= torch.isin(candidates.tokens, settings.eos_ids)
        if settings.width == 1:  # Also when processors or UTF-8 leave no token at all.
            at_wall = ~fits[:, 0] | (candidates.keys[:, 0] == -torch.inf)
            record.wall_nodes[rows.owners[at_wall]] = rows.nodes[at_wall]
            record.best_blocked[rows.owners[at_wall]] = torch.inf
        if fits.all():
            return False
        is_eos = torch.isin(ranked.tokens, settings.eos_ids)
        blocked = ~fits[ranked.rows, ranked.columns] & ((~is_eos).cumsum(dim=1) <= settings.width)
        best = self._normalised(ranked.totals).masked_fill(~blocked, -torch.inf).amax(dim=1)
        record.best_blocked = torch.maximum(record.best_blocked, best)
        # Unlikely tokens are brought in only where the text may not end yet.
        refill = ~room.may_end | (self._best_endings[rows.owners, 0] == -torch.inf)
        candidates.keep_fitting(room, fits, refill & ~rows.probes & (settings.width > 1 and not at_limit))
        return True

    def _finish(self, ranked: Ranked, log_probs: Tensor, room: Room) -> Tensor:
        """Record the candidates that end a text. Returns [inputs, k]: which of them cannot go on."""
        settings, rows = self.settings, self.rows
        owners, real = self._all_owners.expand_as(ranked.rows), ranked.totals > -torch.inf
        place = torch.arange(real.shape[1], device=real.device).expand_as(real)
        stopped = torch.zeros_like(real)
        if settings.criteria and real.any():
            ids = torch.cat([self.decoder.ids[ranked.rows[real]], ranked.tokens[real][:, None]], dim=1)
            stopped[real] = settings.criteria(ids, owners[real], place[real])
        ended = stopped | torch.isin(ranked.tokens, settings.eos_ids)
        counted = ended
        if self.written + 1 >= settings.max_tokens:
            # An N-best list takes a text that the limit cut only if it has no other.
            counted = ended | (self._best_finished[:, :1] == -torch.inf) | (not settings.keep_all)
            ended = torch.ones_like(ended)
        counted = counted & real & ((place < settings.width) | settings.keep_all)
        if counted.any():
            scores = self._normalised(ranked.totals).masked_fill(~counted, -torch.inf)
            self._best_finished = torch.cat([self._best_finished, scores], dim=1).topk(settings.width).values
            nodes, log_prob = (
                rows.nodes[ranked.rows],
                rows.log_probs[ranked.rows] + log_probs[ranked.rows, ranked.tokens],
            )
            if self.forced is None:
                self.record.finished.add(owners, nodes, ranked.tokens, scores, ranked.totals, log_prob)
            if settings.fit and settings.criteria:
                values = self._regret(ranked.totals, owners) + fit.length_values(room)[ranked.rows]
                values = values.masked_fill(~(stopped & counted), -torch.inf)
                self.record.endings.add(owners, nodes, ranked.tokens, values, ranked.totals, log_prob)
        return ended

    def _survivors(self, ranked: Ranked, ended: Tensor) -> Tensor:
        """[inputs, k]: the candidates that become the next beams."""
        settings = self.settings
        going = ~ended & (ranked.totals > -torch.inf)
        going &= going.cumsum(dim=1) <= settings.width
        if settings.width == 1:
            return going
        best = ranked.totals.masked_fill(~going, -torch.inf).amax(dim=1)
        never_early = settings.early_stopping == "never" and settings.length_penalty > 0
        hope = best / settings.max_tokens**settings.length_penalty if never_early else self._normalised(best)
        worst = self._best_finished[:, -1]
        done = (worst > -torch.inf) & ((hope <= worst) | (settings.early_stopping is True))
        done &= not (settings.keep_all and self.written + 1 < _N_BEST_TOKENS)
        potential = fit.best_possible(self._regret(ranked.totals, self._all_owners), self.written + 1)
        hopeless = potential < self._best_endings[:, -1:]
        return going & ~torch.where(self._bound[:, None], hopeless, done[:, None])

    def _probes(
        self, room: Room, scores: Tensor, values: tuple[Tensor, Tensor], parents: Tensor, tokens: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For each input, at most one row and sentence mark that may make a better ending than any so far.

        A model that writes prose seldom has a full stop among its best tokens just where the room runs out.
        """
        rows, (end, before_end) = self.rows, values
        closers = self.settings.meter.tables(ending_tokens, scores.device)[1]
        if not len(closers) or self.written + 2 > self.settings.max_tokens:
            return parents[:0], tokens[:0]
        closer_scores, best = scores[:, closers].max(dim=1)
        closer, potential = closers[best], before_end + closer_scores
        worth = (closer_scores > end.clamp(min=fit.LEAST_CLOSER_LOG_PROB)) & (room.fill > 0.5)
        worth &= ~rows.probes & room.between_characters & (potential > self._best_endings[rows.owners, -1])
        if not worth.any():
            return parents[:0], tokens[:0]
        worth[parents[tokens == closer[parents]]] = False
        worth &= torch.isin(rows.owners, rows.owners[parents]) | self._bound[rows.owners]
        worth &= room.fits(closer_scores[:, None], closer[:, None])[:, 0]
        potential = potential.masked_fill(~worth, -torch.inf)
        probed = (worth & (potential == self._per_input(potential)[rows.owners])).nonzero()[:, 0]
        probed = probed[rank_in_group(rows.owners[probed]) == 0]
        return probed, closer[probed]
