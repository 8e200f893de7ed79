"""Uploading the web app as a Space. It carries this package, which no index offers."""

import logging
import shutil
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo

from . import readme
from .model import Portable
from .readme import Readme
from .repository import Repository

logger = logging.getLogger(__name__)

_PACKAGE = "hf_seqctl"
_MODEL_VARIABLE = "SEQCTL_MODEL"
_MODEL_FOLDER = "model"


def push_space(repo_id: str, model: str | Portable | None = None, **options: Any) -> CommitInfo:
    """Upload the web app. `options` are those of `Repository`.

    Args:
        model: A Hub id, or a loaded model, which the Space then carries. By default a new Space serves the default
            model, and an existing one keeps its own.
    """
    repository = Repository(repo_id, "space", **options)
    files = resources.files("hf_seqctl.spaces")
    with TemporaryDirectory() as temporary:
        staged = Path(temporary)
        needed = (
            [] if model is None else [model] if isinstance(model, str) else model.save_portable(staged / _MODEL_FOLDER)
        )
        repository.check_models_exist(needed)
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(str(resources.files(_PACKAGE)), staged / _PACKAGE, ignore=ignored)
        for name in ("app.py", "requirements.txt"):
            (staged / name).write_bytes((files / name).read_bytes())
        card = Readme((files / readme.NAME).read_text(encoding="utf-8"), "generated")
        folders = [_PACKAGE, *([] if model is None else [_MODEL_FOLDER])]
        commit = repository.upload(staged, card, "hf_seqctl/__init__.py", [f"{name}/*" for name in folders])
    if model is not None:
        repository.api.add_space_variable(
            repository.id, _MODEL_VARIABLE, model if isinstance(model, str) else _MODEL_FOLDER
        )
    for name in needed:
        if repository.api.model_info(name).private:
            logger.warning("%s is private: give the Space a secret named HF_TOKEN that can read it.", name)
    return commit
