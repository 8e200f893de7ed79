"""Digests of saved models and of settings, so that a stale result is never reused."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

_MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")


def digest(items: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for item in items:
        total.update(json.dumps(item, sort_keys=True, default=str).encode())
    return total.hexdigest()[:12]


def model_digest(name: str, suffixes: tuple[str, ...] = _MODEL_FILES) -> str:
    """Of a folder's weights and settings, or of a Hub model's commit; and of the base model that either names."""
    config, _ = PreTrainedConfig.get_config_dict(name)
    parts = [] if config.get("base_model") is None else [model_digest(config["base_model"])]
    if not Path(name).is_dir():
        return digest([*parts, name, config.get("_commit_hash")])
    for path in sorted([*Path(name).glob("*"), *Path(name).glob("backbone/*")]):
        if path.suffix in suffixes:
            with path.open("rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(parts)
