"""Rows of ids to a padded batch, with each row's budget and noise."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from transformers import TrainerCallback, TrainerState

from ..data.noise import SYNTHETIC_ORIGINS, Noise
from ..length.planning import NO_LENGTH
from ..length.units import unit_named
from ..models.adapter.modeling_adapter import LengthAdapterModel
from ..models.modeling_seqctl import SeqCtlModel
from ..runtime.backbone import position_window
from ..runtime.teacher_forcing import padded
from .recipe import Recipe


class Collator(TrainerCallback):
    """Every draw depends on the row alone, and noise on the epoch too, so it is the same after a resume and on any
    process. As a callback, it learns the epoch.

    A budget is the target's length plus a little. With the exact length, a pretrained model learns only to stop at
    zero, whatever the words.
    """

    def __init__(self, model: SeqCtlModel, recipe: Recipe) -> None:
        self.model, self.prompter, self.recipe = model, model.prompter, recipe
        tokenizer = model.tokenizer
        unknown = tokenizer.unk_token if tokenizer.unk_token not in (None, tokenizer.eos_token) else "_"
        self.noise = Noise(recipe.noise_replace, recipe.noise_drop, recipe.noise_shuffle, unknown, recipe.seed)

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.noise.epoch = int((state.epoch or 0) + 1e-6)

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        targets = [row["target_ids"] for row in rows]
        batch = self.prompter.pair_batch(self._sources(rows), targets)
        if getattr(self.model.config, "length_method", None):
            meter, unit = self.model.meter, unit_named(self.model.config.length_unit)
            lengths = meter.running_lengths(padded(targets, min(meter.spelling.skipped)), unit)[:, -1].tolist()
            batch["target_length"] = torch.tensor(list(map(self._budget, rows, lengths)))
        return batch

    def _sources(self, rows: Sequence[dict[str, Any]]) -> list[list[int]]:
        sources = [row["source_ids"] for row in rows]
        noised = [
            index for index, row in enumerate(rows) if self.recipe.noise and row.get("origin") in SYNTHETIC_ORIGINS
        ]
        texts = [self.noise.source(rows[index]["source"], rows[index]["target"]) for index in noised]
        window = position_window(self.model.backbone, "encoder") or 2**31
        for index, text, ids in zip(noised, texts, self.prompter.source_ids(texts) if texts else [], strict=True):
            written = 0 if self.prompter.is_encoder_decoder else len(rows[index]["target_ids"])
            room = min(self.recipe.max_source_tokens, window - written)
            sources[index] = ids if len(ids) <= room else self.prompter.shortened_ids(text, room) or sources[index]
        return sources

    def _budget(self, row: dict[str, Any], length: int) -> int:
        rng = random.Random(f"{self.recipe.seed} {row['source_ids']} {row['target_ids']}")
        budget = length + rng.randint(0, self.recipe.length_jitter)
        unplanned = rng.random() < self.recipe.no_budget_rate or budget > self.model.config.max_trained_length
        return NO_LENGTH if unplanned and isinstance(self.model, LengthAdapterModel) else budget
