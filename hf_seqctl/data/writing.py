"""Writing a table's rows, with added columns, in the format of a file's name."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from .files import format_of, open_bytes
from .tables import Row, Table, cell_text, chunks
from .workbooks import check_fits_sheet, write_workbook

_ROW_GROUP = 1024
#: A signed number is not one.
_FORMULA = re.compile(r"\s*([=@](?!\Z)|[+-](?![\d.]*\Z))")


@dataclass(frozen=True)
class Output:
    """`rows` are those of `table` with the `added` columns, of which the first is a text. They are read once."""

    table: Table
    columns: list[str]
    added: dict[str, pa.DataType]
    rows: Iterable[Row]

    def grid(self) -> Iterable[list[Any]]:
        columns = [*self.columns, *self.added]
        header = [self.table.labels.get(name, name) for name in columns]
        return chain([header], ([row.get(name) for name in columns] for row in self.rows))


def is_delimited(path: Path) -> bool:
    return format_of(path) in (".csv", ".tsv")


def defused(text: str) -> str:
    """CSV has no types, so only an apostrophe keeps a spreadsheet from running a text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def check_writable(path: Path) -> None:
    if format_of(path) not in _WRITERS:
        raise ValueError(f"Cannot write {path}: the file types that work are {', '.join(_WRITERS)}.")


def write_file(path: Path, output: Output) -> None:
    with open_bytes(path, "wb") as file:
        _WRITERS[format_of(path)](file, output)


def _text(file: IO[bytes], encoding: str = "utf-8") -> IO[str]:
    """Half a surrogate pair, which JSON can hold, is written as its escape."""
    uncompressed = isinstance(file, io.BufferedWriter)
    return io.TextIOWrapper(file, encoding, errors="backslashreplace", newline="", line_buffering=uncompressed)


def _write_delimited(file: IO[bytes], output: Output, delimiter: str) -> None:
    # Cells that came from such a file mean here what they meant there.
    keeps_cells = output.table.delimiter is not None
    with _text(file, "utf-8-sig" if output.table.has_bom else "utf-8") as text:
        csv.writer(text, delimiter=delimiter).writerows(
            [defused(value) if isinstance(value, str) and not keeps_cells else cell_text(value) for value in cells]
            for cells in output.grid()
        )


def _write_csv(file: IO[bytes], output: Output) -> None:
    _write_delimited(file, output, ";" if output.table.delimiter == ";" else ",")


def _json(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False, default=cell_text)


def _write_json_lines(file: IO[bytes], output: Output) -> None:
    with _text(file) as text:
        text.writelines(_json(row) + "\n" for row in output.rows)


def _write_json(file: IO[bytes], output: Output) -> None:
    with _text(file) as text:
        text.write("[")
        text.writelines(f"{',' if number else ''}\n{_json(row)}" for number, row in enumerate(output.rows))
        text.write("\n]\n")


def _write_lines(file: IO[bytes], output: Output) -> None:
    column = next(iter(output.added))
    with _text(file) as text:
        text.writelines(" ".join(row[column].splitlines()) + "\n" for row in output.rows)


def _write_xlsx(file: IO[bytes], output: Output) -> None:
    check_fits_sheet(output.table)
    write_workbook(file, output.grid())


def _write_parquet(file: IO[bytes], output: Output) -> None:
    known = output.table.schema
    types = {item.name: item.type for item in known} if known else _column_types(output.table, output.columns)
    as_text = [name for name, kind in types.items() if kind is None]
    fields = types | dict.fromkeys(as_text, pa.string()) | output.added
    schema = pa.schema(fields, metadata=known.metadata if known else None)
    with pq.ParquetWriter(file, schema) as writer:
        for rows in chunks(output.rows, _ROW_GROUP):
            texts = [{name: cell_text(row[name]) for name in as_text if row.get(name) is not None} for row in rows]
            writer.write_table(pa.Table.from_pylist(list(map(dict.__or__, rows, texts)), schema))


def _column_types(table: Table, columns: list[str]) -> dict[str, pa.DataType | None]:
    """None for a column whose values share no type."""
    types: dict[str, pa.DataType | None] = dict.fromkeys(columns, pa.null())
    for rows in chunks(table, _ROW_GROUP):
        types = {name: _shared_type(kind, [row.get(name) for row in rows]) for name, kind in types.items()}
    return types


def _shared_type(kind: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    classes = {type(value) for value in values if value is not None}
    # Arrow would drop the time of day from a mix of dates and times.
    if kind is None or (len(classes) > 1 and classes != {int, float}):
        return None
    try:
        schemas = [pa.schema({"": each}) for each in (kind, pa.array(values).type)]
        shared = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    return None if "struct<>" in str(shared) else shared


_WRITERS: dict[str, Callable[[IO[bytes], Output], None]] = {
    ".csv": _write_csv,
    ".tsv": lambda file, output: _write_delimited(file, output, "\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".txt": _write_lines,
}
