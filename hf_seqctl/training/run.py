"""A recipe from start to finish: the output folder, the data, training, saving."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

import datasets
from accelerate import PartialState
from transformers import EarlyStoppingCallback, set_seed

from ..data.atomic import write_json
from ..data.loading import Pairs
from ..data.synthetic import load_synthetic
from ..models.adapter.modeling_adapter import LengthAdapterModel
from ..models.auto import AutoSeqCtlModel
from ..models.modeling_seqctl import SeqCtlModel
from .building import build_model
from .collating import Collator
from .examples import Examples
from .recipe import NEW_RNN, Recipe
from .run_folder import SUMMARY, check_folder, is_finished_for_good, last_whole_checkpoint, replacing_run
from .trainer import SeqCtlTrainer

_CALIBRATION_ROWS = 16


def train(recipe: Recipe) -> SeqCtlModel:
    """Train as `recipe` says, and save the model in its `output_dir`."""
    output = Path(recipe.output_dir)
    with PartialState(cpu=recipe.uses_cpu).main_process_first():
        check_folder(recipe)
    if is_finished_for_good(recipe):
        return AutoSeqCtlModel.from_pretrained(output, trust_remote_code=recipe.trust_remote_code)
    if recipe.first_phase is not None and recipe.model == NEW_RNN:
        if not (recipe.resume and Path(recipe.first_phase.output_dir, SUMMARY).exists()):
            train(recipe.first_phase)
        recipe = replace(recipe, model=recipe.first_phase.output_dir)
    with PartialState(cpu=recipe.uses_cpu).main_process_first():
        pairs, validation_pairs = _training_pairs(recipe), datasets.Dataset.from_list(recipe.validation_pairs()) or None
        arguments = recipe.training_arguments(has_validation=validation_pairs is not None)
        set_seed(arguments.seed)
        model = build_model(recipe, pairs)
        examples = Examples(pairs, "train", model, recipe)
        validation = None if validation_pairs is None else Examples(validation_pairs, "validation", model, recipe)
    collator = Collator(model, recipe)
    if isinstance(model, LengthAdapterModel) and not model.length_input.weight.any():
        first_rows = list(islice(examples.rows, _CALIBRATION_ROWS))
        batch = model.prompter.pair_batch(*([row[key] for row in first_rows] for key in ("source_ids", "target_ids")))
        del batch["labels"]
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
        callbacks=[collator, *([EarlyStoppingCallback(patience)] if patience else [])],
    )
    with (
        replacing_run(output, recipe.overwrite_output_dir and not recipe.resume)
        if arguments.should_save
        else nullcontext()
    ):
        trainer.accelerator.wait_for_everyone()
        result = trainer.train(resume_from_checkpoint=last_whole_checkpoint(output) if recipe.resume else None)
        trainer.save_model()
    if recipe.streaming:
        examples.report()
    if arguments.should_save:
        saved_step = trainer.state.best_global_step if arguments.load_best_model_at_end else trainer.state.global_step
        summary = {"dataset": recipe.dataset, "synthetic": recipe.synthetic, "rows": examples.counts, **result.metrics}
        write_json(output / SUMMARY, summary | {"saved_step": saved_step, "log": trainer.state.log_history})
        publish(model, recipe)
    trainer.accelerator.wait_for_everyone()
    return model.eval()


def publish(model: SeqCtlModel, recipe: Recipe) -> None:
    """Upload the finished model, if the recipe asks for that."""
    keys = recipe.trainer
    if keys.get("push_to_hub"):
        options = {"token": "hub_token", "private": "hub_private_repo", "revision": "hub_revision"}
        name = keys.get("hub_model_id") or Path(recipe.output_dir).resolve().name
        model.push_to_hub(name, **{option: keys.get(key) for option, key in options.items()})


def _training_pairs(recipe: Recipe) -> Pairs:
    """The recipe's pairs, followed by its synthetic ones."""
    pairs = recipe.pairs("train")
    if not recipe.synthetic:
        if recipe.noise:
            raise ValueError("noise touches synthetic sources only, and the recipe names no synthetic data sets.")
        return pairs
    if recipe.streaming or recipe.tag_columns:
        raise ValueError("synthetic cannot be combined with streaming or tag_columns.")
    synthetic = [load_synthetic(location, recipe.synthetic_rows, recipe.seed) for location in recipe.synthetic]
    if recipe.swap_synthetic:
        synthetic = [rows.rename_columns({"source": "target", "target": "source"}) for rows in synthetic]
    return datasets.concatenate_datasets([pairs, *synthetic])
