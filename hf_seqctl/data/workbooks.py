"""Reading and writing xlsx."""

import datetime
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles.numbers import is_datetime

from .errors import InputError
from .files import naming_errors, open_bytes
from .grids import HEAD_ROWS, find_header, grid_table, likely_header, usual_width
from .tables import Table, Wanted, cell_text

_MOST_ROWS = 1_048_576
_MOST_CELL_CHARACTERS = 32_767
_MOST_DIGITS = 15
#: XML cannot hold these, so the format spells them as _x000D_.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_SPELLED_CONTROL = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")


def read_workbook(path: Path, wanted: Wanted, sheet: str | None) -> Table:
    """The named sheet, or the one that has the wanted columns."""
    with _opened(path, data_only=True) as book:
        titles = [page.title for page in book.worksheets if page.sheet_state == "visible" or page.title == sheet]
    if sheet is not None and sheet not in titles:
        raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(titles)}.")
    heads = {title: list(islice(_cells(path, title), HEAD_ROWS)) for title in ([sheet] if sheet else titles)}
    found = {title: row for title, head in heads.items() if (row := find_header(str(path), head, wanted)) is not None}
    choices = list(found) or [title for title, head in heads.items() if usual_width(head)] or list(heads)[:1]
    if len(choices) > 1:
        cause = "several sheets with those columns" if found else "no sheet with those columns"
        raise InputError(
            f"{path} has {cause}: {', '.join(choices)}. Save one as a file of its own.",
            "Or choose one with --dataset-config.",
        )
    title = choices[0]
    row = found[title] if found else likely_header(str(path), heads[title], wanted)
    return grid_table(str(path), lambda: _cells(path, title), row, heads[title][row], wanted, delimited=False)


@contextmanager
def _opened(path: Path, data_only: bool) -> Iterator[Any]:
    with naming_errors(path), open_bytes(path) as file:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
        for page in book.worksheets:
            page.reset_dimensions()  # Some programs save wrong ones.
        yield book


def _cells(path: Path, title: str) -> Iterator[list[Any]]:
    with _opened(path, data_only=True) as values, _opened(path, data_only=False) as formulas:
        for row, typed in zip(values[title].rows, formulas[title].values, strict=True):
            yield list(map(_value, row, typed))


def _value(cell: Any, typed: Any) -> Any:
    """What the cell shows. A formula that was never worked out is its own text."""
    value = typed if cell.value is None and cell.data_type == "n" and isinstance(typed, str) else cell.value
    if isinstance(value, str):
        return _SPELLED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and is_datetime(cell.number_format) == "date":
        return value.date() if value.time() == datetime.time() else value
    return value


def check_fits_sheet(table: Table) -> None:
    """openpyxl would cut a long text without a word."""
    for number, row in enumerate(table, 1):
        if number >= _MOST_ROWS or any(len(cell_text(value)) > _MOST_CELL_CHARACTERS for value in row.values()):
            raise ValueError(
                f"Data row {number} of {table.name} does not fit in xlsx, which holds {_MOST_ROWS:,} rows and "
                f"{_MOST_CELL_CHARACTERS:,} characters a cell. Choose another format for the output."
            )


def write_workbook(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()
    try:
        for row in rows:
            page.append([value if _is_held_exactly(value) else _text_cell(page, cell_text(value)) for value in row])
    finally:  # Saving also removes openpyxl's temporary file.
        book.save(file)


def _is_held_exactly(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**_MOST_DIGITS
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return value is None or (isinstance(value, float) and math.isfinite(value))


def _text_cell(page: Any, text: str) -> Any:
    cell = WriteOnlyCell(page, _CONTROL.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
    cell.data_type = "s"  # Never a formula or an error code.
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # Nor after it is edited.
    return cell
