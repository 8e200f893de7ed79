"""A recipe from start to finish: the output folder, the data, training, saving."""

import json
import shutil
from itertools import islice
from pathlib import Path

import datasets
from accelerate import PartialState
from transformers import EarlyStoppingCallback, set_seed

from ..data.loading import MissingSplitError
from ..models.adapter.modeling_adapter import LengthAdapterModel
from ..models.modeling_seqctl import SeqCtlModel
from .building import build_model
from .examples import Collator, Examples
from .recipe import Recipe
from .trainer import SeqCtlTrainer

_CALIBRATION_ROWS = 16


def train(recipe: Recipe) -> SeqCtlModel:
    """Train as `recipe` says, and save the model in its `output_dir`."""
    output = Path(recipe.output_dir)
    if output.exists() and any(output.iterdir()) and not (recipe.resume or recipe.overwrite_output_dir):
        raise FileExistsError(
            f"{output} is not empty. Pass --resume to go on with its run, --overwrite_output_dir to replace it, "
            "or another --output_dir."
        )
    with PartialState(cpu=recipe.uses_cpu).main_process_first():
        pairs, validation_pairs = recipe.load("train"), _validation_pairs(recipe)
        arguments = recipe.training_arguments(has_validation=validation_pairs is not None)
        set_seed(arguments.seed)
        model = build_model(recipe)
        examples = Examples(pairs, "train", model, recipe)
        validation = None if validation_pairs is None else Examples(validation_pairs, "validation", model, recipe)
    collator = Collator(model, recipe)
    if isinstance(model, LengthAdapterModel) and not model.length_input.weight.any():
        first_rows = list(islice(examples.rows, _CALIBRATION_ROWS))
        batch = {key: value for key, value in collator(first_rows).items() if key not in ("labels", "target_length")}
        model.length_input.calibrate(model.backbone, batch)
        examples.forget_stream_counts()
    patience = recipe.early_stopping_patience
    trainer = SeqCtlTrainer(
        recipe,
        model=model,
        args=arguments,
        data_collator=collator,
        train_dataset=examples.rows,
        eval_dataset=validation and validation.rows,
        callbacks=[EarlyStoppingCallback(patience)] if patience else [],
    )
    if recipe.overwrite_output_dir and not recipe.resume and arguments.should_save:
        for stale in output.glob("checkpoint-[0-9]*"):
            shutil.rmtree(stale)
    trainer.accelerator.wait_for_everyone()
    result = trainer.train(resume_from_checkpoint=_last_whole_checkpoint(output) if recipe.resume else None)
    trainer.save_model()
    if recipe.streaming:
        examples.report()
    if arguments.should_save:
        summary = {"rows": examples.counts, **result.metrics, "log": trainer.state.log_history}
        (output / "training_summary.json").write_text(json.dumps(summary, indent=1))
    return model.eval()


def _validation_pairs(recipe: Recipe) -> datasets.Dataset | None:
    if not recipe.validation_rows or Path(recipe.dataset).is_file():
        return None
    try:
        rows = recipe.rows("validation", recipe.validation_rows)
    except MissingSplitError:
        return None
    return datasets.Dataset.from_list(rows)


def _last_whole_checkpoint(output: Path) -> str | None:
    """The trainer's state is written last, so a checkpoint without a readable one was cut short."""
    for folder in sorted(output.glob("checkpoint-[0-9]*"), key=lambda path: -int(path.name.split("-")[1])):
        try:
            json.loads((folder / "trainer_state.json").read_text())
        except (OSError, ValueError):
            continue
        return str(folder)
    return None
