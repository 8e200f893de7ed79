"""The features that `speed.py` leaves out, each beside its plain counterpart, in alternating runs.

python benchmarks/overheads.py DATA
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import common
import numpy as np
import sacrebleu
import torch
import transformers
from rouge_score.rouge_scorer import RougeScorer
from timing import median_seconds

import hf_seqctl
from hf_seqctl.length.meter import meter_for
from hf_seqctl.metrics import Outputs, metric_named
from hf_seqctl.metrics.report import markdown_table
from hf_seqctl.mmi.reranking import Candidate, with_reverse
from hf_seqctl.models.rnn.vocabulary import train_tokenizer
from hf_seqctl.runtime.teacher_forcing import token_losses
from hf_seqctl.training.mmi_tuning import tune_mmi

STEPS = {"num_beams": 4, "min_new_tokens": 16, "max_new_tokens": 16}
Pairs = Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]


def training_step(model: hf_seqctl.SeqCtlModel, batch: dict[str, torch.Tensor], labels: torch.Tensor) -> None:
    token_losses(model(**batch).logits, labels).sum().backward()


def mmi(model: hf_seqctl.SeqCtlModel, sources: list[str], candidates: list[Candidate]) -> Pairs:
    prompter = model.prompter
    search = partial(model.generate, **prompter.source_batch(prompter.source_ids(sources[:16])), **STEPS)
    yield "4 beams: plain, antiLM", search, partial(search, mmi=hf_seqctl.AntiLM())
    pairs = [prompter.pair_batch(prompter.source_ids([c.text]), prompter.target_ids(sources[:1])) for c in candidates]
    one_by_one = torch.no_grad(lambda: [model.backbone(**pair).loss.item() for pair in pairs])
    batched = partial(with_reverse, [candidates], sources=sources[:1], reverse_model=prompter)
    yield f"{len(pairs)} reverse scores: one at a time, ours", one_by_one, batched


def learned_length(model: hf_seqctl.SeqCtlModel, twin: Any, sources: list[str], targets: list[str]) -> Pairs:
    config, prompter = hf_seqctl.LengthAdapterConfig(max_trained_length=1000), model.prompter
    adapter, ids = hf_seqctl.LengthAdapterModel(config, twin, model.tokenizer), prompter.source_ids(sources[:16])
    inputs = prompter.source_batch(ids) | STEPS | {"length_bytes": 1000}
    yield "4 beams: plain, LenEmb", partial(model.generate, **inputs), partial(adapter.generate, **inputs)
    batch = prompter.pair_batch(ids, prompter.target_ids(targets[:16]))
    labels, lengths = batch.pop("labels"), {"target_length": torch.full((16,), 60)}
    plain = partial(training_step, model, batch, labels)
    yield "training step: plain, LenEmb", plain, partial(training_step, adapter, batch | lengths, labels)


def recurrent(sources: list[str], targets: list[str]) -> Pairs:
    tokenizer, layout = train_tokenizer(sources, targets, "subword", 8000)
    backbone = hf_seqctl.RnnSeq2SeqForConditionalGeneration(hf_seqctl.RnnSeq2SeqConfig(**layout)).eval()
    model = hf_seqctl.control(backbone, tokenizer)
    for size in (32, 1):
        inputs = model.prompter.source_batch(model.prompter.source_ids(sources[:size])) | STEPS
        ours = partial(model.generate, **inputs, length_bytes=1000)
        yield f"recurrent model, batch {size}: stock generate, ours", partial(backbone.generate, **inputs), ours


def metrics(texts: list[str], targets: list[str]) -> Pairs:
    def ours(*names: str) -> list[float]:
        outputs = Outputs(texts, [[target] for target in targets])
        return [metric_named(name).score(outputs) for name in names]

    names = ["rouge1", "rouge2", "rougeL"]
    score = RougeScorer(names, use_stemmer=True).score
    yield f"ROUGE of {len(texts)}: rouge-score, ours", lambda: list(map(score, targets, texts)), partial(ours, *names)
    yield (
        f"BLEU of {len(texts)}: sacrebleu, ours",
        partial(sacrebleu.corpus_bleu, texts, [targets]),
        partial(ours, "bleu"),
    )


def table_seconds(name: str) -> float:
    """What the first budgeted call adds, for bytes, characters and words."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    start = time.perf_counter()
    meter = meter_for(tokenizer, len(tokenizer))
    units = list(map(hf_seqctl.length.units.unit_named, ("bytes", "chars", "words")))
    meter.tally(torch.ones(1, 1, dtype=torch.long), units)
    meter.tables(hf_seqctl.length.endings.ending_tokens, torch.device("cpu"))
    return time.perf_counter() - start


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--large-vocabulary", default="FacebookAI/xlm-roberta-base")
    parser.set_defaults(rows=1000)
    arguments = parser.parse_args()
    rows, model = common.read(arguments), common.load(arguments).model
    sources, targets = [row["source"] for row in rows], [row["target"] for row in rows]
    candidates = [Candidate(text, [], len(text.split()), 0.0) for text in list(dict.fromkeys(targets))[:200]]
    table = []
    for name, first, second in (
        *mmi(model, sources, candidates),
        *learned_length(model, common.load(arguments).model.backbone, sources, targets),
        *recurrent(sources, targets),
        *metrics([source[:60] for source in sources], targets),
    ):
        seconds = median_seconds({"first": first, "second": second}, arguments.repeats)
        table.append([name, *(f"{value:.3f}" for value in (*seconds.values(), seconds["second"] / seconds["first"]))])
    print(markdown_table(["first, second", "first (s)", "second (s)", "second / first"], table))

    rng = np.random.default_rng(0)
    lists = [
        [replace(candidates[i], forward=-rng.gamma(9), reverse=-rng.gamma(30)) for i in rng.choice(len(candidates), 20)]
        for _ in targets
    ]
    tuning = partial(tune_mmi, lists, [[target] for target in targets], hf_seqctl.Bidi(model))
    print(f"\nMERT on {len(lists)} lists of 20 with random scores: {median_seconds({'': tuning}, 1)['']:.1f} s")
    print(f"Cost tables for {arguments.large_vocabulary}: {table_seconds(arguments.large_vocabulary):.2f} s")


if __name__ == "__main__":
    main()
