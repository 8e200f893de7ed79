"""Results that outlive a killed process."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any


class Journal:
    """JSON values, each kept under everything that it was made from, so that none can be stale."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> Any:
        found = self._database.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
        return found and json.loads(found[0])

    def save(self, values: Mapping[str, Any]) -> None:
        """All of them or, if the process dies, none."""
        with self._database:
            pairs = [(key, json.dumps(value)) for key, value in values.items()]
            self._database.executemany("REPLACE INTO results VALUES (?, ?)", pairs)

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM results")

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM results LIMIT 1").fetchone() is None


def key_of(*made_from: Any) -> str:
    return hashlib.sha256(json.dumps(made_from, sort_keys=True, default=repr).encode()).hexdigest()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """One process holds it at a time. The file is removed if it is left empty."""
    spent = False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT); COMMIT"
            )
            journal = Journal(database)
            try:
                yield journal
            finally:
                spent = journal.is_empty()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OSError(f"{path} is held by a job that is still running.") from error
        raise OSError(f"Cannot keep the job's progress in {path}: {error}.") from error
    finally:
        if spent:
            path.unlink()
