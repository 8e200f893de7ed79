"""The commands that only hand their arguments to another package: train, augment and demo."""

import argparse


def train(arguments: argparse.Namespace) -> str | None:
    from accelerate import PartialState

    from ..training import run
    from ..training.recipe import Recipe

    recipe = Recipe.from_file(arguments.recipe, **arguments.overrides)
    run.train(recipe)
    return recipe.output_dir if PartialState().is_main_process else None


def augment(arguments: argparse.Namespace) -> str | None:
    from accelerate import PartialState

    from ..augment import strategy
    from ..augment.recipe import AugmentRecipe

    recipe = AugmentRecipe.from_file(arguments.recipe, **arguments.overrides)
    folder = strategy.augment(recipe)
    return folder if PartialState(cpu=recipe.training_recipe({}).uses_cpu).is_main_process else None


def demo(arguments: argparse.Namespace) -> None:
    from ..demo import launch

    models = arguments.model, arguments.reply_model, arguments.reverse_model
    launch(*models, host=arguments.host, port=arguments.port, share=arguments.share)
