"""A training recipe: one flat set of keys for Python, YAML and flags."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import Seq2SeqTrainingArguments

from ..data.loading import DataSource

_TRAINER_KEYS = {item.name: item for item in fields(Seq2SeqTrainingArguments) if item.init}
_HUB_DATA_KEYS = ("dataset_config", "source_column", "target_column")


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
    no_budget_rate: float = 0.1
    length_learning_rate: float | None = None

    generation: dict[str, Any] = field(default_factory=dict)
    validation_rows: int = 200
    early_stopping_patience: int = 0

    #: Arguments of `Seq2SeqTrainingArguments`; a recipe file gives them beside the other keys.
    trainer: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "Recipe":
        """Read a YAML recipe. Another `dataset` also drops the file's column names, which described the old one."""
        try:
            keys = yaml.safe_load(Path(path).read_text(encoding="utf-8-sig"))
        except yaml.YAMLError as error:
            raise ValueError(f"{path} is not valid YAML: {error}") from error
        if not isinstance(keys, dict):
            raise ValueError(f"{path} must hold 'key: value' lines.")
        if overrides.get("dataset", keys.get("dataset")) != keys.get("dataset"):
            keys = {key: value for key, value in keys.items() if key not in _HUB_DATA_KEYS}
        return cls.from_keys({**keys, **overrides})

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> "Recipe":
        own = {item.name: item for item in fields(cls) if item.name != "trainer"}
        known = {**_TRAINER_KEYS, **own}
        for key in keys:
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                raise ValueError(f"Unknown recipe key {key!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        if missing := [key for key in ("model", "dataset", "output_dir") if not keys.get(key)]:
            raise ValueError(f"The recipe needs {missing[0]!r}; add the key, or pass --{missing[0]}.")
        values = {key: _typed(key, value, str(known[key].type)) for key, value in keys.items()}
        trainer = {key: values.pop(key) for key in keys if key not in own}
        return cls(**values, trainer=trainer)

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
            **self.trainer,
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


def _typed(key: str, value: Any, annotation: str) -> Any:
    """Convert a flag's text, or a number such as 1e-3 that YAML reads as text, to the key's type."""
    plain_text = annotation in ("<class 'str'>", "str | None")
    if isinstance(value, str) and not plain_text:
        try:
            value = yaml.safe_load(value)
            value = float(value) if isinstance(value, str) and "float" in annotation else value
        except (ValueError, yaml.YAMLError) as error:
            raise ValueError(f"The recipe key {key!r} cannot be {value!r}.") from error
    expected = {"<class 'int'>": (int,), "<class 'float'>": (int, float), "<class 'bool'>": (bool,)}.get(annotation)
    if expected and type(value) not in expected:
        raise ValueError(f"The recipe key {key!r} must be of type {expected[-1].__name__}, not {value!r}.")
    return value
