"""Writing a file, or the files of a folder, so that a stop at any point leaves either the old or the new."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

#: In a folder: new files that are being written, new files that are whole, and the old ones that those make stale.
_WRITING, _WHOLE, _STALE = ".writing", ".whole", ".stale"


def replace_file(new: Path, path: Path) -> None:
    """A file that is replaced keeps its permissions."""
    if path.is_file():
        shutil.copymode(path, new)
    new.replace(path)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(value, indent=1, ensure_ascii=False).encode())


@contextmanager
def whole_files(folder: Path, stale: Iterable[str]) -> Iterator[Path]:
    """Gives a folder to write into. Only once that is whole do its files enter `folder`, in place of those `stale`."""
    finish_writing(folder)
    staged = folder / _WRITING
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    try:
        yield staged
        write_json(staged / _STALE, list(stale))
        staged.rename(folder / _WHOLE)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    finish_writing(folder)


def finish_writing(folder: Path) -> None:
    """Move in the files of a `whole_files` that was stopped after they were whole."""
    staged = folder / _WHOLE
    if not staged.is_dir():
        return
    if (staged / _STALE).exists():
        for name in json.loads((staged / _STALE).read_text(encoding="utf-8")):
            if (path := folder / name).resolve().parent == folder.resolve():
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        (staged / _STALE).unlink()
    for path in [path for path in staged.rglob("*") if path.is_file()]:
        target = folder / path.relative_to(staged)
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, target)
    shutil.rmtree(staged)
