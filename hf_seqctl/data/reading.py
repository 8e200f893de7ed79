"""One file of any format, as a table."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq

from .delimited import DELIMITERS, read_delimited
from .files import format_of, naming_errors, open_bytes, open_text, read_lines
from .tables import TEXT_COLUMNS, Row, Table, Wanted, places
from .workbooks import read_workbook

FORMATS = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".txt")
_OTHER_DOCUMENTS = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".xml", ".arrow", ".tar")
_HEAD_RECORDS = 1000
_PARQUET_BATCH_ROWS = 256


def read_file(path: Path, wanted: Wanted, encoding: str = "utf-8", sheet: str | None = None) -> Table:
    """A file of no known format, such as corpus.de, is plain lines."""
    kind = format_of(path)
    if kind in _OTHER_DOCUMENTS:
        raise ValueError(f"Cannot read {path}: the file types that work are {', '.join(FORMATS)}.")
    if kind == ".xlsx":
        return read_workbook(path, wanted, sheet)
    if kind == ".parquet":
        with naming_errors(path), open_bytes(path) as file:
            schema = pq.read_schema(file)
        return Table(str(path), schema.names, lambda: _parquet_rows(path), schema=schema)
    if kind in (".jsonl", ".ndjson", ".json"):
        columns = {key: None for row in islice(_json_rows(path, encoding), _HEAD_RECORDS) for key in row}
        if not columns:
            raise ValueError(f"{path} is empty.")
        return Table(str(path), list(columns), lambda: _json_rows(path, encoding))
    if kind in (".csv", ".tsv") or _has_header(path, wanted, encoding):
        return read_delimited(path, wanted, encoding)
    name = wanted[0] if wanted[0] in TEXT_COLUMNS else "text"
    return Table(str(path), [name], lambda: ({name: line} for line in plain_lines(path, encoding)))


def plain_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Blank ones too, and split at line feeds only, so that aligned files stay aligned."""
    return (line.rstrip("\r\n") for line in read_lines(path, encoding, newline="\n"))


def _has_header(path: Path, wanted: Wanted, encoding: str) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    labels = re.split(f"[{DELIMITERS}]", next(plain_lines(path, encoding), "").replace('"', ""))
    return len(labels) > 1 and all(places(labels, column) for column in wanted)


def _parquet_rows(path: Path) -> Iterator[Row]:
    with naming_errors(path), open_bytes(path) as file:
        for batch in pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(_PARQUET_BATCH_ROWS):
            yield from batch.to_pylist()


def _json_rows(path: Path, encoding: str) -> Iterator[Row]:
    """One object a line, or one array of them, which is read whole."""
    with open_text(path, encoding) as file:
        start = file.read(100).removeprefix("\ufeff")
        array = start + file.read() if start.lstrip().startswith("[") else None
    for number, text in enumerate([array] if array else read_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            value = json.loads(text.rstrip())
        except json.JSONDecodeError as error:
            raise ValueError(f"Line {number + error.lineno - 1} of {path} is not valid JSON: {error.msg}.") from error
        for row in value if array else [value]:
            if not isinstance(row, dict):
                raise ValueError(f'{path} holds {str(row)[:60]!r} where an object such as {{"source": "..."}} belongs.')
            yield row
