"""The papers' effects in recurrent models trained from scratch at the recipes' small settings.

    python benchmarks/recurrent.py DATA OUT --study length words repetition

DATA holds the folders news_headlines, duc2004 and cnn_highlights. Text is lower-cased, as in the papers. Finished runs
in OUT are reused. If news_headlines has `pos` and `ner` columns, they take spaCy's place.
"""

import argparse
import json
import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import common
import torch

import hf_seqctl
from hf_seqctl.data.loading import DataSource
from hf_seqctl.data.locations import open_table
from hf_seqctl.metrics import Outputs, interval
from hf_seqctl.metrics.outputs import mean_of
from hf_seqctl.metrics.report import score_table, scores_with_intervals
from hf_seqctl.runtime.teacher_forcing import to_device
from hf_seqctl.training.examples import source_text
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train
from hf_seqctl.training.run_folder import SUMMARY

Scores = Iterator[tuple[str, dict[str, Any]]]
TAGS = {"pos": "pos", "ner": "ner"}


@dataclass
class Trained:
    model: hf_seqctl.SeqCtlModel
    recipe: Recipe
    name: str

    def rows(self, dataset: str | None = None, split: str = "test") -> list[dict[str, Any]]:
        folder = Path(self.recipe.dataset)
        source = DataSource(dataset=str(folder.with_name(dataset or folder.name)))
        return list(source.load(split, list(self.recipe.tag_columns)))

    def ids(self, rows: list[dict[str, Any]], **options: Any) -> list[list[int]]:
        prompter, size = self.model.prompter, 250 if self.model.device.type == "cuda" else 25
        texts = (source_text(row, self.recipe.tag_columns) for row in rows)
        prompts = [prompter.shortened_ids(text, self.recipe.max_source_tokens) for text in texts]
        batches = (prompter.source_batch(prompts[start : start + size]) for start in range(0, len(rows), size))
        return [
            row for b in batches for row in self.model.generate(**to_device(b, self.model.device), **options).tolist()
        ]

    def outputs(self, rows: list[dict[str, Any]], ids: list[list[int]], limit: int | None = None) -> Outputs:
        texts = self.model.tokenizer.batch_decode(ids, skip_special_tokens=True)
        return Outputs(texts, [row["references"] for row in rows], budgets=[limit] * len(rows) if limit else None)


def mean_with_interval(values: list[float], outputs: Outputs) -> dict[str, Any]:
    metric = mean_of(lambda _: values)
    return {"score": metric.score(outputs), "interval": interval(metric, outputs)}


def length_scores(run: Trained) -> Scores:
    for limit in (30, 50, 75):
        within = {"length_bytes": limit, "length_strategy": "fixrng"}
        methods = {run.name: within, f"{run.name}, fit": {"length_bytes": limit}}
        if not run.recipe.length_method:
            fixrng = within | {"min_length_bytes": limit - 5, "num_beams": 30}
            methods = {
                "fixLen": within | {"length_strategy": "fixlen"},
                "fixRng": fixrng,
                "fit": {"length_bytes": limit},
            }
        news, duc = run.rows(), run.rows("duc2004")
        for name, options in methods.items():
            outputs = run.outputs(news, run.ids(news, **options), limit)
            scores = scores_with_intervals(outputs, ["rouge1", "slack"])
            yield (
                f"{name}, {limit} bytes",
                scores | scores_with_intervals(run.outputs(duc, run.ids(duc, **options)), ["duc_rouge1"]),
            )
        if run.recipe.length_method:
            outputs = run.outputs(news, run.ids(news, target_length=limit))
            errors = [abs(len(text.encode()) - limit) for text in outputs.texts]
            yield f"{run.name}, {limit} bytes, unconstrained", {"length error": mean_with_interval(errors, outputs)}


