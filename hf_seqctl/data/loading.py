"""(source, target) pairs from a Hub id, a folder or a file, through `datasets`."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import datasets

Pairs: TypeAlias = datasets.Dataset | datasets.IterableDataset

_TABLE = {"na_filter": False, "encoding": "utf-8-sig"}
_READERS: dict[str, tuple[str, dict[str, Any]]] = {
    ".jsonl": ("json", {}),
    ".json": ("json", {}),
    ".parquet": ("parquet", {}),
    ".csv": ("csv", _TABLE),
    ".tsv": ("csv", {**_TABLE, "sep": "\t"}),
}


class MissingSplitError(ValueError):
    """The data set has no split of that name."""


@dataclass(kw_only=True)
class DataSource:
    """Where pairs come from.

    Attributes:
        dataset: A Hub id, a folder of `train`, `validation` and `test` files, or one file.
        dataset_config: The configuration of a Hub data set.
        source_column, target_column: The columns to read.
        swap_columns: Read the target as the source and the reverse.
        streaming: Read rows as they are needed, and keep no copy on disk.
    """

    dataset: str
    dataset_config: str | None = None
    source_column: str = "source"
    target_column: str = "target"
    swap_columns: bool = False
    streaming: bool = False

    def load(self, split: str) -> Pairs:
        """The columns `source`, `target` and `references` (a list) of one split. A single file serves as any split."""
        rows = self._open(split)
        found = rows.column_names or list(next(iter(rows), {}))
        wanted = [self.source_column, self.target_column]
        if missing := [name for name in wanted if name not in found]:
            raise ValueError(f"{self.dataset} has no column {missing[0]!r}. Its columns are: {', '.join(found)}.")
        source, target = reversed(wanted) if self.swap_columns else wanted
        references = "references" if "references" in found and target == "target" else target
        text = datasets.Value("string")
        return rows.map(
            _pairs,
            batched=True,
            fn_kwargs={"source": source, "target": target, "references": references},
            remove_columns=found,
            features=datasets.Features(source=text, target=text, references=datasets.List(text)),
        )

    def rows(self, split: str, most: int | None = None) -> list[dict[str, Any]]:
        """The first `most` rows of `load`, in memory."""
        return list(islice(self.load(split), most))

    def _open(self, split: str) -> Pairs:
        path = Path(self.dataset)
        if path.is_file():
            kind = next((suffix.lower() for suffix in reversed(path.suffixes) if suffix.lower() in _READERS), None)
            if kind is None:
                raise ValueError(f"Cannot read {path}: the file types that work are {', '.join(_READERS)}.")
            reader, options = _READERS[kind]
            splits = datasets.load_dataset(reader, data_files=str(path), streaming=self.streaming, **options)
            return splits["train"]
        splits = datasets.load_dataset(self.dataset, self.dataset_config, streaming=self.streaming)
        if split not in splits:
            raise MissingSplitError(f"{self.dataset} has no split {split!r}. Its splits are: {', '.join(splits)}.")
        return splits[split]


def _texts(cell: Any) -> list[str]:
    return ["" if item is None else str(item) for item in (cell if isinstance(cell, list) and cell else [cell or ""])]


def _pairs(batch: dict[str, list[Any]], source: str, target: str, references: str) -> dict[str, list[Any]]:
    """A list-valued source is a text in sentences; a list-valued target is several references."""
    return {
        "source": [" ".join(_texts(cell)) for cell in batch[source]],
        "target": [_texts(cell)[0] for cell in batch[target]],
        "references": [_texts(cell) for cell in batch[references]],
    }
