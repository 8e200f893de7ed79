"""Scoring and reranking candidates, from our search or from anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..runtime.prompting import Prompter
from .methods import AntiLM, Bidi
from .scoring import pair_log_probs


@dataclass(frozen=True)
class Candidate:
    """A reply and its log-probabilities. A term that was not computed is None."""

    text: str
    ids: list[int]
    tokens: int  #: Not counting EOS.
    forward: float  #: log p(T|S)
    reverse: float | None = None  #: log p(S|T)
    anti_lm: float | None = None  #: log p(the first tokens of T)
    score: float | None = None  #: What the method ranks by.


Lists = list[list[Candidate]]


def _regrouped(flat: Sequence[Candidate], like: Lists) -> Lists:
    items = iter(flat)
    return [[next(items) for _ in group] for group in like]


def from_texts(model: Prompter, sources: Sequence[str], texts: Sequence[Sequence[str]]) -> Lists:
    """Candidates for each source's texts, with their forward scores."""
    lists = []
    for source, group in zip(model.source_ids(sources), texts, strict=True):
        targets = model.target_ids(group)
        scored = zip(group, targets, pair_log_probs(model, [source] * len(group), targets), strict=True)
        lists.append(
            [Candidate(text, ids, len(ids) - (model.eos_id is not None), score) for text, ids, score in scored]
        )
    return lists


def with_reverse(lists: Lists, sources: Sequence[str], reverse_model: Prompter) -> Lists:
    flat = [candidate for group in lists for candidate in group]
    messages = [ids for ids, group in zip(reverse_model.target_ids(sources), lists, strict=True) for _ in group]
    scores = pair_log_probs(reverse_model, reverse_model.source_ids([item.text.strip() for item in flat]), messages)
    return _regrouped([replace(item, reverse=score) for item, score in zip(flat, scores, strict=True)], lists)


def with_anti_lm(lists: Lists, lm: Prompter, first_tokens: int) -> Lists:
    flat = [candidate for group in lists for candidate in group]
    scores = pair_log_probs(lm, lm.source_ids([""]) * len(flat), [item.ids[:first_tokens] for item in flat])
    return _regrouped([replace(item, anti_lm=score) for item, score in zip(flat, scores, strict=True)], lists)


def features(candidate: Candidate, method: AntiLM | Bidi) -> tuple[float, float, float]:
    """The terms that are weighted by 1, `weight` and `length_bonus`."""
    term = candidate.reverse if isinstance(method, Bidi) else candidate.anti_lm
    assert term is not None, "the method's term has not been computed"
    return candidate.forward, term if isinstance(method, Bidi) else -term, candidate.tokens


def ranked(lists: Lists, method: AntiLM | Bidi) -> Lists:
    """Each list with `method`'s scores, best first."""

    def scored(candidate: Candidate) -> Candidate:
        forward, term, tokens = features(candidate, method)
        return replace(candidate, score=forward + method.weight * term + method.length_bonus * tokens)

    return [sorted(map(scored, group), key=lambda item: -(item.score or 0.0)) for group in lists]
