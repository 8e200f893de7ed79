"""The mechanics of beam search, as stock `generate` has them. Greedy decoding and sampling are its case of one beam.

A `Policy` may remove candidates, keep beams going and add rows. The plain one does none of that.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..backends.protocol import Decoder
from ..constraints.protocol import Drafts
from .belief import Belief
from .candidates import Ranked, RowCandidates, Rows, rank
from .record import Record
from .settings import SearchSettings

#: An N-best list is collected for at least this many tokens, as in Li et al. 2016.
_N_BEST_TOKENS = 20
#: A narrowing search drops a beam this many nats behind its input's leader (Freitag and Al-Onaizan 2017).
NARROW_MARGIN = 2.0


@dataclass
class Step:
    """What is known about the live rows before their next token is chosen."""

    rows: Rows
    drafts: Drafts
    log_probs: Tensor  #: The model's own.
    scores: Tensor  #: After the processors.
    may_end: Tensor | None  #: By the constraints, if the policy asks them.
    vetoed: Tensor  #: Whether a processor forbids ending.
    belief: Belief

    @cached_property
    def ends(self) -> Tensor:
        return self.belief.ends(self.log_probs)

    @cached_property
    def finished(self) -> Tensor:
        return self.belief.finished(self.drafts.ids, self.rows.last_log_probs, self.log_probs, self.ends)


class Policy:
    def may_end(self, drafts: Drafts) -> Tensor | None:
        return None

    def ranked(self, search: "BeamSearch", step: Step, candidates: RowCandidates) -> Ranked:
        return rank(candidates, step.rows, step.scores, search.settings)

    def stopped(self, search: "BeamSearch", step: Step, ranked: Ranked, stopped: Tensor) -> None:
        """Hears which candidates a stopping criterion ended."""

    def dropped(self, search: "BeamSearch", ranked: Ranked, done: Tensor, behind: Tensor) -> Tensor:
        """Which candidates go no further. Stock would be `done` with an input; `behind` cannot reach its results."""
        return done[:, None] | (behind & search.settings.narrowing[:, None])

    def probes(self, search: "BeamSearch", step: Step, ranked: Ranked, going: Tensor) -> tuple[Tensor, Tensor] | None:
        """Rows and tokens to run for one step, beside the beams."""
        return None


class BeamSearch:
    """Call `step` until it returns False; the results are in `record`.

    With `forced` [inputs, tokens], an input follows its row of it up to the first negative id.

    Attributes:
        written: [inputs]; how many tokens each has.
        best_finished: [inputs, width]; the best scores of texts that have ended.
    """

    def __init__(
        self,
        decoder: Decoder,
        rows: Rows,
        settings: SearchSettings,
        record: Record,
        policy: Policy,
        forced: Tensor | None = None,
    ) -> None:
        self.decoder, self.rows, self.settings, self.record, self.policy = decoder, rows, settings, record, policy
        self.forced = forced
        self.written = rows.owners.new_full((rows.inputs,), decoder.ids.shape[1] - decoder.prompt_length)
        self.best_finished = rows.totals.new_full((rows.inputs, settings.width), -torch.inf)
        self._belief = Belief(settings.meter, settings.eos_ids)

    def step(self) -> bool:
        settings, rows, decoder = self.settings, self.rows, self.decoder
        self.tokens_left = settings.max_tokens - self.written
        self._divisor = (self.written[:, None] + 1.0) ** settings.length_penalty
        step = self._read()
        candidates = RowCandidates(self._keys(step.scores), settings.candidates, decoder.shortlist)
        ranked = self.policy.ranked(self, step, candidates)
        going = self._survivors(ranked, self._finish(step, ranked))
        parents, tokens = ranked.rows[going], ranked.tokens[going]
        probes = torch.zeros_like(parents, dtype=torch.bool)
        if extra := self.policy.probes(self, step, ranked, going):
            parents, tokens = torch.cat([parents, extra[0]]), torch.cat([tokens, extra[1]])
            order = rows.owners[parents].argsort(stable=True)
            parents, tokens, probes = parents[order], tokens[order], order >= len(probes)
        if not len(parents):
            return False
        last = step.log_probs[parents, tokens]
        sums = rows.totals[parents] + step.scores[parents, tokens], rows.log_probs[parents] + last
        nodes = self.record.tree.add(rows.nodes[parents], tokens, *sums)
        self.rows = Rows(rows.inputs, rows.owners[parents], nodes, *sums, last, probes)
        self.written = self.written + 1
        del step, candidates  # The next logits are as large as these.
        decoder.advance(parents, tokens[:, None])
        return True

    def normalised(self, totals: Tensor) -> Tensor:
        """Stock's scores for `totals` [inputs, k], were the texts to end with this step."""
        return totals / self._divisor

    def forced_tokens(self) -> Tensor | None:
        """[rows]: the token that each must write next, or -1."""
        if self.forced is None:
            return None
        return self.forced[self.rows.owners, self.written[self.rows.owners].clamp(max=self.forced.shape[1] - 1)]

    def _read(self) -> Step:
        settings, rows, decoder = self.settings, self.rows, self.decoder
        ids = decoder.ids[:, decoder.prompt_length :]
        drafts = Drafts(settings.meter, settings.budget, rows.owners, ids, self.tokens_left[rows.owners])
        log_probs, may_end = decoder.log_probs(), self.policy.may_end(drafts)
        # As in stock, processors see logits on a single path and log-probabilities in a beam.
        scores = decoder.logits if settings.width == 1 else log_probs
        scores, vetoed = settings.processors(decoder.ids, scores, rows.owners, rows.slots, may_end)
        if (tokens := self.forced_tokens()) is not None and (tokens >= 0).any():
            columns = tokens.clamp(min=0)[:, None]
            only = torch.full_like(scores, -torch.inf).scatter_(1, columns, log_probs.gather(1, columns))
            scores = torch.where(tokens[:, None] >= 0, only, scores)
        return Step(rows, drafts, log_probs, scores, may_end, vetoed, self._belief)

    def _keys(self, scores: Tensor) -> Tensor:
        """Taking the best keys samples from `scores`."""
        settings, rows = self.settings, self.rows
        if not settings.sample:
            return scores
        noise = scores.new_empty(rows.inputs, settings.width, scores.shape[1])
        if settings.streams:
            for owner in rows.owners.unique().tolist():
                noise[owner].exponential_(generator=settings.streams[owner])
        else:
            noise.exponential_()
        return scores - noise[rows.owners, rows.slots.clamp(max=settings.width - 1)].log_()

    def _finish(self, step: Step, ranked: Ranked) -> Tensor:
        """Record the candidates that end a text. Returns [inputs, k]: which of them cannot go on."""
        settings, rows = self.settings, self.rows
        real = ranked.totals > -torch.inf
        owners = torch.arange(rows.inputs, device=real.device)[:, None].expand_as(real)
        place = torch.arange(real.shape[1], device=real.device).expand_as(real)
        ended = is_eos = torch.isin(ranked.tokens, settings.eos_ids)
        stopped = torch.zeros_like(real)
        if settings.criteria and real.any():
            ids = torch.cat([self.decoder.ids[ranked.rows[real]], ranked.tokens[real][:, None]], dim=1)
            stopped[real] = settings.criteria(ids, owners[real], place[real])
            ended = ended | stopped
        cut = at_limit = self.tokens_left[:, None] <= 1
        if settings.keep_all:  # An N-best list takes a text that the limit cut only if it has no other.
            cut = at_limit & (self.best_finished[:, :1] == -torch.inf)
        counted = (ended | cut) & real & ((place < settings.width) | settings.keep_all)
        if counted.any():
            scores = self.normalised(ranked.totals).masked_fill(~counted, -torch.inf)
            self.best_finished = torch.cat([self.best_finished, scores], dim=1).topk(settings.width).values
            log_probs = rows.log_probs[ranked.rows] + step.log_probs[ranked.rows, ranked.tokens]
            belief = torch.where(is_eos, step.finished[ranked.rows], torch.where(stopped, 0.0, -torch.inf))
            nodes = rows.nodes[ranked.rows]
            self.record.finished.add(owners, nodes, ranked.tokens, scores, ranked.totals, log_probs, belief)
            if settings.budget.units and not settings.fit:
                only_eos = (step.scores > -torch.inf).sum(dim=1) <= len(settings.eos_ids)
                self.record.forced_ends.update(rows.nodes[only_eos].tolist())
            if settings.criteria:
                self.policy.stopped(self, step, ranked, stopped & counted)
        return ended | at_limit

    def _survivors(self, ranked: Ranked, ended: Tensor) -> Tensor:
        """[inputs, k]: the candidates that become the next beams."""
        settings = self.settings
        going = ~ended & (ranked.totals > -torch.inf)
        going &= going.cumsum(dim=1) <= settings.width
        if settings.width == 1:
            return going
        best = ranked.totals.masked_fill(~going, -torch.inf).amax(dim=1, keepdim=True)
        never_early = settings.early_stopping == "never" and settings.length_penalty > 0
        hope = best / settings.max_tokens[:, None] ** settings.length_penalty if never_early else self.normalised(best)
        worst = self.best_finished[:, -1]
        done = (worst > -torch.inf) & ((hope[:, 0] <= worst) | (settings.early_stopping is True))
        if settings.keep_all:
            done &= self.written + 1 >= _N_BEST_TOKENS
        behind = self.normalised(ranked.totals) <= self.best_finished[:, settings.results - 1, None]
        going &= (ranked.totals >= best - NARROW_MARGIN) | ~settings.narrowing[:, None]
        return going & ~self.policy.dropped(self, ranked, done, behind)
