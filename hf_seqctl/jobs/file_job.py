"""A job from start to finish: check every row, write the output under another name, then rename it."""

import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from ..data.atomic import replace_file
from ..data.files import extension
from ..data.locations import local_files, open_table
from ..data.tables import Row, chunks
from ..data.writing import Output, check_writable, is_delimited, write_file
from ..pipelines import SeqCtlPipeline
from .journal import Journal, open_journal
from .tasks import Task, read_tasks
from .texts import TextMaker

#: Rows are sorted by length, and then written, this many at a time.
_WINDOW = 1024
_CHECKED_AT_ONCE = 64
_ADDED = {
    "generated_text": pa.string(),
    "generated_length": pa.int64(),
    "below_minimum": pa.bool_(),
    "shortened": pa.bool_(),
    "review": pa.string(),
}


@dataclass
class Summary:
    """Counts of rows: all, with no source, below a lower bound, made by an earlier run, shortened, and flagged."""

    rows: int = 0
    empty: int = 0
    below_minimum: int = 0
    resumed: int = 0
    shortened: int = 0
    to_review: int = 0


def generate_file(
    write: SeqCtlPipeline,
    input_path: str | Path,
    output_path: str | Path,
    *,
    column: str | None = None,
    budget_column: str | None = None,
    budget_unit: str = "chars",
    keep_column: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    split: str = "train",
    dataset_config: str | None = None,
    file_encoding: str = "utf-8",
    seed: int | None = None,
    **options: Any,
) -> Summary:
    """Copy the rows of a file, folder or Hub data set, adding each text, its length, `shortened` and `review`.

    The same call resumes a job that was stopped. docs/files.md has the details.

    Args:
        column: The sources; by default the only column, or "source" or "text".
        budget_column: Each row's upper bound, in `budget_unit`.
        keep_column: Each row's terms to keep, separated by semicolons or line breaks.
        overwrite: Replace an existing output. The input is never replaced.
        dataset_config: The configuration of a data set, or the sheet of a workbook.
        seed: Makes sampling repeatable, at any batch size and across a resume.
        options: Arguments of `write`, such as `length_chars=60`.
    """
    output, inputs = Path(output_path), local_files(input_path, split, dataset_config)
    _check_output(output, inputs, overwrite)
    stamps = _stamps(inputs)
    wanted = [column, *filter(None, (budget_column, keep_column))]
    table = open_table(input_path, wanted, split, dataset_config, file_encoding)
    maker = TextMaker(write, options, budget_unit if budget_column else None, seed, defuse=is_delimited(output))

    columns, total = dict.fromkeys(table.columns), 0
    for tasks in chunks(read_tasks(table, column, budget_column, keep_column, maker.ceiling), _CHECKED_AT_ONCE):
        maker.check(tasks, table.name)
        columns |= {name: None for task in tasks for name in task.row}
        total += len(tasks)
    added = _added_columns(columns, bool(maker.budget.lower.any()), maker.own.alternatives)

    summary, (partial, journal_path) = Summary(), _working_files(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    with open_journal(journal_path) as journal, tqdm(total=total, disable=not progress, unit="row") as bar:
        rows = _rows(
            read_tasks(table, column, budget_column, keep_column, maker.ceiling), maker, journal, added, summary, bar
        )
        try:
            if output.exists():  # The rows so far are as private as the file that they will replace.
                partial.touch()
                partial.chmod(output.stat().st_mode | stat.S_IWUSR)
                journal_path.chmod(output.stat().st_mode | stat.S_IWUSR)
            write_file(partial, Output(table, list(columns), added, rows))
            if _stamps(inputs) != stamps:
                raise ValueError(f"{input_path} changed during the job. Run it again; unchanged rows are not redone.")
            _check_output(output, inputs, overwrite)
            replace_file(partial, output)
            journal.clear()
        finally:
            if journal.is_empty():
                partial.unlink(missing_ok=True)
    return summary


def _check_output(output: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse an output that cannot be written, or whose writing would destroy something."""
    check_writable(output)
    partial, journal = _working_files(output)
    for path in inputs:
        if any(target.exists() and target.samefile(path) for target in (output, partial)):
            raise ValueError(f"Writing {output} would replace the input {path}; give the output another name.")
    if output.is_dir():
        raise IsADirectoryError(f"{output} is a folder; give the output another name.")
    for path in [output] if journal.exists() else [output, partial]:
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; pass --overwrite to replace it.")


def _working_files(output: Path) -> tuple[Path, Path]:
    """For out.csv: out.partial.csv and out.csv.resume."""
    ending = extension(output)
    partial = output.with_name(f"{output.name.removesuffix(ending)}.partial{ending}")
    return partial, output.with_name(f"{output.name}.resume")


def _stamps(paths: Iterable[Path]) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)]


def _added_columns(taken: Iterable[str], has_minimum: bool, alternatives: int) -> dict[str, pa.DataType]:
    """An input that has these names, as an earlier output does, keeps them; the new ones end in _2."""
    names = {name: kind for name, kind in _ADDED.items() if has_minimum or name != "below_minimum"}
    names |= {f"alternative_{number}": pa.string() for number in range(1, alternatives + 1)}
    endings = (f"_{number}" if number > 1 else "" for number in count(1))
    ending = next(ending for ending in endings if {name + ending for name in names}.isdisjoint(taken))
    return {name + ending: kind for name, kind in names.items()}


def _rows(
    tasks: Iterable[Task], maker: TextMaker, journal: Journal, added: Iterable[str], summary: Summary, bar: tqdm
) -> Iterator[Row]:
    def advance(rows: int, resumed: bool) -> None:
        summary.resumed += rows * resumed
        bar.update(rows)

    for window in chunks(tasks, _WINDOW):
        for task, made in zip(window, maker.texts(window, journal, advance), strict=True):
            text = made["text"]
            short = not maker.budget.reached(0, text)
            summary.rows += 1
            summary.empty += not task.source
            summary.below_minimum += short and bool(task.source)
            summary.shortened += made["shortened"]
            summary.to_review += bool(made["review"])
            cells = [text, maker.length(text), *[short] * bool(maker.budget.lower.any()), made["shortened"]]
            cells += [" ".join(made["review"]), *made["alternatives"]]
            yield task.row | dict(zip_longest(added, cells, fillvalue=""))
