"""A blind reading of the texts that shortening.py and trust.py save.

    python benchmarks/reading.py sheet sheet.jsonl ours.json other.json
    python benchmarks/reading.py tally labels.txt ours.json other.json

The sheet has the texts of all the files, shuffled, with no sign of their system or of any flag. A reader writes a line
for each, "ID LABEL", with one of these labels:

    usable      it could be published as it is
    edit        it is true and finished, but clumsy, or lacks something that there was room for
    unfinished  it stops short, or is not a sentence or a title
    wrong       it misstates or misleads, is garbled, or lacks what its reader must have
    reversed    it loses or adds a negation, and so says the opposite; this counts as wrong too
"""

import argparse
import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from hf_seqctl.metrics.report import markdown_table

LABELS = ("usable", "edit", "unfinished", "wrong", "reversed")


def identity(row: dict[str, Any]) -> str:
    """Equal texts from two systems are read once."""
    return hashlib.sha256(json.dumps([row["case"], row["source"], row["text"]]).encode()).hexdigest()[:6]


def tally(rows: list[dict[str, Any]], labels: dict[str, str]) -> str:
    groups = defaultdict(list)
    for row in rows:
        if label := labels.get(identity(row)) if row["text"].strip() else "wrong":
            for name in (row["case"] if row["case"].endswith("bytes") else row["case"].partition(",")[0], "all"):
                groups[name].append((label, bool(row["review"])))
    lines = []
    for name, group in sorted(groups.items()):
        counts = [sum(label == wanted for label, _ in group) for wanted in LABELS]
        counts.append(sum(flagged for _, flagged in group))
        counts += [
            sum(label in kinds and not flagged for label, flagged in group) for kinds in (LABELS[3:], LABELS[2:3])
        ]
        counts.append(sum(label == "usable" and flagged for label, flagged in group))
        lines.append([name, str(len(group)), *map(str, counts)])
    return markdown_table(
        ["case", "rows", *LABELS, "flagged", "wrong, unflagged", "unfinished, unflagged", "usable, flagged"], lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("sheet", "tally"))
    parser.add_argument("file", type=Path)
    parser.add_argument("texts", nargs="+", type=Path)
    arguments = parser.parse_args()
    systems = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in arguments.texts}
    if arguments.action == "sheet":
        rows = {identity(row): row for rows in systems.values() for row in rows if row["text"].strip()}
        lines = (
            {"id": key, **{field: rows[key][field] for field in ("case", "source", "text")}} for key in sorted(rows)
        )
        arguments.file.write_text(
            "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8"
        )
        return
    labels = dict(line.split()[:2] for line in arguments.file.read_text(encoding="utf-8").splitlines() if line.strip())
    if unknown := set(labels.values()) - set(LABELS):
        raise ValueError(f"Unknown labels: {unknown}.")
    for name, rows_of_system in systems.items():
        print(f"{name}\n{tally(rows_of_system, labels)}")


if __name__ == "__main__":
    main()
