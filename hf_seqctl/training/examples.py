"""Pairs of texts to rows of ids."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import datasets

from ..data.loading import Pairs
from ..models.modeling_seqctl import SeqCtlModel
from ..models.rnn.tagging import TaggedText
from ..runtime.backbone import position_window
from ..runtime.prompting import Prompter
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
        options = {
            "prompter": model.prompter,
            "truncate": recipe.truncate_sources,
            "tags": recipe.tag_columns,
            "all_references": recipe.all_references,
            **limits,
        }
        rows = pairs.map(_encode, batched=True, fn_kwargs=options)
        if isinstance(rows, datasets.IterableDataset):
            self.rows = rows.filter(self._count).shuffle(recipe.seed, buffer_size=_SHUFFLE_BUFFER)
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


def source_text(row: Mapping[str, Any], tag_columns: Mapping[str, str]) -> str:
    tags = {feature: row[column] for feature, column in tag_columns.items()}
    return TaggedText(row["source"], **tags) if tags else row["source"]


def _encode(
    batch: dict[str, list[Any]],
    prompter: Prompter,
    truncate: bool,
    tags: Mapping[str, str],
    all_references: bool,
    source_limit: int,
    target_limit: int,
    window: int,
) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {
        "source_ids": [],
        "target_ids": [],
        "reference_ids": [],
        "length": [],
        "status": [],
    }
    for values in zip(*batch.values(), strict=True):
        row = dict(zip(batch, values, strict=True))
        if row.get("style") and row["style"] not in prompter.styles:
            raise ValueError(f"A row has the style {row['style']!r}, which the recipe's styles do not name.")
        styled, (text, stand_ins) = prompter.in_style(row.get("style")), prompter.legible(source_text(row, tags))
        others = [
            other
            for other in row.get("references") or ()
            if all_references and other.strip() not in ("", row["target"])
        ]
        [source], targets = (
            styled.source_ids([text]),
            styled.target_ids([*map(stand_ins.applied, [row["target"], *others])]),
        )
        longest = max(targets, key=prompter.positions)
        room = source_limit if prompter.is_encoder_decoder else min(source_limit, window - len(longest))
        if not row["source"].strip() or not row["target"].strip():
            status = "empty"
        elif prompter.positions(longest) > min(target_limit, window):
            status = "target too long"
        elif prompter.positions(source) <= room:
            status = "used"
        elif truncate and (shortened := styled.shortened_ids(text, room)):
            source, status = shortened, "source shortened"
        else:
            status = "source too long"
        # Both sides are padded, so batches are grouped by the target's length, in bands, and then by the source's.
        length = int(math.log(prompter.positions(longest), _LENGTH_BAND)) * source_limit + prompter.positions(source)
        for column, value in zip(columns.values(), (source, targets[0], targets, length, status), strict=True):
            column.append(value)
    return columns
