"""Train a model from a YAML recipe."""

import argparse

from accelerate import PartialState

from ..training.recipe import Recipe
from ..training.run import train


def run(arguments: argparse.Namespace) -> str | None:
    recipe = Recipe.from_file(arguments.recipe, **arguments.overrides)
    train(recipe)
    return recipe.output_dir if PartialState().is_main_process else None
