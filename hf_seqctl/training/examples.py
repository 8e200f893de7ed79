"""Pairs of texts to batches of ids."""

import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

import datasets
import torch

from ..data.loading import Pairs
from ..length.units import unit_named
from ..models.adapter.length_input import NO_LENGTH
from ..models.adapter.modeling_adapter import LengthAdapterModel
from ..models.modeling_seqctl import SeqCtlModel
from ..runtime.backbone import position_window
from ..runtime.prompting import Prompter
from ..runtime.teacher_forcing import padded
from .recipe import Recipe

logger = logging.getLogger(__name__)

_LEFT_OUT = ("empty", "source too long", "target too long")
_SHUFFLE_BUFFER = 10_000
_LENGTH_BAND = 1.25


class Examples:
    """The usable rows of one split. `counts` says what became of each row; for a stream it grows as rows are read."""

    def __init__(self, pairs: Pairs, name: str, model: SeqCtlModel, recipe: Recipe) -> None:
        self.name = name
        self.counts: Counter[str] = Counter()
        limits = {
            "source_limit": min(recipe.max_source_tokens, position_window(model.backbone, "encoder") or 2**31),
            "target_limit": recipe.max_target_tokens,
            "window": position_window(model.backbone) or 2**31,
        }
        options = {"prompter": model.prompter, "truncate": recipe.truncate_sources, **limits}
        rows = pairs.map(_encode, batched=True, fn_kwargs=options)
        if isinstance(rows, datasets.IterableDataset):
            self.rows = rows.filter(self._count).shuffle(recipe.trainer.get("seed", 42), buffer_size=_SHUFFLE_BUFFER)
            return
        self.counts.update(rows["status"] if len(rows) else [])
        self.rows = rows.filter(_usable, input_columns="status") if len(rows) else rows
        self.report()
        if not len(self.rows):
            raise ValueError(f"The {name} split has no usable rows: {dict(self.counts) or 'it is empty'}.")

    def _count(self, row: dict[str, Any]) -> bool:
        self.counts[row["status"]] += 1
        return _usable(row["status"])

    def forget_stream_counts(self) -> None:
        """Call this after a look at the first rows, which training will read again."""
        if isinstance(self.rows, datasets.IterableDataset):
            self.counts.clear()

    def report(self) -> None:
        changed = [
            f"{count} {'left out' if status in _LEFT_OUT else 'kept'} ({status})"
            for status, count in self.counts.items()
            if status != "used"
        ]
        if changed:
            logger.warning("Of %d %s rows: %s.", self.counts.total(), self.name, ", ".join(changed))


def _usable(status: str) -> bool:
    return status not in _LEFT_OUT


def _encode(
    batch: dict[str, list[str]], prompter: Prompter, truncate: bool, source_limit: int, target_limit: int, window: int
) -> dict[str, list[Any]]:
    sources, targets = prompter.source_ids(batch["source"]), prompter.target_ids(batch["target"])
    statuses = []
    for row, target in enumerate(targets):
        room = source_limit if prompter.is_encoder_decoder else min(source_limit, window - len(target))
        if not batch["source"][row].strip() or not batch["target"][row].strip():
            status = "empty"
        elif len(target) > min(target_limit, window):
            status = "target too long"
        elif len(sources[row]) <= room:
            status = "used"
        elif truncate and (shortened := prompter.shortened_ids(batch["source"][row], room)):
            sources[row], status = shortened, "source shortened"
        else:
            status = "source too long"
        statuses.append(status)
    # Both sides are padded, so batches are grouped by the target's length, in bands, and then by the source's.
    lengths = [
        int(math.log(len(target), _LENGTH_BAND)) * source_limit + len(source)
        for source, target in zip(sources, targets, strict=True)
    ]
    return {"source_ids": sources, "target_ids": targets, "length": lengths, "status": statuses}


class Collator:
    """Pads a batch and, for learned length, gives each row its budget.

    The budget is the target's length plus a little. With the exact length, a model learns only to stop at zero,
    whatever the words. The draw depends on the row alone, so it is the same after a resume and on any process.
    """

    def __init__(self, model: SeqCtlModel, recipe: Recipe) -> None:
        self.model, self.prompter, self.recipe = model, model.prompter, recipe

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        targets = [row["target_ids"] for row in rows]
        batch = self.prompter.pair_batch([row["source_ids"] for row in rows], targets)
        if isinstance(self.model, LengthAdapterModel):
            meter, unit = self.model.meter, unit_named(self.model.config.length_unit)
            lengths = meter.running_lengths(padded(targets, min(meter.spelling.skipped)), unit)[:, -1].tolist()
            batch["target_length"] = torch.tensor(list(map(self._budget, rows, lengths)))
        return batch

    def _budget(self, row: dict[str, Any], length: int) -> int:
        rng = random.Random(f"{self.recipe.trainer.get('seed', 42)} {row['source_ids']} {row['target_ids']}")
        budget = length + rng.randint(0, self.recipe.length_jitter)
        unplanned = rng.random() < self.recipe.no_budget_rate or budget > self.model.config.max_trained_length
        return NO_LENGTH if unplanned else budget
