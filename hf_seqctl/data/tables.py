"""Rows from any source, and how a column and its text are found in them."""

import base64
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from .errors import MissingColumnError
from .files import MOST_ROW_CHARACTERS, TOO_LARGE

Row: TypeAlias = dict[str, Any]
#: Columns that a table must have. None stands for its column of texts, whatever that is called.
Wanted: TypeAlias = Sequence[str | None]
_Item = TypeVar("_Item")

TEXT_COLUMNS = ("source", "text")
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!"}


@dataclass
class Table:
    """Each iteration reads the rows again, one at a time.

    Attributes:
        columns: Those known from the top of the file. Later rows may bring more.
        labels: The header's own spelling of a column whose name is blank or repeated there.
        schema: The column types, if the format has them.
        delimiter, has_bom: How a CSV or TSV file was written.
    """

    name: str
    columns: list[str]
    read: Callable[[], Iterable[Row]]
    labels: dict[str, str] = field(default_factory=dict)
    schema: pa.Schema | None = None
    delimiter: str | None = None
    has_bom: bool = False

    def __iter__(self) -> Iterator[Row]:
        for number, row in enumerate(self.read(), 1):
            if characters(row) > MOST_ROW_CHARACTERS:
                raise ValueError(f"Data row {number} of {self.name} {TOO_LARGE}.")
            yield row

    def column(self, wanted: str | None) -> str:
        """The name that `wanted` has here."""
        labels = [self.labels.get(name, name) for name in self.columns]
        named = [place for place, label in enumerate(labels) if label.strip()]
        found = places(labels, wanted) or (named if wanted is None and len(named) == 1 else [])
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {labels[found[0]]!r}; rename all but one.")
        if not found:
            asked, advice = (repr(wanted), "") if wanted else ("'source' or 'text'", "Choose one with --column.")
            present = [labels[place] for place in named]
            listed = ", ".join(label[:60] for label in present) or "none"
            raise MissingColumnError(f"{self.name} has no column {asked}. Its columns are: {listed}.", advice, present)
        return self.columns[found[0]]


def places(names: Sequence[Any], wanted: str | None) -> list[int]:
    """Where `wanted` is among `names`: as it is spelled or, failing that, whatever the case and spacing."""
    if wanted is None:
        return next(filter(None, (places(names, name) for name in TEXT_COLUMNS)), [])
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if _folded(name) == _folded(wanted)]


def _folded(name: Any) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()


def cell(row: Row, column: str) -> Any:
    """Records may spell a key in their own way, or lack it."""
    if column in row:
        return row[column]
    keys = list(row)
    return next((row[keys[place]] for place in places(keys, column)), None)


def texts_of(value: Any) -> list[str]:
    """A cell as one or more texts for a model, the same however the file spelled accents, margins and line ends."""
    if isinstance(value, list):
        return [text_of(item) for item in value] or [""]
    if isinstance(value, dict | bytes):
        raise ValueError(f"A text was expected, not {str(value)[:60]}.")
    text = "" if value is None or value != value else str(value).strip()
    return ["" if text in _SPREADSHEET_ERRORS else unicodedata.normalize("NFC", text.replace("\r\n", "\n"))]


def text_of(value: Any) -> str:
    """A list is a text in sentences."""
    return " ".join(texts_of(value))


def cell_text(value: Any) -> str:
    """Any value, whole, for a format that holds only text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return "" if value is None else str(value)


def characters(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    return sum(map(characters, value.values() if isinstance(value, dict) else value if type(value) is list else ()))


def chunks(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])
