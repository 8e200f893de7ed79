"""From the flags that several commands share to rows, a pipeline and its arguments."""

import argparse
from dataclasses import replace
from typing import Any

from transformers.utils import logging

from ..mmi.methods import AntiLM, Bidi, as_method
from ..pipelines import SeqCtlPipeline, pipeline
from ..shipped import DEFAULT_MODEL


def read_rows(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    from ..data.loading import DataSource

    keys = ("dataset", "dataset_config", "source_column", "target_column", "target_file", "file_encoding")
    rows = DataSource(**{key: getattr(arguments, key) for key in keys}).rows(arguments.split, arguments.max_rows)
    if not rows:
        raise ValueError(f"The {arguments.split} split of {arguments.dataset} is empty; give at least one row.")
    return rows


def model_name(arguments: argparse.Namespace) -> str:
    return arguments.model or DEFAULT_MODEL


def load_pipeline(arguments: argparse.Namespace, model: str | None = None) -> SeqCtlPipeline:
    logging.disable_progress_bar()
    settings = _given(prompt_prefix=arguments.prefix, device=arguments.device, fast=arguments.fast)
    return pipeline(model or model_name(arguments), trust_remote_code=arguments.trust_remote_code, **settings)


def search_options(arguments: argparse.Namespace, write: SeqCtlPipeline) -> dict[str, Any]:
    """Arguments of the pipeline, other than the budget."""
    method = _mmi_method(arguments, as_method(write.settings().get("mmi")))
    options = _given(
        **{
            key: getattr(arguments, key)
            for key in ("batch_size", "num_beams", "max_new_tokens", "temperature", "top_p", "seed", "style", "checks")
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
