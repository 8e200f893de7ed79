"""A training recipe: one flat set of keys for Python, YAML and flags."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig, Seq2SeqTrainingArguments

from ..data.errors import MissingColumnError, MissingSplitError
from ..data.loading import DataSource, Pairs
from ..models.rnn.configuration_rnn import RnnSeq2SeqConfig
from .recipe_files import check_keys, read_recipe, typed

_TRAINER_KEYS = {item.name: item for item in fields(Seq2SeqTrainingArguments) if item.init}
#: The recurrent model's settings, less those that its vocabulary and data decide.
_RNN_KEYS = {
    item.name: item
    for item in fields(RnnSeq2SeqConfig)
    if not hasattr(PreTrainedConfig, item.name) and not item.name.endswith(("vocab_size", "_id", "_ids", "_length"))
}
#: As `model`: a new recurrent model.
NEW_RNN = "rnn"


@dataclass(kw_only=True)
class Recipe(DataSource):
    """What to train and on what. docs/training.md describes each key."""

    model: str
    output_dir: str
    overwrite_output_dir: bool = False
    resume: bool = False
    trust_remote_code: bool = False

    prompt_prefix: str | None = None
    prompt_suffix: str | None = None
    styles: dict[str, str] = field(default_factory=dict)
    task: str | None = None
    language: str | None = None
    all_references: bool = False
    max_source_tokens: int = 512
    max_target_tokens: int = 128
    truncate_sources: bool = False

    lora_rank: int = 0
    lora_targets: str = "all-linear"
    freeze_encoder: bool = False
    dropout: float | None = None

    length_method: str | None = None
    length_unit: str = "bytes"
    max_trained_length: int = 120
    max_source_share: float | None = None
    length_jitter: int = 5
    length_slack: float = 0.0
    no_budget_rate: float = 0.1
    length_learning_rate: float | None = None

    vocabulary: str = "word"
    vocabulary_size: int = 30_000
    target_vocabulary_size: int | None = None
    lowercase: bool = False
    tag_columns: dict[str, str] = field(default_factory=dict)

    coverage_weight: float = 0.0
    local_variance_weight: float = 0.0
    global_variance_weight: float = 0.0

    synthetic: list[str] = field(default_factory=list)
    synthetic_rows: int | None = None
    swap_synthetic: bool = False
    noise: bool = False
    noise_replace: float = 0.1
    noise_drop: float = 0.1
    noise_shuffle: int = 3

    torch_optimizer: str | None = None
    torch_optimizer_args: dict[str, Any] = field(default_factory=dict)
    first_phase: "Recipe | None" = None

    generation: dict[str, Any] = field(default_factory=dict)
    validation_rows: int = 200
    early_stopping_patience: int = 0

    #: Arguments of `Seq2SeqTrainingArguments`; a recipe file gives them beside the other keys.
    trainer: dict[str, Any] = field(default_factory=dict)
    #: Likewise, arguments of `RnnSeq2SeqConfig`.
    rnn: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in ("no_budget_rate", "noise_replace", "noise_drop", "dropout"):
            if not 0 <= (getattr(self, key) or 0) <= 1:
                raise ValueError(f"{key} must be from 0 to 1, not {getattr(self, key)!r}.")
        numbers = {"learning_rate": self.trainer.get("learning_rate")}
        numbers |= {
            key: getattr(self, key) for key in ("length_learning_rate", "length_jitter", "length_slack", "lora_rank")
        }
        for key, value in numbers.items():
            if not 0 <= (value or 0) < math.inf:
                raise ValueError(f"{key} must be a finite number of at least 0, not {value!r}.")
        for key in ("generation", "styles", "tag_columns", "torch_optimizer_args"):
            if not isinstance(getattr(self, key), dict):
                raise ValueError(f"{key} must be a block such as {{name: value}}, not {getattr(self, key)!r}.")

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "Recipe":
        """Read a YAML file, or a shipped recipe by name. The trainer's keys in `overrides` apply to both phases."""
        keys = read_recipe(path, overrides)
        if first := keys.get("first_phase"):
            keys["first_phase"] = cls.without_trainer_keys(first, overrides)
        return cls.from_keys({**keys, **overrides})

    @staticmethod
    def without_trainer_keys(block: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """A phase's own keys, less the trainer's keys in `overrides`, which hold for the whole run."""
        return {key: value for key, value in block.items() if key not in overrides or key not in _TRAINER_KEYS}

    @classmethod
    def known_keys(cls) -> dict[str, Field[Any]]:
        own = {item.name: item for item in fields(cls) if item.name not in ("trainer", "rnn")}
        return {**_TRAINER_KEYS, **_RNN_KEYS, **own}

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> "Recipe":
        known = cls.known_keys()
        check_keys(keys, known)
        if missing := [key for key in ("model", "dataset", "output_dir") if not keys.get(key)]:
            raise ValueError(f"The recipe needs {missing[0]!r}; add the key, or pass --{missing[0]}.")
        values = {key: typed(key, value, str(known[key].type)) for key, value in keys.items()}
        trainer = {key: values.pop(key) for key in keys if known[key] is _TRAINER_KEYS.get(key)}
        rnn = {key: values.pop(key) for key in keys if known[key] is _RNN_KEYS.get(key)}
        if first := values.get("first_phase"):
            folder = str(Path(values["output_dir"], "first-phase"))
            private = {"first_phase": None, "output_dir": folder, "push_to_hub": False}
            values["first_phase"] = cls.from_keys({**keys, **first, **private})
        return cls(**values, trainer=trainer, rnn=rnn)

    @property
    def seed(self) -> int:
        return self.trainer.get("seed", 42)

    def pairs(self, split: str) -> Pairs:
        """With the columns of tags and, if the recipe has styles and the data names them, `style`."""
        columns = list(self.tag_columns.values())
        if self.styles:
            with suppress(MissingColumnError):
                return self.load(split, [*columns, "style"])
        return self.load(split, columns)

    def validation_pairs(self) -> list[dict[str, Any]]:
        """The first `validation_rows`; none if the data set has no such split."""
        if not self.validation_rows or Path(self.dataset).is_file():
            return []
        try:
            return list(islice(self.pairs("validation"), self.validation_rows))
        except MissingSplitError:
            return []

    @property
    def uses_cpu(self) -> bool:
        return self.trainer.get("use_cpu", not torch.accelerator.is_available())

    def training_arguments(self, has_validation: bool) -> Seq2SeqTrainingArguments:
        settings: dict[str, Any] = {
            "train_sampling_strategy": "random" if self.streaming else "group_by_length",
            "eval_strategy": "steps",
            "eval_steps": self.trainer.get("save_steps", 500),
            "save_total_limit": 2,
            "predict_with_generate": True,
            "per_device_eval_batch_size": 32,
            "logging_steps": 50,
            "dataloader_pin_memory": torch.cuda.is_available(),
            "use_cpu": self.uses_cpu,
            "ddp_find_unused_parameters": False,
            "load_best_model_at_end": self.early_stopping_patience > 0,
            "accelerator_config": {"dispatch_batches": False},
            # The trainer would pickle a token into every checkpoint, and upload those.
            **{key: value for key, value in self.trainer.items() if not key.startswith(("hub_", "push_to_hub"))},
            "remove_unused_columns": False,
            "label_names": ["labels"],
            "prediction_loss_only": True,
        }
        if not has_validation:
            if self.early_stopping_patience:
                raise ValueError(f"early_stopping_patience needs validation rows, and {self.dataset} gives none.")
            settings["eval_strategy"] = "no"
        if self.streaming and settings.get("max_steps", -1) <= 0:
            raise ValueError("A streamed data set has no known length; set max_steps.")
        return Seq2SeqTrainingArguments(output_dir=self.output_dir, **settings)
