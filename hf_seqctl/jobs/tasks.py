"""What each row of an input asks for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..data.tables import Row, Table, cell, text_of
from ..length.budget import UNBOUNDED


@dataclass(frozen=True)
class Task:
    """`number` counts the rows from 1. `limit` is the row's own budget, if it has one, and `terms` are to be kept."""

    number: int
    row: Row
    source: str
    limit: int | None
    terms: tuple[str, ...] | None = None


def read_tasks(
    table: Table, column: str | None, budget_column: str | None, keep_column: str | None, ceiling: int | None
) -> Iterator[Task]:
    """`ceiling` bounds every row's budget, and stands in for an empty one."""
    column, budget_column = table.column(column), budget_column and table.column(budget_column)
    keep_column = keep_column and table.column(keep_column)
    for number, row in enumerate(table, 1):
        try:
            source = text_of(cell(row, column)).replace("\xa0", " ")
            source.encode()  # JSON can hold half a character, which no tokenizer takes.
            limit = _limit(cell(row, budget_column), budget_column, ceiling) if budget_column and source else None
        except ValueError as error:
            raise ValueError(f"Data row {number} of {table.name}: {error}") from error
        terms = re.split(r"[;\n]", text_of(cell(row, keep_column))) if keep_column else None
        yield Task(number, row, source, limit, None if terms is None else tuple(filter(None, map(str.strip, terms))))


def _limit(value: Any, column: str, ceiling: int | None) -> int:
    text = "" if value is None or value != value else str(value).strip()
    if not text and ceiling is not None:
        return ceiling
    with suppress(ValueError):
        # In much of the world, 1.000 is a thousand.
        if float(text).is_integer() and float(text) >= 1 and not re.fullmatch(r"\d+\.\d{3}", text):
            return min(int(float(text)), ceiling or UNBOUNDED)
    raise ValueError(f"{column!r} must be a whole number of at least 1, in plain digits, not {text[:60]!r}.")
