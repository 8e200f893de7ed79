"""The one trainer, for every model in the project."""

from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import Seq2SeqTrainer

from ..extras import is_installed
from ..length.units import unit_named
from ..metrics import Outputs, compute
from ..metrics.catalogue import PLAIN_METRICS
from ..pipelines import pipeline
from ..runtime.teacher_forcing import IGNORED, label_losses
from .attention_losses import ATTENTION_LOSSES
from .examples import source_text
from .recipe import Recipe


class SeqCtlTrainer(Seq2SeqTrainer):
    """Trains on the batches of `Collator`, and reads and writes our checkpoints."""

    def __init__(self, recipe: Recipe, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recipe = recipe
        weights = {function: getattr(recipe, key) for key, function in ATTENTION_LOSSES.items()}
        self._attention_losses = {function: weight for function, weight in weights.items() if weight}
        if self._attention_losses:
            config = self.model.backbone.config
            if not config.is_encoder_decoder or getattr(config, "attention", None) == "none":
                raise ValueError("Coverage and variance losses need an encoder-decoder that attends to its source.")
            self.model.backbone.set_attn_implementation("eager")  # The only one that returns its weights.
        if recipe.torch_optimizer is not None:
            if not isinstance(optimizer := getattr(torch.optim, recipe.torch_optimizer, None), type):
                raise ValueError(f"torch_optimizer must name a class of torch.optim, not {recipe.torch_optimizer!r}.")
            self.optimizer_cls_and_kwargs = optimizer, {"lr": self.args.learning_rate, **recipe.torch_optimizer_args}
        # The loss is a mean over the tokens of the whole step, however it is split over processes and accumulation.
        self.model_accepts_loss_kwargs = True
        self._loss_shifts_labels = False

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        options = {"output_attentions": True} if self._attention_losses else {}
        losses, outputs = label_losses(model, inputs, self.args.label_smoothing_factor, **options)
        loss, steps = losses.sum(), outputs.get("label_mask", inputs["labels"] != IGNORED)
        for function, weight in self._attention_losses.items():
            attention = outputs.cross_attentions[-1].mean(dim=1)  # The last layer's heads.
            mask = inputs["attention_mask"][inputs.get("source_rows", slice(None))]
            rows = function(attention, outputs.get("source_mask", mask), steps)
            loss = loss + weight * (rows * steps.sum(dim=1)).sum()
        if num_items_in_batch is None:
            loss = loss / steps.sum()
        else:
            processes = self.accelerator.num_processes if self.args.average_tokens_across_devices else 1
            loss = loss * processes / num_items_in_batch
        return (loss, outputs) if return_outputs else loss

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """The length weights start at zero, and may need a higher rate than the pretrained ones."""
        fresh = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        if fresh and self.recipe.length_learning_rate and hasattr(self.model, "length_input"):
            weight = self.model.length_input.weight
            for group in optimizer.param_groups:
                group["params"] = [other for other in group["params"] if other is not weight]
            optimizer.add_param_group({"params": [weight], "lr": self.recipe.length_learning_rate})
        return optimizer

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        """The loss, and metrics of the text generated for the validation rows."""
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        if self.args.predict_with_generate:
            metrics = self._generation_metrics(dataloader.dataset.to_list())
            output.metrics.update({f"{metric_key_prefix}_{name}": value for name, value in metrics.items()})
        return output

    def _generation_metrics(self, rows: list[dict[str, Any]]) -> dict[str, float]:
        """A model with learned length gets the length of each reference as its budget."""
        unit = getattr(self.model.config, "length_method", None) and self.model.config.length_unit
        budgets = [unit_named(unit).count(row["target"]) for row in rows] if unit else None
        with self.accelerator.split_between_processes(list(range(len(rows)))) as mine:
            options: dict[str, Any] = {"batch_size": self.args.eval_batch_size, "truncation": True, "checks": "none"}
            if budgets:
                options[f"length_{unit}"] = [budgets[index] for index in mine]
            else:
                options["max_new_tokens"] = self.args.generation_max_length or self.recipe.max_target_tokens
            if self.args.generation_num_beams:
                options["num_beams"] = self.args.generation_num_beams
            results = pipeline(self.model)(
                [source_text(rows[index], self.recipe.tag_columns) for index in mine], **options
            )
        texts = gather_object([result["generated_text"] for result in results])
        outputs = Outputs(
            texts, [row["references"] for row in rows], [row["source"] for row in rows], budgets, unit or "bytes"
        )
        return compute(outputs, None if is_installed("metrics") else PLAIN_METRICS)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: torch.nn.Module | None = None) -> None:
        self.model.load_weights(resume_from_checkpoint)

    def _load_best_model(self) -> None:
        self.model.load_weights(self.state.best_model_checkpoint)
