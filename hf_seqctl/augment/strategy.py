"""The stages of Wu et al. 2019, and how each depends on the others.

A stage's folder is named by a digest of all that it is made from. So a stopped run resumes, a changed recipe redoes
just the stages that the change reaches, and no earlier result is overwritten.
"""

import json
import random
import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..data.atomic import whole_file, write_json
from ..data.synthetic import read_manifest
from ..models.auto import AutoSeqCtlModel
from ..models.fingerprints import digest, model_digest
from ..training.recipe import NEW_RNN, Recipe
from ..training.run import publish, train
from ..training.run_folder import SUMMARY
from .recipe import AugmentRecipe
from .synthesis import Synthesis, synthesize

STAGES = (
    "forward_model",
    "backward_model",
    "forward_synthesis",
    "backward_synthesis",
    "noised_model",
    "second_backward_model",
    "second_forward_synthesis",
    "second_backward_synthesis",
    "final_model",
)
_MARKER = "augmentation.json"
_PLAIN_PAIRS = {"source_column": "source", "target_column": "target", "swap_columns": False, "target_file": None}


class Stages:
    """Each attribute in `STAGES` is that stage's folder, built when first asked for, after those that it needs."""

    def __init__(self, recipe: AugmentRecipe) -> None:
        self.recipe, self.base = recipe, recipe.training_recipe({})
        self.folder = Path(recipe.stages_dir or Path(recipe.output_dir, "stages"))
        self.used: dict[str, str] = {}

    @cached_property
    def forward_model(self) -> str:
        if self.recipe.has_budgets:
            return self.recipe.forward_model or self.base.model
        return self.recipe.forward_model or self._train("forward_model", self.recipe.forward_training)

    @cached_property
    def backward_model(self) -> str:
        return self.recipe.backward_model or self._train("backward_model", self._backward)

    @cached_property
    def forward_synthesis(self) -> str:
        return self._synthesize("forward_synthesis", self.forward_model, "forward")

    @cached_property
    def backward_synthesis(self) -> str:
        return self._synthesize("backward_synthesis", self.backward_model, "backward")

    @cached_property
    def noised_model(self) -> str:
        return self._train("noised_model", self._with_first_synthesis | self.recipe.noised_training)

    @cached_property
    def second_backward_model(self) -> str:
        """It also learns from the synthetic pairs, as the paper's second models had more data than the first."""
        keys = self._with_first_synthesis | self.recipe.noised_training | {"swap_synthetic": True}
        backward = {key: value for key, value in self._backward.items() if key not in self.recipe.noised_training}
        return self.recipe.second_backward_model or self._train("second_backward_model", keys | backward)

    @cached_property
    def second_forward_synthesis(self) -> str:
        model = self.recipe.second_forward_model or self.noised_model
        return self._synthesize("second_forward_synthesis", model, "forward")

    @cached_property
    def second_backward_synthesis(self) -> str:
        return self._synthesize("second_backward_synthesis", self.second_backward_model, "backward")

    @cached_property
    def final_model(self) -> str:
        recipe = self.recipe
        if recipe.has_budgets:  # The model learns length from its own texts alone.
            keys = _PLAIN_PAIRS | {"dataset": self.forward_synthesis, "dataset_config": None}
            return self._train("length_model", keys)
        for origin in self._origins:
            next(self._synthesis("", origin).lines(), None)  # A missing input is found before any training.
        if not recipe.clean_tuning:
            return self.noised_model
        prefix = "" if recipe.same_models else "second_"
        synthetic = [getattr(self, f"{prefix}{origin}_synthesis") for origin in self._origins]
        keys = {"model": self.noised_model, "synthetic": synthetic, "synthetic_rows": recipe.clean_rows}
        return self._train("clean_model", keys | recipe.clean_training)

    @property
    def _origins(self) -> list[str]:
        return {"both": ["forward", "backward"], "source": ["forward"], "target": ["backward"]}[self.recipe.sides]

    @property
    def _with_first_synthesis(self) -> dict[str, Any]:
        synthetic = [getattr(self, f"{origin}_synthesis") for origin in self._origins]
        return {"synthetic": synthetic, "noise": self.recipe.noise}

    @property
    def _backward(self) -> dict[str, Any]:
        genuine = self.recipe.training_recipe(self._split["pairs"])
        limits = {"max_source_tokens": genuine.max_target_tokens, "max_target_tokens": genuine.max_source_tokens}
        return {"swap_columns": not genuine.swap_columns, "generation": {}, **limits, **self.recipe.backward_training}

    @cached_property
    def _split(self) -> dict[str, Any]:
        """Where the pairs and each side's texts are. With no texts given, `genuine_share` makes them from the pairs."""
        recipe, base = self.recipe, self.base
        texts = {
            "forward": {"texts": recipe.source_texts, "column": recipe.source_texts_column},
            "backward": {"texts": recipe.target_texts, "column": recipe.target_texts_column},
        }
        if recipe.has_budgets and not recipe.source_texts:
            texts["forward"] = {"texts": base.dataset, "column": base.source_column, "config": base.dataset_config}
        if recipe.has_budgets or recipe.source_texts or recipe.target_texts or recipe.genuine_share is None:
            return {"pairs": {}, **texts}
        rows = base.rows("train")
        random.Random(base.seed).shuffle(rows)
        pairs = max(round(recipe.genuine_share * len(rows)), 1)
        half, validation = (pairs + len(rows)) // 2, base.validation_pairs()
        folder = self.folder / f"split-{digest([pairs, validation, *rows])}"
        parts = {"pairs/train": rows[:pairs], "pairs/validation": validation}
        parts["sources"] = [{"text": row["source"]} for row in rows[pairs:half]]
        parts["targets"] = [{"text": row["target"]} for row in rows[half:]]
        with PartialState(cpu=base.uses_cpu).main_process_first():
            for name, part in parts.items():
                if part and not (folder / f"{name}.jsonl").exists():
                    _write_rows(folder / f"{name}.jsonl", part)
        return {
            "pairs": _PLAIN_PAIRS | {"dataset": str(folder / "pairs"), "dataset_config": None},
            "forward": {"texts": str(folder / "sources.jsonl")},
            "backward": {"texts": str(folder / "targets.jsonl")},
        }

    def _train(self, name: str, changes: dict[str, Any]) -> str:
        keys = self._split["pairs"] | changes | {"push_to_hub": False, "resume": True}
        recipe = self.recipe.training_recipe(keys)
        folder = self.used[name] = str(self.folder / f"{name}-{_training_key(recipe)}")
        if not Path(folder, SUMMARY).exists():
            train(self.recipe.training_recipe(keys | {"output_dir": folder}))
        return folder

    def _synthesis(self, model: str, origin: str) -> Synthesis:
        if not self._split[origin]["texts"]:
            side, other = ("source", "target") if origin == "forward" else ("target", "source")
            raise ValueError(f"The recipe needs {side}_texts, a file of unpaired {side}s; or pass --sides {other}.")
        base = self.recipe.training_recipe(self._backward if origin == "backward" else self.recipe.forward_training)
        return Synthesis(
            model=model,
            **self._split[origin],
            origin=origin,
            settings=self.recipe.synthesis_settings,
            prompt={key: getattr(base, key) for key in ("prompt_prefix", "prompt_suffix") if getattr(base, key)},
            max_input_tokens=base.max_source_tokens,
            max_output_tokens=base.max_target_tokens,
            seed=base.seed,
            use_cpu=base.uses_cpu,
            trust_remote_code=base.trust_remote_code,
        )

    def _synthesize(self, name: str, model: str, origin: str) -> str:
        synthesis = self._synthesis(model, origin)
        folder = self.used[name] = str(self.folder / f"{name}-{synthesis.key}")
        synthesize(synthesis, folder)
        return folder


