"""Turn the rows in `data/` into a training folder: one row for each source and style, with all its targets.

python recipes/shortening/prepare.py runs/shortening-data
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DATA = Path(__file__).with_name("data")
#: For each job, the style of its targets and of its titles, and the share of rows that get it. The other rows are
#: taught with no style, or as page titles, so that a call with a bare limit does the right thing too.
TARGET_STYLES = {"notice": ("message", 0.5), "speech": ("subtitle", 0.5), "page": ("description", 0.85)}
TITLE_STYLES = {"sentence": ("headline", 0.8)}


def read_rows(split: str) -> Iterator[dict[str, Any]]:
    for path in sorted(DATA.glob(f"{split}-*.jsonl")):
        yield from map(json.loads, path.read_text(encoding="utf-8").splitlines())


def examples(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    rng = random.Random(row["source"])
    for texts, styles, otherwise in ((row["targets"], TARGET_STYLES, ""), (row["titles"], TITLE_STYLES, "title")):
        style, share = styles.get(row["job"], (otherwise, 1.0))
        if texts:
            yield {"source": row["source"], "target": texts, "style": style if rng.random() < share else otherwise}


def write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    write_rows(output / "train.jsonl", [one for row in read_rows("train") for one in examples(row)])


if __name__ == "__main__":
    main()
