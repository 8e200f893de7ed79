"""Reading CSV and TSV. Every cell is text, so "007" and "NA" stay as they are."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .files import MOST_ROW_CHARACTERS, format_of, open_text, read_lines
from .grids import HEAD_ROWS, filled, find_header, grid_table, likely_header, usual_width
from .tables import Table, Wanted

DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"


def read_delimited(path: Path, wanted: Wanted, encoding: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS))
    delimiters = sorted(DELIMITERS, key=lambda mark: mark != ("\t" if format_of(path) == ".tsv" else ","))
    heads = {mark: _head(path, encoding, mark, skipinitialspace=True) for mark in delimiters}
    # The separator is the one that shows the wanted names, in the widest header.
    found = {mark: row for mark, head in heads.items() if (row := find_header(str(path), head, wanted)) is not None}
    if found:
        delimiter = max(found, key=lambda mark: len(filled(heads[mark][found[mark]])))
        row = found[delimiter]
    else:
        delimiter = max(heads, key=lambda mark: usual_width(heads[mark]))
        row = likely_header(str(path), heads[delimiter], wanted)
    header = (_head(path, encoding, delimiter)[row:] or [[]])[0]
    dialect: dict[str, Any] = {"delimiter": delimiter, "strict": True}
    if len(header) == 1:  # With one column, a comma is part of the text.
        dialect["delimiter"] = _NO_DELIMITER
    elif all(label.startswith(" ") for label in header[1:]):
        dialect["skipinitialspace"], header = True, heads[delimiter][row]
    if delimiter == "\t" and _quotes_are_text(path, encoding, row, len(header), dialect):
        dialect["quoting"] = csv.QUOTE_NONE
    table = grid_table(str(path), lambda: _records(path, encoding, dialect), row, header, wanted, delimited=True)
    with open_text(path, encoding) as file:
        table.delimiter, table.has_bom = delimiter, file.read(1) == "\ufeff"
    return table


def _head(path: Path, encoding: str, delimiter: str, **dialect: Any) -> list[list[str]]:
    lines = islice(read_lines(path, encoding), HEAD_ROWS)
    return list(csv.reader((line[:10_000] for line in lines), delimiter=delimiter, **dialect))


def _records(path: Path, encoding: str, dialect: dict[str, Any]) -> Iterator[list[str]]:
    reader, start = csv.reader(read_lines(path, encoding), **dialect), 1
    try:
        for cells in reader:
            yield cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row at line {start} of {path} cannot be read: {error}. Check that its quotes are closed, and that "
            "a quote inside quotes is doubled."
        ) from error


def _quotes_are_text(path: Path, encoding: str, header_row: int, width: int, dialect: dict[str, Any]) -> bool:
    """Spreadsheets quote the cells of a TSV file, and scripts often do not.

    It is the second kind if each line is a whole row, and quoting would fail or join some of them.
    """
    lines = 0
    for lines, line in enumerate(read_lines(path, encoding), 1):
        if lines > header_row and line.strip() and line.count("\t") != width - 1:
            return False
    try:
        return sum(1 for _ in _records(path, encoding, dialect)) != lines and width > 1
    except ValueError:
        return True
