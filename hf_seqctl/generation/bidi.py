"""MMI-bidi's step after the search: reranking each input's N-best list."""

from collections.abc import Sequence

from torch import Tensor

from ..length.spelling import Spelling
from ..mmi import reranking
from ..mmi.methods import Bidi
from ..search.hypotheses import Hypothesis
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


def winners(lists: reranking.Lists, count: int) -> list[list[Hypothesis]]:
    """The best `count` of each list, repeated if it has fewer."""
    return [[Hypothesis(c.ids, c.score or 0.0, c.forward) for c in (group * count)[:count]] for group in lists]
