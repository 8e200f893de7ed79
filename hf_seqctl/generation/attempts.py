"""From searches to reviewed texts: check the candidates, and search again for the inputs where none passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..checks.gate import Contender, leaders
from ..checks.protocol import Check, Fault, Output
from ..constraints.length import WithinBudget
from ..constraints.protocol import Constraint, Constraints
from ..constraints.terms import RequiredTerms
from ..constraints.text import TextRules
from ..content.language import looks_english
from ..content.negation import has_negation
from ..content.words import share_found
from ..length.planning import NO_LENGTH
from ..search.choosing import Chooser
from ..search.record import Hypothesis, Record
from ..search.settings import SearchSettings
from ..search.start import Start
from ..search.whole import search, without_budget
from .arguments import Request
from .rules import InputRules, SourceText, unfit_reason

#: How many candidates a search gives beyond those that were asked for.
SPARES = 3
#: A model with learned length is asked again for these shares of its first plan.
_SHORTER_PLANS = (0.88, 0.72)
#: A stock model's text restates its source if this share of its words comes from there.
_COPIED_SHARE = 0.7
_NO_ENDING = Fault("No ending was found that the constraints and processors allow, so the text is cut.", 1000)


@dataclass(frozen=True)
class Reviewed:
    hypothesis: Hypothesis
    text: str  #: In its true spelling.
    shortened: bool
    reasons: list[str]


def constraints_of(rules: Sequence[InputRules], request: Request) -> Constraints:
    members: list[Constraint] = [
        WithinBudget(),
        *(one for one in request.own.constraints if isinstance(one, Constraint)),
    ]
    if any(one.rules for one in rules):
        members.append(TextRules([one.rules for one in rules], rules[0].spelling))
    return Constraints(members)


@dataclass(kw_only=True)
class Attempts:
    """Sequences and tensors have an entry for each input of the search.

    Attributes:
        restart: (inputs, their planned lengths) -> a start for those inputs.
        planned: The lengths that a model with learned length is told.
        restates: Whether the texts restate their sources; None if each text must show that.
        always_choose: Whether the checks may also replace a text that the budget did not change.
    """

    request: Request
    settings: SearchSettings
    sources: Sequence[SourceText]
    rules: Sequence[InputRules]
    checks: Sequence[Check]
    start: Start
    restart: Callable[[list[int], Tensor], Start]
    planned: Tensor | None
    restates: bool | None
    style: str | None
    always_choose: bool

    def reviewed(
        self, chooser: Chooser, lists: list[list[Hypothesis]], count: int, fixed: bool
    ) -> list[list[Reviewed]]:
        """For each input, `count` results and then its alternatives. With `fixed`, the checks only report."""
        self._hypotheses = [list(group) for group in lists]
        self._told = [False] * len(lists) if self.planned is None else (self.planned != NO_LENGTH).tolist()
        self._firsts = self._first_outputs(chooser)
        self._pools = [[self._contender(owner, one) for one in group] for owner, group in enumerate(lists)]
        free = [owner for owner in range(len(lists)) if not fixed and self._may_choose(owner)]
        for owner in set(range(len(lists))) - set(free):
            for contender in self._pools[owner][:count]:
                contender.pinned = True
        for attempt in range(len(_SHORTER_PLANS) + 1):
            best = leaders([self._pools[owner] for owner in free], self.checks, count)
            failed = {owner: self._pools[owner][places[0]] for owner, places in zip(free, best, strict=True)}
            free = self._try_again({owner: one for owner, one in failed.items() if one.weight}, attempt)
        best = leaders(self._pools, self.checks, count + self.request.own.alternatives)
        return [[self._result(owner, place) for place in places] for owner, places in enumerate(best)]

    def _may_choose(self, owner: int) -> bool:
        is_bound = self._hypotheses[owner][0].shortened or self._told[owner] or self.settings.budget.lower[owner].any()
        return bool(self.checks and (is_bound or self.always_choose))

    def _first_outputs(self, chooser: Chooser) -> list[Output]:
        """What the checks are told about each input, whichever of its texts they read."""
        decode, outputs, unwitnessed = chooser.spelling.decode, [], []
        walls = chooser.record.wall_nodes.tolist()
        for owner, (source, group) in enumerate(zip(self.sources, self._hypotheses, strict=True)):
            output = Output(source.text, "", bool(self.restates), self.style, row=owner)
            if self.checks and self.restates is None:
                text = source.stand_ins.restored(decode(group[0].ids))
                output = replace(output, restates=share_found(text, source.text) >= _COPIED_SHARE)
                if group[0].shortened and self.settings.fit:
                    output = replace(output, witness=decode(chooser.record.tree.path(walls[owner])))
                    # Where a negation may come late in its clause, the text up to the limit does not show it.
                    if not output.restates and (has_negation(source.text) or not looks_english(text)):
                        unwitnessed.append(owner)
            outputs.append(output)
        if unwitnessed:
            room = self.request.window_room.repeat_interleave(len(outputs) // len(self.request.window_room))
            for owner, ids in zip(unwitnessed, without_budget(self.start, chooser, unwitnessed, room), strict=True):
                outputs[owner] = replace(outputs[owner], witness=decode(ids))
        return outputs

    def _contender(self, owner: int, hypothesis: Hypothesis) -> Contender:
        settings = self.settings
        text = self.sources[owner].stand_ins.restored(settings.meter.spelling.decode(hypothesis.ids))
        ended_freely = not (hypothesis.shortened or self._told[owner]) and hypothesis.belief > -torch.inf
        belief = None if ended_freely else hypothesis.belief
        room = self.request.own.budget.spare_characters(owner * len(self.request.own.budget) // len(self.sources), text)
        output = replace(self._firsts[owner], text=text, belief=belief, room=room, ids=hypothesis.ids)
        return Contender(output, faults=[_NO_ENDING] * hypothesis.forbidden)

    def _try_again(self, failed: dict[int, Contender], attempt: int) -> list[int]:
        """Add the candidates of another search to the pools where that may help, and return their inputs."""
        is_last, settings, rules = attempt == len(_SHORTER_PLANS), self.settings, list(self.rules)
        plans, owners = None if self.planned is None else self.planned.clone(), []
        for owner, best in failed.items():
            for remedy in filter(None, (fault.remedy for fault in best.faults if not is_last)):
                rules[owner] = rules[owner].adding(remedy) or rules[owner]
            is_remedied = rules[owner] is not self.rules[owner]
            if is_last:  # A lower bound is given up before filler is accepted.
                again = bool(self.restates and settings.budget.lower[owner].any())
            elif plans is not None and self._told[owner]:
                # With the lost terms required, the first plan gets another chance.
                owes = is_remedied and any(isinstance(fault.remedy, RequiredTerms) for fault in best.faults)
                again, plans[owner] = True, max(int(plans[owner] * (1.0, *_SHORTER_PLANS)[attempt + 1 - owes]), 1)
            else:
                again = is_remedied and not attempt
            owners += [owner] * again
        if not owners:
            return list(failed)
        settings = replace(
            settings, constraints=constraints_of(rules, self.request), narrowing=torch.zeros_like(settings.narrowing)
        )
        if is_last:
            settings = replace(settings, budget=settings.budget.without_lower_bounds())
        start = self.start if plans is None else self.restart(owners, plans)
        chooser = Chooser(Record(len(rules), settings.eos_ids.device), settings)
        for owner, group in zip(owners, search(start, chooser, owners, SPARES, insist=False), strict=True):
            known = {contender.output.text for contender in self._pools[owner]}
            for hypothesis in (replace(one, shortened=True) for one in group):
                if (contender := self._contender(owner, hypothesis)).output.text not in known:
                    self._pools[owner].append(contender)
                    self._hypotheses[owner].append(hypothesis)
        return list(failed)

    def _result(self, owner: int, place: int) -> Reviewed:
        hypothesis, contender, unfit = (
            self._hypotheses[owner][place],
            self._pools[owner][place],
            self.rules[owner].unfit_terms,
        )
        shortened = hypothesis.shortened or self._told[owner]
        return Reviewed(
            hypothesis, contender.output.text, shortened, [unfit_reason(unfit)] * bool(unfit) + contender.reasons
        )
