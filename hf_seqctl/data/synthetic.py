"""The folder of a synthetic data set.

README.md        the data set card
data/*.parquet   `source`, `target`, `origin`, `line` and `budget`
synthesis.json   the format version, how the rows were made, and counts; written last
"""

import json
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

FORMAT_VERSION = 1
MANIFEST = "synthesis.json"
SCHEMA = pa.schema(
    {"source": pa.string(), "target": pa.string(), "origin": pa.string(), "line": pa.int64(), "budget": pa.int32()}
)


def read_manifest(folder: str | Path) -> dict[str, Any]:
    path = Path(folder) / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a finished synthetic data set: it has no {MANIFEST}.")
    manifest = json.loads(path.read_text(encoding="utf-8"))
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {manifest['format_version']}, newer than ours. Upgrade hf_seqctl."
        )
    return manifest


def load_synthetic(location: str, most: int | None = None, seed: int = 0) -> datasets.Dataset:
    """The rows of a folder or a Hub data set, or a seeded sample of `most`."""
    if Path(location).is_dir() and not read_manifest(location)["counts"].get("kept"):
        raise ValueError(f"{location} has no rows: every output was filtered out. Its {MANIFEST} has the counts.")
    rows = datasets.load_dataset(location, split="train").select_columns(["source", "target", "origin"])
    return rows if most is None or most >= len(rows) else rows.shuffle(seed).select(range(most))
