"""Texts and (source, target) pairs from a Hub id, a folder or a file."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import datasets
from datasets.exceptions import DatasetGenerationError

from .locations import Rows, hub_split, hub_table, local_files, open_table
from .reading import plain_lines
from .tables import Row, Table, cell, text_of, texts_of

Pairs: TypeAlias = Rows

_TEXT = datasets.Value("string")
_FEATURES = {"source": _TEXT, "target": _TEXT, "references": datasets.List(_TEXT)}
#: Part of the cache's key. Raise it when the same file would give other pairs.
_READER_VERSION = 1


def read_texts(
    location: str | Path,
    column: str | None = None,
    split: str = "train",
    config: str | None = None,
    encoding: str = "utf-8",
) -> Iterator[str]:
    """One column, a row at a time: by default the only one, or "source" or "text". An empty cell gives ""."""
    table = open_table(location, [column], split, config, encoding, streaming=True)
    name = table.column(column)
    return (text_of(cell(row, name)) for row in table)


@dataclass(kw_only=True)
class DataSource:
    """Where pairs come from.

    Attributes:
        dataset: A Hub id, a folder of `train`, `validation` and `test` files, or one file.
        dataset_config: The configuration of a Hub data set, or the sheet of a workbook.
        source_column, target_column: The columns to read.
        target_file: Targets, one a line. Then `dataset` is a file of as many sources, one a line.
        file_encoding: The encoding of text files.
        swap_columns: Read the target as the source and the reverse.
        streaming: Read rows as they are needed, and keep no copy on disk.
    """

    dataset: str
    dataset_config: str | None = None
    source_column: str = "source"
    target_column: str = "target"
    target_file: str | None = None
    file_encoding: str = "utf-8"
    swap_columns: bool = False
    streaming: bool = False

    def load(self, split: str, extra_columns: Sequence[str] = ()) -> Pairs:
        """The columns `source`, `target`, `references` (a list) and `extra_columns` of one split.

        A single file serves as any split.
        """
        if not (files := self._files(split)):
            return self._load_from_hub(split, extra_columns)
        source = DataSource(**{item.name: getattr(self, item.name) for item in fields(DataSource)})
        pairs = partial(source._local_pairs, split, tuple(extra_columns))
        features = None if extra_columns else datasets.Features(_FEATURES)
        if next(pairs(), None) is None:
            return datasets.Dataset.from_dict({name: [] for name in (*_FEATURES, *extra_columns)}, features)
        if self.streaming:
            return datasets.IterableDataset.from_generator(pairs, features)
        made_from = (_READER_VERSION, replace(source, dataset=""), tuple(extra_columns), list(map(_digest, files)))
        try:
            return datasets.Dataset.from_generator(
                pairs, features, fingerprint=hashlib.sha256(repr(made_from).encode()).hexdigest()[:32]
            )
        except DatasetGenerationError as error:
            raise ValueError(str(error.__cause__ or error)) from error

    def rows(self, split: str, most: int | None = None) -> list[Row]:
        """The first `most` rows of `load`, in memory."""
        return list(islice(self._local_pairs(split) if self._files(split) else self.load(split), most))

    def _files(self, split: str) -> list[Path]:
        if self.target_file is None:
            return local_files(self.dataset, split, self.dataset_config)
        return [Path(self.dataset), Path(self.target_file)]

    def _local_pairs(self, split: str, extra_columns: Sequence[str] = ()) -> Iterator[Row]:
        if self.target_file is None:
            wanted = [self.source_column, self.target_column, *extra_columns]
            table = open_table(self.dataset, wanted, split, self.dataset_config, self.file_encoding)
        else:
            table = self._aligned_lines(self._files(split))
        yield from map(partial(_pair, names=self._names(table, extra_columns)), table)

    def _aligned_lines(self, files: list[Path]) -> Table:
        counts = [sum(1 for _ in plain_lines(path, self.file_encoding)) for path in files]
        if counts[0] != counts[1]:
            raise ValueError(f"{files[0]} has {counts[0]} lines and {files[1]} has {counts[1]}; they must be aligned.")
        columns = [self.source_column, self.target_column]
        lines = zip(*(plain_lines(path, self.file_encoding) for path in files), strict=True)
        return Table(self.dataset, columns, lambda: (dict(zip(columns, pair, strict=True)) for pair in lines))

    def _load_from_hub(self, split: str, extra_columns: Sequence[str]) -> Pairs:
        rows = hub_split(self.dataset, split, self.dataset_config, self.streaming)
        table = hub_table(self.dataset, rows)
        names = self._names(table, extra_columns)
        extra = {name: (rows.features or {}).get(names[name]) for name in extra_columns}
        features = None if None in extra.values() else datasets.Features(_FEATURES | extra)
        return rows.map(_pair, fn_kwargs={"names": names}, remove_columns=table.columns, features=features)

    def _names(self, table: Table, extra_columns: Sequence[str]) -> dict[str, str]:
        """The table's column for each of ours."""
        wanted = [self.source_column, self.target_column]
        source, target = reversed(wanted) if self.swap_columns else wanted
        references = "references" if "references" in table.columns and target == "target" else target
        names = {name: name for name in extra_columns} | {"source": source, "target": target, "references": references}
        return {ours: table.column(theirs) for ours, theirs in names.items()}


def _pair(row: Row, names: dict[str, str]) -> dict[str, Any]:
    """A list-valued source is a text in sentences; a list-valued target is several references."""
    cells = {ours: cell(row, theirs) for ours, theirs in names.items()}
    source, targets, references = cells.pop("source"), cells.pop("target"), cells.pop("references")
    return {"source": text_of(source), "target": texts_of(targets)[0], "references": texts_of(references), **cells}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return path.name + hashlib.file_digest(file, "sha256").hexdigest()
