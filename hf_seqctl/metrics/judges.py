"""Measures by two larger models. No check and no training data may use either, or they would measure nothing."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from .outputs import Outputs, mean_of

ENDING_JUDGE = "google/flan-t5-large"
SUPPORT_JUDGE = "facebook/bart-large-mnli"
#: A text counts as unfinished below this log-probability, and as unsupported below this probability.
LEAST_ENDING = -2.5
LEAST_SUPPORT = 0.5
_MARKS = ".!?"
_MOST_SOURCE_TOKENS = 256
_BATCH_ROWS = 16


def _placement() -> dict[str, Any]:
    import torch

    is_quick = torch.cuda.is_available() or torch.cpu.get_capabilities().get("avx512_bf16")
    return {
        "device": "cuda" if torch.cuda.is_available() else "cpu",
        "dtype": torch.bfloat16 if is_quick else torch.float32,
    }


@cache
def _ending_judge() -> Any:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from ..runtime.prompting import Prompter

    model = AutoModelForSeq2SeqLM.from_pretrained(ENDING_JUDGE, use_safetensors=True).to(**_placement())
    return Prompter(model, AutoTokenizer.from_pretrained(ENDING_JUDGE), "Write a short summary: ")


@cache
def _support_judge() -> Any:
    from ..backends.inference import Inference

    return Inference(SUPPORT_JUDGE, **_placement())


def ending_scores(sources: Sequence[str], texts: Sequence[str]) -> list[float]:
    """The judge's log-probability of the end or a sentence mark after each text, less any such mark of its own."""
    import torch

    from ..runtime.batching import length_batches
    from ..runtime.teacher_forcing import to_device

    judge = _ending_judge()
    prompts = [judge.shortened_ids(source or " ", _MOST_SOURCE_TOKENS) for source in sources]
    targets = judge.target_ids([text.strip().rstrip(_MARKS) for text in texts])
    ends = [judge.eos_id, *judge.tokenizer.convert_tokens_to_ids(list(_MARKS))]
    scores = torch.zeros(len(texts))
    for rows in length_batches(list(map(len, prompts)), _BATCH_ROWS, _BATCH_ROWS * _MOST_SOURCE_TOKENS):
        batch = to_device(
            judge.pair_batch([prompts[row] for row in rows], [targets[row] for row in rows]), judge.backbone.device
        )
        del batch["labels"]
        with torch.inference_mode():
            logits = judge.backbone(**batch).logits[range(len(rows)), [len(targets[row]) - 1 for row in rows]]
        scores[rows] = logits.float().log_softmax(dim=1)[:, ends].logsumexp(dim=1).cpu()
    return scores.tolist()


def support_scores(sources: Sequence[str], texts: Sequence[str]) -> list[float]:
    """The judge's probability that each source entails its text."""
    return [entailment for entailment, _ in _support_judge()(sources, texts)]


def _unfinished(outputs: Outputs) -> list[bool]:
    scores = ending_scores(outputs.sources or [""] * len(outputs.texts), outputs.texts)
    return [score < LEAST_ENDING or not text.strip() for score, text in zip(scores, outputs.texts, strict=True)]


def _unsupported(outputs: Outputs) -> list[bool]:
    return [score < LEAST_SUPPORT for score in support_scores(outputs.sources or (), outputs.texts)]


unfinished_rate = mean_of(_unfinished, scale=100)
unsupported_rate = mean_of(_unsupported, ("sources",), scale=100)
