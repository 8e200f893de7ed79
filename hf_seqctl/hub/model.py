"""Uploading a model. It is saved afresh, so nothing else in its folder can leave the machine."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from huggingface_hub import CommitInfo
from transformers import AutoConfig

from . import readme
from .model_card import model_card
from .readme import Readme
from .records import Records
from .repository import Repository


class Portable(Protocol):
    def save_portable(self, folder: Path, **kwargs: Any) -> list[str]:
        """Save without naming any local path, and return the Hub ids of the models that the result needs."""


def push_model(
    model: Portable,
    repo_id: str,
    folder: Path | None = None,
    *,
    tags: list[str] | str | None = None,
    max_shard_size: int | str = "50GB",
    **options: Any,
) -> CommitInfo:
    """Upload `model` with the README in `folder`, or else a card. Other `options` are those of `Repository`."""
    repository = Repository(repo_id, "model", **options)
    with TemporaryDirectory() as temporary:
        staged = Path(temporary)
        needed = model.save_portable(staged, max_shard_size=max_shard_size)
        if repository.id in needed:
            raise ValueError(f"This model needs {repository.id} as it is, so it cannot replace it. Choose another id.")
        repository.check_models_exist(needed)
        card = _own_readme(folder)
        if card is None:
            config = AutoConfig.from_pretrained(staged, trust_remote_code=False)
            records = Records.read(folder) if folder else Records()
            tags = [tags] if isinstance(tags, str) else tags or []
            card = Readme(model_card(config, records, repository, tags), "generated")
        return repository.upload(staged, card, "config.json", ["added.safetensors", "backbone/*", "mmi_model/*"])


def _own_readme(folder: Path | None) -> Readme | None:
    if folder is None or not (folder / readme.NAME).is_file():
        return None
    found = Readme.parse((folder / readme.NAME).read_text(encoding="utf-8-sig"))
    return None if found.origin == "generated" else Readme(found.text, "copied")
