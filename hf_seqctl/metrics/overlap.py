"""Agreement with references: ROUGE, BLEU and METEOR, from 0 to 100."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..content.words import is_unspaced, words
from ..extras import require
from .outputs import Array, Metric, Outputs, mean_of
from .stemming import stems

_REFERENCES = ("references",)


def _rows(outputs: Outputs) -> Iterator[tuple[str, Sequence[str]]]:
    return zip(outputs.texts, outputs.references or (), strict=True)


def _rouge_scorer(kind: str) -> Any:
    require("metrics")
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=stems))


def rouge_f1(kind: str) -> Metric:
    """Stemmed F1 against each row's best reference. `kind` is rouge1, rouge2, rougeL or rougeLsum."""

    def values(outputs: Outputs) -> list[float]:
        scorer = _rouge_scorer(kind)
        return [scorer.score_multi(references, text)[kind].fmeasure for text, references in _rows(outputs)]

    return mean_of(values, _REFERENCES, scale=100)


def duc_recall(kind: str, byte_cut: int = 75) -> Metric:
    """Recall as `ROUGE-1.5.5.pl -m -b 75` has it: text and references are cut, and a row's references are pooled."""

    def cut(text: str) -> str:
        return text.encode()[:byte_cut].decode(errors="ignore")

    def values(outputs: Outputs) -> list[float]:
        scorer, recalls = _rouge_scorer(kind), []
        for text, references in _rows(outputs):
            sizes = [max(len(words(cut(reference))) - (kind == "rouge2"), 0) for reference in references]
            scores = [scorer.score(cut(reference), cut(text))[kind].recall for reference in references]
            recalls.append(float(np.dot(sizes, scores)) / max(sum(sizes), 1))
        return recalls

    return mean_of(values, _REFERENCES, scale=100)


def _bleu_statistics(outputs: Outputs) -> Array:
    require("metrics")
    from sacrebleu.metrics import BLEU

    unspaced = is_unspaced([references[0] for _, references in _rows(outputs)])
    bleu = BLEU(tokenize="char" if unspaced else "13a", effective_order=True)
    scores = [bleu.sentence_score(text, references) for text, references in _rows(outputs)]
    return np.array([[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores], dtype=float)


def _bleu(sums: Array) -> float:
    from sacrebleu.metrics import BLEU

    length, reference_length, *counts = map(round, sums.tolist())
    return BLEU.compute_bleu(counts[:4], counts[4:], length, reference_length, smooth_method="exp").score


#: sacreBLEU's corpus BLEU with its defaults; by characters when the references are in a script without spaces.
bleu = Metric(_bleu_statistics, _bleu, _REFERENCES)


def _meteor(outputs: Outputs) -> list[float]:
    require("metrics")
    from nltk.translate.meteor_score import meteor_score

    try:
        return [meteor_score(map(words, references), words(text)) for text, references in _rows(outputs)]
    except LookupError as error:
        raise LookupError("METEOR needs WordNet. Install it with: python -m nltk.downloader wordnet") from error


meteor = mean_of(_meteor, _REFERENCES, scale=100)
