"""A model's card: only what its config and its folder's records say."""

import json
import re
from pathlib import PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from ..length.budget import Budget
from ..metrics.report import markdown_table, score_table
from .records import Records
from .repository import Repository
from .shims import MUST_INSTALL, auto_class_name

_TASK = "text-generation"
_EXAMPLE = "The council voted on Tuesday to close the harbour bridge for two years."


def model_card(config: Any, records: Records, repository: Repository, tags: list[str]) -> str:
    datasets = {*records.trained_on, *(report["dataset"] for report in records.evaluations)}
    ids = {name for name in datasets if repository.is_on_hub(name, "dataset")}
    base = config.base_model or (config.origin if config.origin and repository.is_on_hub(config.origin) else None)
    sections = [
        f"---\n{_metadata(config, records, repository.id, base, ids, tags).to_yaml()}\n---",
        f"# {repository.id.partition('/')[2]}",
        _description(config, base),
        _usage(config, repository),
        _training(records, ids),
        _results(records, ids),
        "## Limits\n\nAn upper bound on length always holds, and a lower bound can be missed. A very tight budget can "
        "give a fragment. The text can state what its source does not.",
    ]
    return "\n\n".join(sections) + "\n"


def _metadata(
    config: Any, records: Records, repo_id: str, base: str | None, ids: set[str], tags: list[str]
) -> ModelCardData:
    results = [
        EvalResult(
            task_type=_TASK,
            dataset_type=report["dataset"] if report["dataset"] in ids else "local",
            dataset_name=_dataset_name(report["dataset"], ids),
            dataset_split=report["split"],
            metric_type=metric,
            metric_name=metric if budget == "score" else f"{metric} at {budget}",
            metric_value=round(measured["score"], 4),
        )
        for report in records.evaluations
        for budget, result in report["results"].items()
        for metric, measured in result["metrics"].items()
    ]
    return ModelCardData(
        base_model=base if base != repo_id else None,
        base_model_relation="adapter" if config.base_model else None,
        datasets=[name for name in records.trained_on if name in ids] or None,
        eval_results=results or None,
        library_name="hf_seqctl",
        model_name=repo_id.partition("/")[2] if results else None,
        pipeline_tag=_TASK,
        tags=["hf_seqctl", "length-control", *tags],
    )


def _description(config: Any, base: str | None) -> str:
    lines = ["A model whose text fits a limit in bytes, characters or words, saved with hf_seqctl."]
    if config.base_model:
        lines.append(f"It is an adapter for {_code(base)}, which is downloaded with it and has its own licence.")
    elif base:
        lines.append(f"Its weights derive from {_code(base)}, which has its own licence.")
    if method := getattr(config, "length_method", None):
        lines.append(
            f"It plans its text ({method}) for budgets of up to {config.max_trained_length} {config.length_unit}; a "
            "larger budget is only a ceiling."
        )
    settings = {"prompt_prefix": config.prompt_prefix or None, "prompt_suffix": config.prompt_suffix or None}
    saved = [
        f"- {_code(f'{key}={json.dumps(value, ensure_ascii=False)}')}"
        for key, value in (settings | config.generation_defaults).items()
        if value is not None
    ]
    return " ".join(lines) + ("\n\nIts saved settings are:\n\n" + "\n".join(saved) if saved else "")


def _usage(config: Any, repository: Repository) -> str:
    name = json.dumps(repository.id)
    if repository.revision and not repository.create_pr:
        name += f", revision={json.dumps(repository.revision)}"
    unit = getattr(config, "length_unit", "bytes")
    size = min(8 if unit == "words" else 50, getattr(config, "max_trained_length", 50))
    budget = "" if Budget.parse(config.generation_defaults).units else f", length_{unit}={size}"
    auto_class = auto_class_name(config)
    written = "ids[0]" if config.is_encoder_decoder else 'ids[0, inputs["input_ids"].shape[1] :]'
    return f"""\
## Use

{MUST_INSTALL}

```python
import hf_seqctl

write = hf_seqctl.pipeline({name})
print(write("{_EXAMPLE}"{budget}))
```

The stock Auto class loads it too. The code that it runs from this repository only imports the installed package.

```python
from transformers import {auto_class}

model = {auto_class}.from_pretrained({name}, trust_remote_code=True)
prompts = model.prompter.source_ids(["{_EXAMPLE}"])
inputs = model.prompter.source_batch(prompts)
ids = model.generate(**inputs{budget})
print(model.tokenizer.decode({written}, skip_special_tokens=True))
```"""


def _training(records: Records, ids: set[str]) -> str:
    training = records.training
    if not training:
        return "## Training data\n\nNo record of training came with these weights."
    source = " and ".join(_dataset_phrase(name, ids) for name in records.trained_on) or "an unnamed data set"
    rows = ", ".join(f"{count:,} {status}" for status, count in training.get("rows", {}).items())
    return f"## Training data\n\nIt was trained on {source}." + (f" Rows: {rows}." if rows else "")


def _results(records: Records, ids: set[str]) -> str:
    parts = []
    for report in records.evaluations:
        # The baseline is left out: it may be a local model, which means nothing to a reader.
        scores = {
            budget: {name: {key: one[key] for key in ("score", "interval")} for name, one in result["metrics"].items()}
            for budget, result in report["results"].items()
        }
        parts += [
            f"Measured by `seqctl evaluate` on {report['rows']:,} rows of {_dataset_phrase(report['dataset'], ids)} "
            f"(split {_code(report['split'])}), with 95% intervals:",
            score_table(scores),
        ]
    step, validation = records.validation()
    if validation:
        rows = [[name, f"{value:.3f}"] for name, value in validation.items()]
        parts += [f"On the validation rows, at step {step:,} of training:", markdown_table(["metric", "score"], rows)]
    return "\n\n".join(["## Results", *(parts or ["No scores came with these weights."])])


def _dataset_name(name: str, ids: set[str]) -> str:
    """A Hub id, or just the last part of a local path."""
    return name if name in ids else PurePath(name).name or "."


def _dataset_phrase(name: str, ids: set[str]) -> str:
    return f"the {'Hub' if name in ids else 'local'} data set {_code(_dataset_name(name, ids))}"


def _code(text: Any) -> str:
    """A code span, in which no text is markup."""
    text = re.sub(r"[\r\n]", " ", str(text))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
