"""What each step of Wu et al.'s strategy adds, in sacreBLEU on the test split.

    python benchmarks/augmentation.py DATA OUT

The runs share their stages, and finished ones in OUT are reused.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import common

import hf_seqctl
from hf_seqctl.augment.recipe import AugmentRecipe
from hf_seqctl.augment.strategy import augment
from hf_seqctl.data.loading import DataSource
from hf_seqctl.metrics import Outputs
from hf_seqctl.metrics.report import score_table, scores_with_intervals

#: The runs of one round need only stages from earlier rounds, so they can go side by side.
ROUNDS: list[dict[str, dict[str, Any]]] = [
    {"genuine pairs only": {"stage": "forward_model"}, "-backward": {"stage": "backward_model"}},
    {"-forward": {"stage": "forward_synthesis"}, "-backward": {"stage": "backward_synthesis"}},
    {
        "+ back translation": {"stage": "noised_model", "sides": "target", "noise": False},
        "+ both sides": {"stage": "noised_model", "noise": False},
        "+ noise": {"stage": "noised_model"},
        "-backward": {"stage": "second_backward_model"},
    },
    {"-forward": {"stage": "second_forward_synthesis"}, "-backward": {"stage": "second_backward_synthesis"}},
    {"+ clean tuning": {}},
]


def execute(arguments: argparse.Namespace, name: str, keys: dict[str, Any]) -> None:
    common.quiet()
    keys = {"dataset": arguments.data, "disable_tqdm": True, "logging_steps": 500, **arguments.keys, **keys}
    folders = {"output_dir": str(arguments.out / name), "stages_dir": str(arguments.out / "stages")}
    folder = augment(AugmentRecipe.from_file(arguments.recipe, **folders, **keys))
    if not name.startswith("-"):
        write, scores = hf_seqctl.pipeline(folder, batch_size=128), {}
        for split in ("validation", "test"):
            rows = DataSource(dataset=arguments.data).rows(split)
            texts = common.texts(write, [row["source"] for row in rows])
            scores[f"{name}, {split}"] = scores_with_intervals(
                Outputs(texts, [row["references"] for row in rows]), ["bleu"]
            )
        print(score_table(scores), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--recipe", default="wu2019/full")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--keys", type=json.loads, default={}, help="recipe keys for every run, as JSON")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for runs in ROUNDS:
            list(pool.map(partial(execute, arguments), runs, runs.values()))


if __name__ == "__main__":
    main()
