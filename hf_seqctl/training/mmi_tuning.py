"""Tuning an MMI method's weights on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from ..metrics import Outputs, metric_named
from ..mmi import reranking
from ..mmi.mert import Mert
from ..mmi.methods import AntiLM, Bidi
from ..models.modeling_seqctl import SeqCtlModel
from ..pipelines import pipeline
from ..reranking import with_terms


@dataclass(frozen=True)
class Tuned:
    method: AntiLM | Bidi
    before: float  #: The metric with both weights at zero.
    after: float


def n_best_lists(model: SeqCtlModel, sources: Sequence[str], method: AntiLM | Bidi, **options: Any) -> reranking.Lists:
    """Scored candidates for each source; none for a blank one. `options` go to the pipeline and include `num_beams`.

    AntiLM acts inside the search, so its list joins the beams of searches with and without it.
    """
    if options.get("num_beams", 1) < 2:
        raise ValueError("Tuning needs several candidates for each source; set num_beams to 2 or more.")
    write = pipeline(model)
    if isinstance(method, Bidi):
        return [result.get("candidates", []) for result in write(sources, mmi=method, **options)]
    options["num_return_sequences"] = options["num_beams"]
    searches = [write(sources, mmi=mmi, **options) for mmi in (replace(method, weight=0.0), method)]
    texts = [list(dict.fromkeys(result["generated_text"] for result in a + b)) for a, b in zip(*searches, strict=True)]
    return with_terms(model, sources, reranking.from_texts(model.prompter, sources, texts), method)


def tune_mmi(
    lists: reranking.Lists,
    references: Sequence[Sequence[str]],
    method: AntiLM | Bidi,
    metric: str = "bleu",
    sources: Sequence[str] | None = None,
) -> Tuned:
    """`method` with the `weight` and `length_bonus` that pick the best candidates from `lists`, by MERT."""
    measure = metric_named(metric)
    if not measure.of_rows:
        raise ValueError(f"{metric} is not a sum over rows, which MERT needs; tune for bleu or rouge1.")
    if len(lists) != len(references):
        raise ValueError(f"There are {len(lists)} N-best lists but {len(references)} references.")
    owners = [row for row, group in enumerate(lists) for _ in group]
    if not owners:
        raise ValueError("The tuning set is empty; give at least one row with a source and a target.")
    lists = [group for group in lists if group]
    outputs = Outputs(
        [candidate.text for group in lists for candidate in group],
        [references[row] for row in owners],
        None if sources is None else [sources[row] for row in owners],
    )
    statistics = np.split(measure.rows(outputs), list(accumulate(map(len, lists[:-1]))))
    features = [np.array([reranking.features(candidate, method) for candidate in group]) for group in lists]
    sign = -1 if measure.lower_is_better else 1
    mert, plain = Mert(features, statistics, lambda sums: sign * measure.combine(sums)), np.array([1.0, 0.0, 0.0])
    weights = mert.tune(plain)
    tuned = replace(method, weight=float(weights[1]), length_bonus=float(weights[2]))
    return Tuned(tuned, sign * mert.score(plain), sign * mert.score(weights))
