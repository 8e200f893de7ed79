"""Upload a model, a synthetic data set or the Space to the Hub."""

import argparse
from pathlib import Path

from huggingface_hub import CommitInfo
from huggingface_hub.utils import httpx

from ..hub.dataset import is_dataset, push_dataset
from ..hub.model import push_model
from ..hub.space import push_space
from ..models.auto import AutoSeqCtlModel


def run(arguments: argparse.Namespace) -> str:
    if len(arguments.paths) != (1 if arguments.space else 2):
        raise ValueError("Give PATH and REPO_ID, or --space and REPO_ID.")
    if arguments.model and not arguments.space:
        raise ValueError("--model chooses the model of a Space, so it needs --space.")
    try:
        return str(_push(arguments).repo_url)
    except httpx.TransportError as error:
        raise ConnectionError(f"The Hub cannot be reached: {error}") from error


def _push(arguments: argparse.Namespace) -> CommitInfo:
    repo_id, private = arguments.paths[-1], not arguments.public
    if arguments.space:
        is_folder = arguments.model and Path(arguments.model).is_dir()
        model = AutoSeqCtlModel.from_pretrained(arguments.model) if is_folder else arguments.model
        return push_space(repo_id, model, private=private)
    folder = Path(arguments.paths[0])
    if (folder / "config.json").is_file():
        return push_model(AutoSeqCtlModel.from_pretrained(folder), repo_id, folder, private=private)
    if is_dataset(folder):
        return push_dataset(folder, repo_id, private=private)
    raise ValueError(
        f"{folder} is not the folder of a model (config.json) or of a synthetic data set (synthesis.json)."
    )
