"""Tune MMI weights by MERT, and save them as the model's defaults."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..generation import merged_options
from ..jobs.journal import key_of
from ..mmi.methods import AntiLM, Bidi
from ..mmi.reranking import Candidate, Lists
from ..models.configuration_seqctl import SeqCtlConfig
from ..models.fingerprints import model_digest
from ..models.modeling_seqctl import SeqCtlModel
from ..shipped import DEFAULT_MODEL, HEADLINE_MODEL
from . import options

_DEFAULT_BEAMS = 10


def _weights_of(name: str) -> str:
    """Tuning rewrites a folder's settings, and leaves its lists true."""
    return model_digest(name, (".safetensors",))


def _lists(
    arguments: argparse.Namespace, model: SeqCtlModel, sources: list[str], method: AntiLM | Bidi, search: dict[str, Any]
) -> Lists:
    """From the --n-best file if it was made from these models, sources and settings."""
    from ..training.mmi_tuning import n_best_lists

    second = method.to_dict()[method.model_field]
    settings = {key: value for key, value in merged_options(model, search).items() if key != "mmi"}
    prompt = (model.config.prompt_prefix, model.config.prompt_suffix)
    key = key_of(
        _weights_of(arguments.model), second and _weights_of(second), method.to_dict(), prompt, settings, sources
    )
    cache: Path | None = arguments.n_best
    if cache and cache.exists():
        saved = json.loads(cache.read_text(encoding="utf-8"))
        if not isinstance(saved, dict) or saved.get("key") != key:
            raise ValueError(f"{cache} was made from other models, rows or settings; give --n-best a new file.")
        return [[Candidate(**candidate) for candidate in group] for group in saved["lists"]]
    lists = n_best_lists(model, sources, method, progress=True, **search)
    if cache:
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps({"key": key, "lists": lists}, default=asdict), encoding="utf-8")
    return lists


def run(arguments: argparse.Namespace) -> str:
    from ..training.mmi_tuning import tune_mmi

    arguments.model = options.model_name(arguments)
    output: Path | None = arguments.output_dir
    if output is None and not _is_our_folder(Path(arguments.model)):
        raise ValueError(
            f"{arguments.model} is not a folder that you saved with hf_seqctl; give --output-dir for the tuned model."
        )
    if output is not None and output.exists() and any(output.iterdir()):
        raise FileExistsError(f"{output} is not empty; give another --output-dir.")
    rows = options.read_rows(arguments)
    write = options.load_pipeline(arguments)
    model, search = write.model, options.search_options(arguments, write) | arguments.budget
    if (method := search.pop("mmi")) is None:
        raise ValueError("Say what to tune: --reverse-model FOLDER for bidi, or --mmi antilm.")
    search.setdefault("num_beams", model.config.generation_defaults.get("num_beams", _DEFAULT_BEAMS))
    # Weights from an earlier tuning must not change the lists.
    untuned = replace(method, weight=arguments.mmi_weight or type(method).weight, length_bonus=0.0)
    sources = [row["source"] for row in rows]
    lists = _lists(arguments, model, sources, untuned, search)
    tuned = tune_mmi(lists, [row["references"] for row in rows], method, arguments.metric, sources)
    model.set_generation_defaults(mmi=tuned.method, num_beams=search["num_beams"])
    if output is None:
        model.config.save_pretrained(arguments.model)
    else:
        model.save_pretrained(output)
    return json.dumps(
        {**tuned.method.to_dict(), "metric": arguments.metric, "before": tuned.before, "after": tuned.after}
    )


def _is_our_folder(folder: Path) -> bool:
    if folder.resolve() in (
        Path(DEFAULT_MODEL).resolve(),
        Path(HEADLINE_MODEL).resolve(),
    ):  # Part of the installed package.
        return False
    config = folder / "config.json"
    return config.is_file() and json.loads(config.read_text()).get("model_type", "").startswith(SeqCtlConfig.model_type)
