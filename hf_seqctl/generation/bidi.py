"""MMI-bidi's step after the search: reranking each input's N-best list."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ..length.spelling import Spelling
from ..mmi import reranking
from ..mmi.methods import Bidi
from ..search.record import Hypothesis
from .controlled import Controlled


def _candidates(hypotheses: Sequence[Hypothesis], spelling: Spelling) -> list[reranking.Candidate]:
    """One for each distinct text, in order. An empty reply stays only if there is no other."""
    by_text: dict[str, reranking.Candidate] = {}
    for hypothesis in hypotheses:
        text, ids = spelling.decode(hypothesis.ids), hypothesis.ids
        tokens = len(ids) - len(spelling.skipped.intersection(ids[-1:]))
        by_text.setdefault(text, reranking.Candidate(text, ids, tokens, hypothesis.log_prob))
    return [candidate for text, candidate in by_text.items() if text.strip()] or list(by_text.values())


def rerank(
    model: Controlled, spelling: Spelling, source_ids: Tensor, lists: list[list[Hypothesis]], method: Bidi
) -> reranking.Lists:
    candidates = [_candidates(group, spelling)[: method.max_candidates] for group in lists]
    sources = model.prompter.source_texts(source_ids.tolist())
    reverse_model = model.helper(method.reverse_model, method.tokenizer)
    return reranking.ranked(reranking.with_reverse(candidates, sources, reverse_model), method)


def winners(reranked: reranking.Lists, lists: list[list[Hypothesis]], count: int) -> list[list[Hypothesis]]:
    """The best `count` of each list, with their new scores."""
    by_ids = [{tuple(hypothesis.ids): hypothesis for hypothesis in reversed(group)} for group in lists]
    return [
        [replace(known[tuple(candidate.ids)], score=candidate.score or 0.0) for candidate in group[:count]]
        for group, known in zip(reranked, by_ids, strict=True)
    ]
