"""Train with monolingual text from a YAML recipe."""

import argparse

from accelerate import PartialState

from ..augment.recipe import AugmentRecipe
from ..augment.strategy import augment


def run(arguments: argparse.Namespace) -> str | None:
    recipe = AugmentRecipe.from_file(arguments.recipe, **arguments.overrides)
    folder = augment(recipe)
    return folder if PartialState(cpu=recipe.training_recipe({}).uses_cpu).is_main_process else None
