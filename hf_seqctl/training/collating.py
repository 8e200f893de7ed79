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
from ..models.rnn.modeling_rnn import RnnSeq2SeqForConditionalGeneration
from ..runtime.backbone import position_window
from ..runtime.batching import padded
from .recipe import Recipe


class Collator(TrainerCallback):
    """Every draw depends on the row and the epoch alone, so it is the same after a resume and on any
    process. As a callback, it learns the epoch.

    A budget is the target's length plus a little. With the exact length, a pretrained model learns only to stop at
    zero, whatever the words.
    """

    def __init__(self, model: SeqCtlModel, recipe: Recipe) -> None:
        self.model, self.prompter, self.recipe = model, model.prompter, recipe
        self._is_recurrent, tokenizer = isinstance(model.backbone, RnnSeq2SeqForConditionalGeneration), model.tokenizer
        unknown = tokenizer.unk_token if tokenizer.unk_token not in (None, tokenizer.eos_token) else "_"
        self.noise = Noise(recipe.noise_replace, recipe.noise_drop, recipe.noise_shuffle, unknown, recipe.seed)

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.noise.epoch = int((state.epoch or 0) + 1e-6)

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        places = [place for place, row in enumerate(rows) for _ in row["reference_ids"]]
        sources, targets = self._sources(rows), [ids for row in rows for ids in row["reference_ids"]]
        batch = self.prompter.pair_batch([sources[place] for place in places], targets)
        if len(targets) > len(rows) and self.prompter.is_encoder_decoder and not self._is_recurrent:
            batch |= self.prompter.source_batch(sources) | {"source_rows": torch.tensor(places)}
        if getattr(self.model.config, "length_method", None):
            meter, unit = self.model.meter, unit_named(self.model.config.length_unit)
            lengths = meter.running_lengths(padded(targets, min(meter.spelling.skipped)), unit)[:, -1].tolist()
            batch["target_length"] = torch.tensor(
                list(map(self._budget, map(rows.__getitem__, places), targets, lengths))
            )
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

    def _budget(self, row: dict[str, Any], target: list[int], length: int) -> int:
        rng = random.Random(f"{self.recipe.seed} {row['source_ids']} {target} {self.noise.epoch}")
        budget = length + rng.randint(0, self.recipe.length_jitter)
        budget += round(length * self.recipe.length_slack * rng.random() ** 2)
        unplanned = rng.random() < self.recipe.no_budget_rate or budget > self.model.config.max_trained_length
        return NO_LENGTH if unplanned and isinstance(self.model, LengthAdapterModel) else budget
