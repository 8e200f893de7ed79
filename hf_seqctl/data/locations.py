"""The rows behind a name: a file, a folder of splits or a Hub id."""

import glob
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import datasets
from datasets.data_files import DataFilesDict, get_data_patterns

from .errors import MissingSplitError
from .files import extension, format_of
from .reading import FORMATS, read_file
from .tables import Table, Wanted

Rows: TypeAlias = datasets.Dataset | datasets.IterableDataset


def open_table(
    location: str | Path,
    wanted: Wanted = (None,),
    split: str = "train",
    config: str | None = None,
    encoding: str = "utf-8",
    streaming: bool = False,
) -> Table:
    """`config` is a data set's configuration or a workbook's sheet. `streaming` keeps no copy of a Hub data set."""
    if not (files := local_files(location, split, config)):
        return hub_table(str(location), hub_split(str(location), split, config, streaming))
    tables = [read_file(path, wanted, encoding, config) for path in files]
    if len(tables) == 1:
        return tables[0]
    for table in tables:  # Or a file without a column would pass for empty cells.
        list(map(table.column, wanted))
    schema = tables[0].schema if all(table.schema == tables[0].schema for table in tables) else None
    return replace(tables[0], name=str(location), read=lambda: chain.from_iterable(tables), schema=schema)


def local_files(location: str | Path, split: str, config: str | None = None) -> list[Path]:
    """A single file serves as any split. The list is empty for what only `datasets` can read."""
    path = Path(location)
    if path.is_file():
        return [path]
    if not path.is_dir():
        if format_of(path) in FORMATS or path.is_absolute():
            raise FileNotFoundError(f"{path} does not exist.")
        return []
    card = path / "README.md"
    if card.is_file() and b"\nconfigs:" in card.read_bytes():
        splits = datasets.load_dataset_builder(str(path), config).config.data_files
    else:
        base = glob.escape(str(path.resolve()))
        splits = DataFilesDict.from_patterns(get_data_patterns(base), base)
    _check_split(str(location), split, splits)
    files = [file for file in map(Path, splits[split]) if format_of(file) in FORMATS]
    # Beside train.jsonl, train_statistics.json is not data.
    named = [file for file in files if file.name.removesuffix(extension(file)) == split]
    kinds = {format_of(file) for file in named or files}
    if len(kinds) > 1:
        raise ValueError(f"{path} has {split} files of several types ({', '.join(sorted(kinds))}); name one file.")
    return [file for file in files if format_of(file) in kinds]


def hub_split(name: str, split: str, config: str | None, streaming: bool) -> Rows:
    splits = datasets.load_dataset(name, config, streaming=streaming)
    _check_split(name, split, splits)
    return splits[split]


def hub_table(name: str, rows: Rows) -> Table:
    columns = rows.column_names or list(next(iter(rows), {}))
    batches = rows.with_format("arrow")
    return Table(
        name,
        columns,
        lambda: (row for batch in batches.iter(256) for row in batch.to_pylist()),
        schema=rows.features.arrow_schema if rows.features else None,
    )


def _check_split(name: str, split: str, splits: Collection[str]) -> None:
    if split not in splits:
        raise MissingSplitError(f"{name} has no split {split!r}. Its splits are: {', '.join(map(str, splits))}.")
