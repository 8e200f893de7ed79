"""A file's format and compression, from its name."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from .errors import InputError

#: The most characters in one row of an input, over all its columns.
MOST_ROW_CHARACTERS = 1_000_000
TOO_LARGE = f"has more than {MOST_ROW_CHARACTERS:,} characters, the limit for one row"


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    if mode == "wb":
        raise ValueError("Cannot write a .zip file; use .gz.")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files, not one; unpack it.")
        return archive.open(names[0])


_COMPRESSIONS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, mode: (pa.input_stream if mode == "rb" else pa.output_stream)(path, compression="zstd"),
    ".zip": _open_zip,
}


def extension(path: Path) -> str:
    """All of ".csv.gz", as it is spelled."""
    return Path(path.stem).suffix + path.suffix if path.suffix.lower() in _COMPRESSIONS else path.suffix


def format_of(path: Path) -> str:
    """The ".csv" of "rows.CSV.gz"."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path, mode: str = "rb") -> IO[bytes]:
    return _COMPRESSIONS.get(path.suffix.lower(), open)(path, mode)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Decoders and decompressors do not say which file they failed on."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {getattr(error, 'encoding', 'valid')} text. Save it as UTF-8.",
            "Or name its encoding with --file-encoding, such as cp1252 or utf-16.",
        ) from error
    except (EOFError, OSError, SyntaxError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path} as a {extension(path)} file: {error}") from error


@contextmanager
def open_text(path: Path, encoding: str, newline: str = "") -> Iterator[IO[str]]:
    with naming_errors(path), io.TextIOWrapper(open_bytes(path), encoding, newline=newline) as file:
        yield file


def read_lines(path: Path, encoding: str, newline: str = "") -> Iterator[str]:
    """Lines with their ends, and without a byte-order mark. An endless line is not read to its end."""
    with open_text(path, encoding, newline) as file:
        for number, line in enumerate(iter(lambda: file.readline(MOST_ROW_CHARACTERS + 3), ""), 1):
            if len(line) > MOST_ROW_CHARACTERS + 2:
                raise ValueError(f"Line {number} of {path} {TOO_LARGE}.")
            yield line.removeprefix("\ufeff")
