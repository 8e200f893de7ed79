"""The search loop. Greedy decoding and sampling are its case of one beam.

Until the budget removes a candidate that stock `generate` would have kept, an input is searched exactly as stock would
search it. Meanwhile every prefix is valued as a place to stop. From then on the input is *bound*, and it is searched
only while some beam could still beat its best ending.
"""

import torch
from torch import Tensor

from ..length.rule import Room
from ..runtime.decoder import Decoder
from .candidates import Ranked, RowCandidates, rank
from .fit import EndingFinder, length_values
from .hypotheses import Record
from .rows import Rows
from .settings import SearchSettings

#: An N-best list is collected for at least this many tokens, as in Li et al. 2016.
_N_BEST_TOKENS = 20
#: A narrowing search drops a beam this many nats behind its input's leader (Freitag and Al-Onaizan 2017).
NARROW_MARGIN = 2.0


class Search:
    """Call `step` until it returns False; the results are in `record`.

    With `forced` [inputs, tokens], an input follows its row of it up to the first negative id, and is bound throughout.
    """

    def __init__(
        self, decoder: Decoder, rows: Rows, settings: SearchSettings, record: Record, forced: Tensor | None = None
    ) -> None:
        self.decoder, self.rows, self.settings, self.record, self.forced = decoder, rows, settings, record, forced
        self._best_finished = rows.totals.new_full((rows.inputs, settings.width), -torch.inf)
        self._endings = EndingFinder(settings, record, rows) if settings.fit else None

    @property
    def written(self) -> int:
        return self.decoder.ids.shape[1] - self.decoder.prompt_length

    @property
    def _bound(self) -> Tensor:
        """[inputs]: whether the budget has removed something better than the results found so far."""
        wanted = 0 if self.settings.keep_all else self.settings.results - 1
        return (self.record.best_blocked > self._best_finished[:, wanted]) | (self.forced is not None)

    def step(self) -> bool:
        settings, rows, decoder, endings = self.settings, self.rows, self.decoder, self._endings
        room = Room.measure(settings.meter, settings.budget[rows.owners], decoder.ids[:, decoder.prompt_length :])
        log_probs = decoder.log_probs()
        scores, vetoed = self._scores(log_probs, room)
        candidates = RowCandidates(self._keys(scores), settings.candidates, decoder.shortlist)
        if endings is not None:
            endings.offer(rows, room, log_probs, vetoed)
            candidates.keys[rows.probes] = -torch.inf
            must_write = self._bound[rows.owners] | ~room.may_end | settings.narrowing
            candidates.keep_valid(room, must_write & ~rows.probes, settings.eos_ids)
        ranked = rank(candidates, rows, scores, settings)
        if endings is not None:
            endings.follow_best_token(rows, ranked.totals[:, 0])
            if self._block_overruns(room, candidates, ranked, endings):
                ranked = rank(candidates, rows, scores, settings)
        going = self._survivors(ranked, self._finish(ranked, log_probs, room))
        parents, tokens = ranked.rows[going], ranked.tokens[going]
        probes = torch.zeros_like(parents, dtype=torch.bool)
        if endings is not None and settings.width > 1:
            probed, closers = endings.probes(rows, room, scores, parents, tokens)
            searching = (going.any(dim=1) | self._bound)[rows.owners[probed]]
            parents, tokens = torch.cat([parents, probed[searching]]), torch.cat([tokens, closers[searching]])
            order = rows.owners[parents].argsort(stable=True)
            parents, tokens, probes = parents[order], tokens[order], order >= len(probes)
        if not len(parents):
            return False
        last_scores = scores[parents, tokens]
        self.rows = Rows(
            inputs=rows.inputs,
            owners=rows.owners[parents],
            nodes=self.record.tree.add(rows.nodes[parents], tokens),
            totals=rows.totals[parents] + last_scores,
            log_probs=rows.log_probs[parents] + log_probs[parents, tokens],
            last_scores=last_scores,
            probes=probes,
        )
        del scores, log_probs, candidates  # The next logits are as large as these.
        decoder.advance(parents, tokens[:, None])
        return True

    def _normalised(self, totals: Tensor) -> Tensor:
        return totals / (self.written + 1) ** self.settings.length_penalty

    def _scores(self, log_probs: Tensor, room: Room) -> tuple[Tensor, Tensor]:
        settings, owners = self.settings, self.rows.owners
        # As in stock, processors see logits on a single path and log-probabilities in a beam.
        scores = self.decoder.logits if settings.width == 1 else log_probs
        early = ~room.may_end & settings.fit
        if settings.processors.processors or early.any():
            scores = scores.clone()
            scores[:, settings.eos_ids] = scores[:, settings.eos_ids].masked_fill(early[:, None], -torch.inf)
        scores, vetoed = settings.processors(self.decoder.ids, scores, owners, self.rows.slots)
        if self.forced is not None and self.written < self.forced.shape[1]:
            tokens = self.forced[owners, self.written, None]
            only = torch.full_like(scores, -torch.inf).scatter_(
                1, tokens.clamp(min=0), log_probs.gather(1, tokens.clamp(min=0))
            )
            scores = torch.where(tokens >= 0, only, scores)
        return scores, vetoed

    def _keys(self, scores: Tensor) -> Tensor:
        """Taking the best keys samples from `scores`, with the random numbers that stock would draw."""
        if not self.settings.sample:
            return scores
        width = self.settings.width
        noise = scores.new_empty(self.rows.inputs * width, scores.shape[1]).exponential_()
        return scores - noise[self.rows.owners * width + self.rows.slots.clamp(max=width - 1)].log_()

    def _block_overruns(self, room: Room, candidates: RowCandidates, ranked: Ranked, endings: EndingFinder) -> bool:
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
        refill = ~room.may_end | (endings.best[rows.owners, 0] == -torch.inf)
        candidates.keep_fitting(room, fits, refill & ~rows.probes & (settings.width > 1 and not at_limit))
        return True

    def _finish(self, ranked: Ranked, log_probs: Tensor, room: Room) -> Tensor:
        """Record the candidates that end a text. Returns [inputs, k]: which of them cannot go on."""
        settings, rows = self.settings, self.rows
        real = ranked.totals > -torch.inf
        owners = torch.arange(rows.inputs, device=real.device)[:, None].expand_as(real)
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
            if self._endings is not None and settings.criteria:
                values = self._endings.regret(ranked.totals) + length_values(room)[ranked.rows]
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
        behind = self._normalised(ranked.totals) <= self._best_finished[:, settings.results - 1, None]
        if settings.narrowing:
            going &= ranked.totals >= best[:, None] - NARROW_MARGIN
        if self._endings is None:
            return going & ~done[:, None] & ~(behind & settings.narrowing)
        hopeless = self._endings.hopeless(ranked.totals, self.written + 1)
        # Once anything was blocked, the search need not be stock's, and a beam behind the wanted results can go.
        if not settings.narrowing:
            behind &= (self.record.best_blocked[:, None] > -torch.inf) & (not settings.keep_all)
        return going & ~torch.where(self._bound[:, None], hopeless, done[:, None] | behind)
