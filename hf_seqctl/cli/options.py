"""Flags that several commands share."""

import argparse
from dataclasses import replace
from typing import Any

from transformers import set_seed
from transformers.utils import logging

from ..generation.arguments import STRATEGIES
from ..length.units import UNITS
from ..mmi.methods import AntiLM, Bidi, as_method
from ..pipelines import HEADLINE_MODEL, SeqCtlPipeline, pipeline


def add_flag(parser: Any, name: str, **settings: Any) -> None:
    """A flag that can be spelled with hyphens or with underscores, as recipe keys are."""
    parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"]), **settings)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model and search")
    add_flag(group, "model", default=HEADLINE_MODEL, help="a Hub id or a folder (default: the shipped headline model)")
    add_flag(group, "prefix", help="text to put before each source, in place of the model's own")
    add_flag(group, "device", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    add_flag(group, "trust-remote-code", action="store_true", help="run the model's own code")
    add_flag(group, "truncate", action="store_true", help="keep the start of a source that is too long for the model")
    add_flag(group, "batch-size", type=int, default=32)
    add_flag(group, "num-beams", type=int)
    add_flag(group, "max-new-tokens", type=int)
    add_flag(group, "sample", action="store_true", help="sample; one path unless --num-beams is given")
    add_flag(group, "temperature", type=float)
    add_flag(group, "top-p", type=float)
    add_flag(group, "seed", type=int)
    add_flag(group, "strategy", choices=STRATEGIES, help="how a budget is held (default: fit)")
    group = parser.add_argument_group("MMI")
    add_flag(group, "mmi", choices=("antilm", "bidi", "none"), help="default: what is saved with the model")
    add_flag(group, "reverse-model", help="a model of p(source | reply); implies --mmi bidi")
    add_flag(group, "lm", help="a language model for p(reply); implies --mmi antilm")
    add_flag(group, "mmi-weight", type=float)
    add_flag(group, "length-bonus", type=float)
    add_flag(group, "first-tokens", type=int, help="antilm: how many tokens it acts on")
    add_flag(group, "max-candidates", type=int, help="bidi: how many candidates it reranks")


def add_budget_flags(parser: argparse.ArgumentParser, several: bool = False) -> None:
    group = parser.add_argument_group("budget")
    for name in UNITS:
        add_flag(group, name, type=int, metavar="N", nargs="+" if several else None, help=f"at most N {name}")
        add_flag(group, f"min-{name}", type=int, metavar="N", help=f"at least N {name}")


def add_data_flags(parser: argparse.ArgumentParser, split: str) -> None:
    group = parser.add_argument_group("data")
    add_flag(group, "dataset", required=True, help="a Hub id, a folder or a file")
    add_flag(group, "dataset-config")
    add_flag(group, "split", default=split, help=f"default: {split}")
    add_flag(group, "source-column", default="source")
    add_flag(group, "target-column", default="target")
    add_flag(group, "max-rows", type=int, help="use only the first rows")


def read_rows(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    from ..data.loading import DataSource

    keys = ("dataset", "dataset_config", "source_column", "target_column")
    rows = DataSource(**{key: getattr(arguments, key) for key in keys}).rows(arguments.split, arguments.max_rows)
    if not rows:
        raise ValueError(f"The {arguments.split} split of {arguments.dataset} is empty; give at least one row.")
    return rows


def load_pipeline(arguments: argparse.Namespace, model: str | None = None) -> SeqCtlPipeline:
    logging.disable_progress_bar()
    settings = _given(prompt_prefix=arguments.prefix, device=arguments.device)
    return pipeline(model or arguments.model, trust_remote_code=arguments.trust_remote_code, **settings)


def budget_options(arguments: argparse.Namespace) -> dict[str, Any]:
    upper = {f"length_{name}": getattr(arguments, name) for name in UNITS}
    return _given(**upper, **{f"min_length_{name}": getattr(arguments, f"min_{name}") for name in UNITS})


def search_options(arguments: argparse.Namespace, write: SeqCtlPipeline) -> dict[str, Any]:
    """Arguments of the pipeline, other than the budget."""
    if arguments.seed is not None:
        set_seed(arguments.seed)
    defaults = write.model.config.generation_defaults
    method = _mmi_method(arguments, as_method(defaults.get("mmi")))
    options = _given(
        **{
            key: getattr(arguments, key)
            for key in ("batch_size", "num_beams", "max_new_tokens", "temperature", "top_p")
        },
        length_strategy=arguments.strategy,
    )
    if arguments.sample:
        options = {"num_beams": 1, "do_sample": True} | options
    return options | {"truncation": arguments.truncate, "mmi": method}


def _mmi_method(arguments: argparse.Namespace, saved: AntiLM | Bidi | None) -> AntiLM | Bidi | None:
    """The flags, laid over the saved method if it is of the same kind."""
    implied = "bidi" if arguments.reverse_model else "antilm" if arguments.lm else None
    name = arguments.mmi or implied or (saved.name if saved else "none")
    weights = _given(weight=arguments.mmi_weight, length_bonus=arguments.length_bonus)
    own = {
        "antilm": _given(lm=arguments.lm, first_tokens=arguments.first_tokens),
        "bidi": _given(reverse_model=arguments.reverse_model, max_candidates=arguments.max_candidates),
    }
    if stray := [key for other, keys in own.items() if other != name for key in keys] + [*weights] * (name == "none"):
        raise ValueError(f"{stray[0]} does not apply with --mmi {name}.")
    if name == "none":
        return None
    if saved is not None and saved.name == name:
        return replace(saved, **weights, **own[name])
    if name == "bidi" and not arguments.reverse_model:
        raise ValueError("--mmi bidi needs --reverse-model.")
    return as_method({"method": name, **weights, **own[name]})


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
