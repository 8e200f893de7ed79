"""What can be read from the arguments, and refused, before the library loads."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..length.units import UNITS

_COUNTS = ("batch_size", "num_beams", "max_new_tokens", "max_rows", "max_candidates", "alternatives")
_FILE_FLAGS = ("output", "column", "budget_column", "budget_unit", "keep_column", "overwrite", "dataset_config")
#: No Hub id starts or ends like this.
_PATH = re.compile(r"^[./~]|\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|txt|gz|bz2|xz|zip)$", re.IGNORECASE)


def overrides(flags: Sequence[str]) -> dict[str, str]:
    """`--key value`, `--key=value`, and `--key` alone for true."""
    values: dict[str, str] = {}
    key = None
    for word in flags:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("-", "_")
            values[name], key = (value, None) if equals else ("true", name)
        elif key is None:
            raise ValueError(f"{word!r} follows no flag; put the recipe first, and quote values that hold spaces.")
        else:
            values[key], key = word, None
    return values


def budget(given: dict[str, Any]) -> dict[str, Any]:
    """The budget flags, as arguments of `generate`."""
    keys = ["length_encoding", "length_preset"]
    for unit in UNITS:
        keys += [f"length_{unit}", f"min_length_{unit}"]
        upper, lower = given.get(f"length_{unit}", []), given.get(f"min_length_{unit}", 0)
        _at_least(f"min_{unit}", lower, 0)
        for limit in upper if isinstance(upper, list) else [upper]:
            _at_least(unit, limit, 1)
            if lower > limit:
                raise ValueError(f"--min-{unit} {lower} is above --{unit} {limit}.")
    return {key: given[key] for key in keys if key in given}


def check(arguments: Namespace) -> None:
    given = vars(arguments)
    for key in _COUNTS:
        if given.get(key) is not None:
            _at_least(key, given[key], 1)
    for key in ("length_encoding", "file_encoding"):
        "".encode(given.get(key) or "utf-8")  # A LookupError names an unknown encoding.
    for location in filter(None, map(given.get, ("input", "dataset", "target_file"))):
        if _PATH.search(location) and not Path(location).exists():
            raise FileNotFoundError(f"{location} does not exist.")
    if arguments.command == "generate":
        _check_generate(arguments)


def _check_generate(arguments: Namespace) -> None:
    ladders = [key for key, value in arguments.budget.items() if isinstance(value, list)]
    if arguments.input is None:
        if stray := [key for key in _FILE_FLAGS if getattr(arguments, key)]:
            raise ValueError(f"{_spelled(stray[0])} needs --input.")
        if arguments.text is not None and not arguments.text.strip():
            raise ValueError("The text is empty.")
    elif arguments.text is not None or arguments.lines:
        raise ValueError("--input takes the place of a text and of --lines; give only one.")
    elif arguments.output is None or arguments.json:
        raise ValueError("--input needs --output, a file whose name gives its format, such as out.csv or out.jsonl.")
    elif arguments.output.exists() and not arguments.overwrite:
        raise FileExistsError(f"{arguments.output} exists; give another --output, or pass --overwrite to replace it.")
    elif arguments.plan:
        raise ValueError("--plan takes a text, not --input.")
    elif ladders:
        raise ValueError("With --input, give one budget, or a --budget-column.")
    elif arguments.budget_unit and not arguments.budget_column:
        raise ValueError("--budget-unit needs --budget-column.")


def _at_least(key: str, value: int, least: int) -> None:
    if value < least:
        raise ValueError(f"{_spelled(key)} must be at least {least}, not {value}.")


def _spelled(key: str) -> str:
    return "--" + key.replace("_", "-")
