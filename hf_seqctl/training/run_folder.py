"""The output folder of a run: what it may hold beforehand, and what a new run does with that."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..data.atomic import finish_writing
from ..models.checkpoint import holds_path
from .recipe import Recipe

#: Written last, so it also marks a finished run.
SUMMARY = "training_summary.json"
#: Holds the checkpoints and summary of a run that is being overwritten, until the new one has finished.
_REPLACED = "replaced-run"
_CHECKPOINTS = "checkpoint-[0-9]*"


def check_folder(recipe: Recipe) -> None:
    output = Path(recipe.output_dir)
    if not (output.exists() and any(output.iterdir())):
        return
    if not (recipe.resume or recipe.overwrite_output_dir):
        raise FileExistsError(
            f"{output} is not empty. Pass --resume to go on with its run, --overwrite_output_dir to replace it, "
            "or another --output_dir."
        )
    finish_writing(output)
    if Path(recipe.model).resolve() == output.resolve() or any(
        holds_path(path, recipe.model) for path in output.glob(_CHECKPOINTS)
    ):
        raise ValueError(f"The run would replace {recipe.model}, which it starts from; give another --output_dir.")
    if recipe.resume and (output / SUMMARY).exists():
        trained_on = json.loads((output / SUMMARY).read_text(encoding="utf-8")).get("dataset", recipe.dataset)
        if Path(trained_on).resolve() != Path(recipe.dataset).resolve():
            raise ValueError(
                f"The run in {output} trained on {trained_on}, not {recipe.dataset}. To train its model on other "
                f"data, pass --model {output} and another --output_dir."
            )


def is_finished_for_good(recipe: Recipe) -> bool:
    """Whether there is a finished run to resume, and no checkpoint from which it could go further."""
    output = Path(recipe.output_dir)
    return recipe.resume and (output / SUMMARY).exists() and last_whole_checkpoint(output) is None


def last_whole_checkpoint(output: Path) -> str | None:
    """The trainer's state is written last, so a checkpoint without a readable one was cut short."""
    for folder in sorted(output.glob(_CHECKPOINTS), key=lambda path: -int(path.name.split("-")[1])):
        try:
            json.loads((folder / "trainer_state.json").read_text())
        except (OSError, ValueError):
            continue
        return str(folder)
    return None


@contextmanager
def replacing_run(output: Path, overwrite: bool) -> Iterator[None]:
    """With `overwrite`, set the old run aside. It comes back if the new one fails before its first checkpoint."""
    aside, moved = output / _REPLACED, []
    for path in [*output.glob(_CHECKPOINTS), *output.glob(SUMMARY)] if overwrite else []:
        aside.mkdir(exist_ok=True)
        shutil.rmtree(aside / path.name, ignore_errors=True)
        moved.append(path.replace(aside / path.name))
    try:
        yield
    except BaseException:
        if moved and not any(output.glob(_CHECKPOINTS)):
            for path in moved:
                path.replace(output / path.name)
            if not any(aside.iterdir()):
                aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)
