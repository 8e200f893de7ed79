"""The File tab's work. Gradio keeps uploads and results under a secret hash of their content, so no name finds them."""

import copy
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr

from ..data.errors import InputError, MissingColumnError
from ..data.files import naming_errors
from ..data.reading import read_file
from ..data.tables import Row, Table, cell, text_of
from ..jobs import generate_file
from ..pipelines import SeqCtlPipeline
from . import cards
from .inputs import MOST_ROWS, MOST_TEXT_CHARS, MOST_UNPACKED_MB
from .limits import chosen_limit

SUFFIXES = [".csv", ".tsv", ".xlsx", ".jsonl", ".txt"]
INVITATION = "You get your file back, with a text, its length and any reason to review it added to each row."
_PREVIEW_ROWS = 6
_PREVIEW_CHARS = 90


def look_at(upload: str | None) -> tuple[str, Any, Any]:
    """For a new upload: a word about it, its columns, and no download."""
    shown, columns, column = cards.placeholder(INVITATION), [], None
    if upload:
        try:
            table = _opened(Path(upload), None)
            columns, column = table.columns, table.column(None)
            shown = cards.placeholder(f"Found {_counted(len(_checked_rows(table, column)))}. Pick a limit.")
        except MissingColumnError as error:
            columns, shown = error.columns, cards.placeholder("Pick the column that holds your texts.")
        except ValueError as error:
            shown = _problem(error, Path(upload))
    return shown, gr.update(choices=columns, value=column), gr.update(value=None, visible=False)


def fit_file(
    write: SeqCtlPipeline, upload: str | None, column: str | None, preset: str, size: int, unit: str
) -> Iterator[tuple[str, Any]]:
    """What to show, and the download. It yields them so that Gradio copies the result before its folder goes."""
    path, column = Path(upload or "none"), column or None
    with TemporaryDirectory() as folder:
        try:
            if not upload:
                raise ValueError("Upload a file first.")
            limit, table = chosen_limit(preset, size, unit), _opened(path, column)
            column = table.column(column)
            reporting = _with_progress(write, len(_checked_rows(table, column)))
            output = Path(folder) / f"{path.stem[:40]}-fitted{'.csv' if path.suffix.lower() == '.txt' else path.suffix}"
            summary = generate_file(reporting, path, output, column=column, truncation=True, **limit.options)
            counts = _counted(summary.rows) + f", {summary.empty} of them empty" * bool(summary.empty)
            counts += f", and {summary.to_review} to review" * bool(summary.to_review)
            shown = _preview(output, column) + cards.note(
                f"The result has {counts}." + " These are the first." * (summary.rows > _PREVIEW_ROWS)
            )
        except ValueError as error:
            yield _problem(error, path), gr.update(value=None, visible=False)
        else:
            yield shown, gr.update(value=str(output), visible=True)


def _with_progress(write: SeqCtlPipeline, rows: int) -> SeqCtlPipeline:
    """A view of `write` that moves this visitor's progress bar after each batch."""
    progress, done = gr.Progress(), 0

    def postprocess(*arguments: Any) -> Any:
        nonlocal done
        results = write.postprocess(*arguments)
        done += len(results)
        progress((min(done, rows), rows), unit="rows")
        return results

    progress((0, rows), unit="rows")
    view: Any = copy.copy(write)
    view.postprocess = postprocess
    return view


def _opened(path: Path, column: str | None) -> Table:
    if path.suffix.lower() == ".xlsx":
        with naming_errors(path), zipfile.ZipFile(path) as workbook:
            if sum(part.file_size for part in workbook.infolist()) > MOST_UNPACKED_MB * 2**20:
                raise ValueError(f"{path} unpacks to more than {MOST_UNPACKED_MB} MB, which is the most.")
    return read_file(path, [column])


def _checked_rows(table: Table, column: str) -> Sequence[Row]:
    rows = list(islice(table, MOST_ROWS + 1))
    if len(rows) > MOST_ROWS:
        raise ValueError(f"{table.name} has more than {MOST_ROWS} rows. Split it into smaller files.")
    for number, row in enumerate(rows, 1):
        if (length := len(text_of(cell(row, column)))) > MOST_TEXT_CHARS:
            raise ValueError(f"Row {number} has {length:,} characters; the most is {MOST_TEXT_CHARS:,}.")
    return rows


def _counted(rows: int) -> str:
    return f"{rows} row{'s' * (rows != 1)}"


def _preview(output: Path, column: str) -> str:
    rows = islice(read_file(output, [column]), _PREVIEW_ROWS)
    cells = []
    for row in rows:
        *_, text, length, _, review = row.values()
        cells.append([cards.shortened(text_of(cell(row, column)), _PREVIEW_CHARS), text, length, review])
    return cards.table(["Text", "Written to fit", "Length", "Review"], cells)


def _problem(error: ValueError, upload: Path) -> str:
    """Visitors know their files by name, not by where the server keeps them, and they have no flags."""
    message = error.problem if isinstance(error, InputError) else str(error)
    return cards.problem(message.replace(str(upload), upload.name))
