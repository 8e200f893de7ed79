"""A grid of cells as people save it, with titles above the header and blank rows, as a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from .errors import InputError
from .tables import Row, Table, Wanted, places

Cells: TypeAlias = Sequence[Any]

#: How far down a header is looked for.
HEAD_ROWS = 30
_MOST_NAME_WORDS = 4
_MOST_NAME_CHARACTERS = 40
_MOST_NOTE_CELLS = 2
_MOST_TITLE_ROWS = 3


def filled(cells: Cells) -> list[int]:
    return [place for place, value in enumerate(cells) if value is not None and str(value).strip()]


def _width(cells: Cells) -> int:
    return max(filled(cells), default=-1) + 1


def find_header(name: str, head: Sequence[Cells], wanted: Wanted) -> int | None:
    """The row that holds every wanted name, and has only titles and notes above it."""

    def is_below_titles(row: int) -> bool:
        width, above = _width(head[row]), list(map(_width, head[:row]))
        if max(above, default=0) < width or (width == max(above) == 1 and row <= _MOST_TITLE_ROWS):
            return True
        # Below a header of its own width, "text" may be a mere value.
        return not above[-1] and (None not in wanted or width not in above or width == _MOST_NOTE_CELLS)

    rows = [row for row, cells in enumerate(head) if all(places(cells, column) for column in wanted)]
    headers = list(filter(is_below_titles, rows))
    if not headers:
        return None
    first = headers[0]
    if _width(head[first]) <= _MOST_NOTE_CELLS:  # It may be a note, such as "Source, Reuters".
        for row in headers[1:]:
            if _width(head[row]) > _width(head[first]):
                return row
            if _width(head[row]) == _width(head[first]) and list(head[row]) != list(head[first]):
                raise ValueError(f"Row {first + 1} or row {row + 1} of {name} could be the header; remove the other.")
    return first


def usual_width(head: Sequence[Cells]) -> int:
    widths = sorted(filter(None, map(_width, head)))
    return widths[len(widths) // 2] if widths else 0


def likely_header(name: str, head: Sequence[Cells], wanted: Wanted) -> int:
    """For a grid without the wanted names, which will serve only if it has one column and any name will do."""
    width = usual_width(head)
    if not width:
        raise ValueError(f"{name} is empty.")
    row = next(row for row, cells in enumerate(head) if _width(cells) >= width)
    label = str(head[row][filled(head[row])[0]])
    is_text = len(label.split()) > _MOST_NAME_WORDS or len(label) > _MOST_NAME_CHARACTERS or label[-1] in ".!?。"
    is_title = len(head) > row + 2 and not filled(head[row + 1])
    if len(filled(head[row])) == 1 and None in wanted and (is_text or is_title):
        raise InputError(
            f"{name} starts with {label[:60]!r}, which may not be a column name. Put 'source' above the texts.",
            "Or name the column with --column.",
        )
    return row


def grid_table(
    name: str, read: Callable[[], Iterable[Cells]], header_row: int, header: Cells, wanted: Wanted, delimited: bool
) -> Table:
    """In a `delimited` file, a row of the wrong length may be a text that was split, so it is refused."""
    labels = ["" if label is None else str(label) for label in header[: _width(header)]]
    table = Table(name, [], lambda: rows())
    for place, label in enumerate(labels):
        table.columns.append(_key(table, place, label, taken=labels))
    needed = max(table.columns.index(table.column(column)) for column in wanted) + 1
    columns, blank = list(table.columns), "" if delimited else None

    def rows() -> Iterator[Row]:
        for number, cells in islice(enumerate(read(), 1), header_row + 1, None):
            if not filled(cells) and not (delimited and len(columns) == 1 and cells == [""]):  # A cell written as "".
                continue
            beyond = [len(columns) + place for place in filled(cells[len(columns) :])]
            if delimited and (len(cells) < needed or (beyond and len(cells) > len(header))):
                raise ValueError(
                    f"Row {number} of {name} has {len(cells)} cells, and the header has {len(header)}. Put quotes "
                    "around a text that holds the separator or a line break."
                )
            row = dict.fromkeys(columns, blank) | dict(zip(columns, cells, strict=False))
            yield row | {_key(table, place, "", taken=labels): cells[place] for place in beyond}

    return table


def _key(table: Table, place: int, label: str, taken: Sequence[str]) -> str:
    """A name of its own for a column whose label is blank or repeated."""
    if label.strip() and label not in table.columns:
        return label
    key = f"{label.strip() or 'column'}_{place + 1}"
    while key in taken:
        key += "_"
    table.labels[key] = label
    return key
