"""Train a model from a YAML recipe. Any recipe key can be overridden by a flag: --max_steps 100."""

import argparse
from collections.abc import Sequence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", help="a YAML file; docs/training.md lists its keys")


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


def run(arguments: argparse.Namespace) -> str | None:
    from accelerate import PartialState

    from ..training.recipe import Recipe
    from ..training.run import train

    recipe = Recipe.from_file(arguments.recipe, **overrides(arguments.extra))
    train(recipe)
    return recipe.output_dir if PartialState().is_main_process else None
