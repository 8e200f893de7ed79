"""Turn a data set of whole dialogues into a folder of (message, reply) pairs.

python recipes/li2016/prepare.py li2017dailydialog/daily_dialog runs/dailydialog
"""

import argparse
from itertools import pairwise
from pathlib import Path

import datasets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", help="a Hub id or a folder")
    parser.add_argument("output", type=Path)
    parser.add_argument("--column", default="dialog", help="the column that holds the list of turns")
    arguments = parser.parse_args()
    for split, rows in datasets.load_dataset(arguments.dialogues).items():
        turns = (pair for dialogue in rows[arguments.column] for pair in pairwise(map(str.strip, dialogue)))
        pairs = datasets.Dataset.from_list([{"source": message, "target": reply} for message, reply in turns])
        pairs.to_json(arguments.output / f"{split}.jsonl", force_ascii=False)


if __name__ == "__main__":
    main()
