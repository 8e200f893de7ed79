"""The text constraints of each input: protected spans, terms to keep, and the caller's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..constraints.spans import WholeSpans
from ..constraints.terms import RequiredTerms
from ..constraints.text import RowRules, TextConstraint
from ..content.stand_ins import StandIns
from ..length.spelling import Spelling
from .arguments import Request
from .controlled import Controlled


@dataclass(frozen=True)
class SourceText:
    """An input as its author spelled it. The model reads it with `stand_ins`."""

    text: str
    stand_ins: StandIns = field(default_factory=StandIns)


class UnfitTermsError(ValueError):
    pass


@dataclass(frozen=True)
class InputRules:
    rules: RowRules
    spelling: Spelling
    token_limit: int
    unfit_terms: Sequence[str] = ()

    def adding(self, constraint: TextConstraint) -> "InputRules | None":
        """None if no text could then meet the rules."""
        stand_ins = self.rules.stand_ins
        if isinstance(constraint, RequiredTerms):  # One set of terms can share words and be written in any order.
            earlier = [one for one in self.rules.constraints if isinstance(one, RequiredTerms)]
            terms = [*(term for one in earlier for term in one.terms), *map(stand_ins.applied, constraint.terms)]
            constraints = [*(one for one in self.rules.constraints if one not in earlier), RequiredTerms(terms)]
        else:
            constraints = [*self.rules.constraints, constraint]
        rules = replace(self.rules, constraints=constraints)
        can_be_met = rules.has_room(self.spelling, "", self.token_limit) and rules.allows(rules.completion(""))
        return replace(self, rules=rules) if can_be_met else None


def input_rules(model: Controlled, request: Request, row: int, source: SourceText, spelling: Spelling) -> InputRules:
    own, restates = request.own, model.config.task is not None
    terms = list(map(source.stand_ins.applied, own.terms[row]))
    copies = restates or model.config.is_encoder_decoder
    constraints: list[TextConstraint | None] = []
    if own.constrains and own.strategy == "fit":
        constraints.append(WholeSpans.of(source.text, source.stand_ins, terms, copies, restates))
    constraints += [one.for_source(source.text) for one in own.constraints if isinstance(one, TextConstraint)]
    rules = RowRules([one for one in constraints if one is not None], partial(own.budget.holds, row), source.stand_ins)
    result, unfit = InputRules(rules, spelling, int(request.token_limits[row])), []
    for term in own.terms[row]:
        if longer := result.adding(RequiredTerms([term])):
            result = longer
        else:
            unfit.append(term)
    return replace(result, unfit_terms=unfit)


def unfit_reason(terms: Sequence[str]) -> str:
    return f"The limit has no room, or the tokenizer no spelling, for {', '.join(map(repr, terms))} in keep."
