"""What MMI and the length input cost in time, in alternating runs.

python benchmarks/overheads.py DATA
"""

from dataclasses import replace
from functools import partial

import common
import numpy as np
import torch
from speed import STEPS, batches, median_seconds, run_all

import hf_seqctl
from hf_seqctl.metrics.report import markdown_table
from hf_seqctl.mmi.reranking import Candidate, with_reverse
from hf_seqctl.runtime.teacher_forcing import token_losses
from hf_seqctl.training.mmi_tuning import tune_mmi


def training_step(model: hf_seqctl.SeqCtlModel, batch: dict[str, torch.Tensor], labels: torch.Tensor) -> None:
    token_losses(model(**batch).logits, labels).sum().backward()


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.set_defaults(rows=1000)
    arguments = parser.parse_args()
    rows, model = common.read(arguments), common.load(arguments).model
    sources, targets = [row["source"] for row in rows], [row["target"] for row in rows]
    inputs, table = batches(model, sources[:16], 16), []

    def compare(name: str, base: partial, other: partial) -> None:
        seconds = median_seconds({"base": base, "other": other}, arguments.repeats)
        table.append([name, *(f"{value:.2f}" for value in (*seconds.values(), seconds["other"] / seconds["base"]))])

    search = partial(run_all, model, inputs, num_beams=4, length_bytes=1000, **STEPS)
    compare("4 beams: plain, antiLM", search, partial(search, mmi=hf_seqctl.AntiLM()))

    candidates = [Candidate(text, [], len(text.split()), 0.0) for text in list(dict.fromkeys(targets))[:200]]
    score = partial(with_reverse, sources=sources[:1], reverse_model=model.prompter)
    pairs = [
        model.prompter.pair_batch(model.prompter.source_ids([c.text]), model.prompter.target_ids(sources[:1]))
        for c in candidates
    ]
    pairs = [
        {key: value.to(model.device) if torch.is_tensor(value) else value for key, value in pair.items()}
        for pair in pairs
    ]
    one_by_one = partial(torch.no_grad(lambda: [model.backbone(**pair).loss.item() for pair in pairs]))
    compare("200 reverse scores: batched, one at a time", partial(score, [candidates]), one_by_one)

    config = hf_seqctl.LengthAdapterConfig(max_trained_length=1000)
    adapter = hf_seqctl.LengthAdapterModel(config, common.load(arguments).model.backbone, model.tokenizer)
    compare("4 beams: plain, LenEmb", search, partial(run_all, adapter, inputs, **search.keywords))
    batch = model.prompter.pair_batch(model.prompter.source_ids(sources[:16]), model.prompter.target_ids(targets[:16]))
    batch = {key: value.to(model.device) if torch.is_tensor(value) else value for key, value in batch.items()}
    labels, lengths = batch.pop("labels"), {"target_length": torch.full((16,), 60)}
    compare(
        "training step: plain, LenEmb",
        partial(training_step, model, batch, labels),
        partial(training_step, adapter, batch | lengths, labels),
    )
    print(markdown_table(["first, second", "first (s)", "second (s)", "second / first"], table))

    rng = np.random.default_rng(0)
    lists = [
        [replace(candidates[i], forward=-rng.gamma(9), reverse=-rng.gamma(30)) for i in rng.choice(len(candidates), 20)]
        for _ in targets
    ]
    tuning = partial(tune_mmi, lists, [[target] for target in targets], hf_seqctl.Bidi(model))
    print(f"\nMERT on {len(lists)} lists of 20 with random scores: {median_seconds({'': tuning}, 1)['']:.1f} s")


if __name__ == "__main__":
    main()