def word_scores(run: Trained) -> Scores:
    rows, unknown = run.rows(), run.model.tokenizer.unk_token_id
    outputs = run.outputs(rows, run.ids(rows))
    rates = [100.0 * (unknown in row) for row in run.ids(rows, suppress_tokens=None)]
    scores = scores_with_intervals(outputs, ["rouge1", "rouge2"])
    yield run.name, scores | {"with an unknown word": mean_with_interval(rates, outputs)}


def repetition_scores(run: Trained) -> Scores:
    for split in ("validation", "test"):
        rows = run.rows(split=split)
        names = ["rouge1", "rouge2", "repeated_trigrams", "mean_words"]
        yield f"{run.name}, {split}", scores_with_intervals(run.outputs(rows, run.ids(rows)), names)


@dataclass
class Run:
    name: str
    recipe: str
    keys: dict[str, Any] = field(default_factory=dict)
    after: str | None = None  #: The run whose checkpoint it starts from.


def branch(name: str, recipe: str, **keys: Any) -> Run:
    return Run(name, f"gui2019/{recipe}", {"num_train_epochs": 2, **keys}, after="pointer-generator")


STUDIES: dict[str, tuple[str, Callable[[Trained], Scores], list[Run]]] = {
    "length": (
        "news_headlines",
        length_scores,
        [
            Run("standard", "kikuchi2016/rnn"),
            Run("LenEmb", "kikuchi2016/rnn_lenemb"),
            Run("LenInit", "kikuchi2016/rnn_leninit"),
        ],
    ),
    "words": (
        "news_headlines",
        word_scores,
        [
            Run("base", "nallapati2016/words_lvt2k", {"shortlist_size": None}),
            Run("shortlist", "nallapati2016/words_lvt2k"),
            Run("features", "nallapati2016/feats_lvt2k"),
            Run("pointer", "nallapati2016/feats_lvt2k_ptr"),
        ],
    ),
    "repetition": (
        "cnn_highlights",
        repetition_scores,
        [
            Run("pointer-generator", "gui2019/pointer_generator"),
            branch("two more epochs", "pointer_generator"),
            branch("coverage", "coverage"),
            branch("temporal", "pointer_generator", temporal_attention=True),
            branch("hierarchical", "pointer_generator", hierarchical=True),
            branch("refinement", "aru"),
            branch("refinement and variance", "aru_variance"),
        ],
    ),
}


def execute(study: str, run: Run, data: Path, out: Path, keys: dict[str, Any]) -> dict[str, Any]:
    common.quiet()
    warnings.simplefilter("ignore", hf_seqctl.LengthWarning)
    (dataset, score, _), folder = STUDIES[study], out / run.name
    keys = {"small": True, "lowercase": True, "disable_tqdm": True, "logging_steps": 200, **run.keys, **keys}
    keys |= {"model": str(out / run.after)} if run.after else {}
    if "feats" in run.recipe and "pos" in open_table(data / dataset, ["source"], "train").columns:
        keys["tag_columns"] = TAGS
    recipe = Recipe.from_file(run.recipe, dataset=str(data / dataset), output_dir=str(folder), resume=True, **keys)
    if not (folder / SUMMARY).exists():
        train(recipe)
    if not (saved := folder / "scores.json").exists():
        model = hf_seqctl.AutoSeqCtlModel.from_pretrained(folder).to(
            torch.accelerator.current_accelerator(True) or "cpu"
        )
        saved.write_text(json.dumps(dict(score(Trained(model, recipe, run.name)))))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--study", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--keys", type=json.loads, default={}, help="recipe keys for every run, as JSON")
    arguments = parser.parse_args()
    runs = sorted(
        ((study, run) for study in arguments.study for run in STUDIES[study][2]), key=lambda x: bool(x[1].after)
    )
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        results: dict[str, Any] = {}
        for study, run in runs:
            if run.after:
                results[run.after].result()
            results[run.name] = pool.submit(execute, study, run, arguments.data, arguments.out, arguments.keys)
        for result in results.values():
            for name, scores in result.result().items():
                print(score_table({name: scores}), end="\n\n")


if __name__ == "__main__":
    main()