def _training_key(recipe: Recipe) -> str:
    made_from = replace(
        recipe,
        model=recipe.model if recipe.model == NEW_RNN else model_digest(recipe.model),
        synthetic=[read_manifest(name)["key"] if Path(name).is_dir() else name for name in recipe.synthetic],
        trainer={key: value for key, value in recipe.trainer.items() if not key.startswith("hub_")},
        dataset="",
        output_dir="",
        overwrite_output_dir=False,
    )
    return digest(chain([asdict(made_from), recipe.validation_pairs()], recipe.load("train")))


def _write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with whole_file(path) as file:
        file.writelines(json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)


def augment(recipe: AugmentRecipe) -> str:
    """Run the recipe, and return the folder of the final model (`output_dir`) or of the `stage` that it names."""
    if recipe.stage not in (None, *STAGES):
        raise ValueError(f"stage must be one of {', '.join(STAGES)}, not {recipe.stage!r}.")
    stages, output = Stages(recipe), Path(recipe.output_dir)
    if recipe.stage not in (None, "final_model"):
        return getattr(stages, recipe.stage or "")
    foreign = output.exists() and any(path.name != "stages" for path in output.iterdir())
    if foreign and not (output / _MARKER).exists() and not stages.base.overwrite_output_dir:
        raise FileExistsError(f"{output} holds files that are not from `seqctl augment`; give another --output_dir.")
    final, state = stages.final_model, PartialState(cpu=stages.base.uses_cpu)
    if state.is_main_process:
        write_json(output / _MARKER, {name: Path(folder).name for name, folder in stages.used.items()})
        shutil.copytree(final, output, dirs_exist_ok=True, ignore=shutil.ignore_patterns("checkpoint-*"))
        if stages.base.trainer.get("push_to_hub"):
            publish(AutoSeqCtlModel.from_pretrained(output), stages.base)
    state.wait_for_everyone()
    return str(output)
