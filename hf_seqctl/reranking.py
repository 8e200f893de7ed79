"""MMI reranking of candidates that came from anywhere."""

from collections.abc import Sequence

from .mmi import reranking
from .mmi.anti_lm import check_same_vocabulary
from .mmi.methods import AntiLM, Bidi
from .models.modeling_seqctl import SeqCtlModel


def with_terms(
    model: SeqCtlModel, sources: Sequence[str], lists: reranking.Lists, method: AntiLM | Bidi
) -> reranking.Lists:
    """`lists` with the term that `method` needs."""
    if isinstance(method, Bidi):
        return reranking.with_reverse(lists, sources, model.helper(method.reverse_model, method.tokenizer))
    lm = model.prompter if method.lm is None else model.helper(method.lm)
    check_same_vocabulary(lm, model.prompter)
    return reranking.with_anti_lm(lists, lm, method.first_tokens)


def rerank(
    model: SeqCtlModel, source: str, candidates: Sequence[str], method: AntiLM | Bidi
) -> list[reranking.Candidate]:
    """`candidates` for `source`, best first by `method`, with their forward, anti-LM and (for Bidi) reverse scores."""
    if isinstance(candidates, str) or len(candidates) < 2:
        raise ValueError("Reranking needs a list of at least two candidates.")
    lists = with_terms(model, [source], reranking.from_texts(model.prompter, [source], [candidates]), method)
    if isinstance(method, Bidi):
        lists = with_terms(model, [source], lists, AntiLM())
    return reranking.ranked(lists, method)[0]
