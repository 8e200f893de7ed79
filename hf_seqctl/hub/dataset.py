"""Uploading a synthetic data set."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo

from . import readme
from .readme import Readme
from .repository import Repository

#: It is written last, so it also shows that the run finished.
SUMMARY = "synthesis.json"
_SHARDS = "data/*.parquet"


def is_dataset(folder: Path) -> bool:
    return (folder / SUMMARY).exists() or (folder / "data").is_dir()


def push_dataset(folder: str | Path, repo_id: str, **options: Any) -> CommitInfo:
    """Upload the card, summary and Parquet files that `seqctl augment` wrote. `options` are those of `Repository`."""
    folder = Path(folder)
    if not (folder / SUMMARY).is_file():
        raise ValueError(f"{folder} has no {SUMMARY}, so it is not a finished run of `seqctl augment`.")
    shards = sorted(folder.glob(_SHARDS))
    if not shards or not (folder / readme.NAME).is_file():
        raise ValueError(f"The data set is damaged: {folder} has no {readme.NAME if shards else _SHARDS}.")
    card = Readme(Readme.parse((folder / readme.NAME).read_text(encoding="utf-8-sig")).text, "copied")
    repository = Repository(repo_id, "dataset", **options)
    with TemporaryDirectory() as temporary:
        staged = Path(temporary)
        (staged / "data").mkdir()
        for path in (folder / SUMMARY, *shards):
            shutil.copyfile(path, staged / path.relative_to(folder))
        return repository.upload(staged, card, SUMMARY, [_SHARDS])
