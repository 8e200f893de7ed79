"""Generate for a data set at one or more budgets, and score the texts."""

import argparse
import json
from typing import Any, NamedTuple

from ..length.budget import Budget
from ..length.units import UNITS
from ..metrics import Outputs
from ..metrics.report import plot_lengths, score_table, scores_with_intervals
from . import options


class _Run(NamedTuple):
    """`unit` and `limit` are what the metrics know of `budget`, the arguments of the pipeline."""

    name: str
    unit: str
    limit: int | None
    budget: dict[str, Any]


def _runs(arguments: argparse.Namespace) -> list[_Run]:
    bounds = arguments.budget
    units = [name for name in UNITS if f"length_{name}" in bounds]
    if len(units) > 1:
        raise ValueError(f"Give upper bounds in one unit, not in {' and '.join(units)}.")
    runs = [
        _Run(f"{limit} {unit}", unit, limit, bounds | {f"length_{unit}": limit})
        for unit in units
        for limit in bounds[f"length_{unit}"]
    ]
    if units == ["bytes"] and UNITS["bytes"] not in Budget.parse(runs[0].budget).units:
        return [run._replace(unit="chars", limit=None) for run in runs]  # Metrics count bytes in UTF-8 only.
    if runs or (preset := Budget.parse(bounds).preset) is None:
        return runs or [_Run("score", "bytes", None, bounds)]
    unit, limit = (preset.unit.name, preset.limit) if preset.unit.name in UNITS else ("chars", None)
    return [_Run(bounds["length_preset"], unit, limit, bounds)]


def _generate(arguments: argparse.Namespace, model: str, rows: list[dict[str, Any]]) -> dict[str, Outputs]:
    write = options.load_pipeline(arguments, model)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    runs = {}
    for name, unit, limit, budget in _runs(arguments):
        results = write(sources, progress=True, **budget, **options.search_options(arguments, write))
        texts, budgets = [result["generated_text"] for result in results], [limit] * len(rows) if limit else None
        runs[name] = Outputs(texts, references, sources, budgets, unit)
    return runs


def run(arguments: argparse.Namespace) -> str:
    budgeted = _runs(arguments)[0].limit is not None
    if arguments.plot and not budgeted:
        raise ValueError("--plot needs a budget in a plain unit, such as --bytes 30 50 75.")
    plot = arguments.plot or (arguments.output.with_suffix(".png") if arguments.output and budgeted else None)
    for path in filter(None, (arguments.output, plot)):
        if path.exists() and not arguments.overwrite:
            raise FileExistsError(f"{path} exists; pass --overwrite to replace it.")
        path.parent.mkdir(parents=True, exist_ok=True)
    rows = options.read_rows(arguments)
    arguments.model = options.model_name(arguments)
    runs = _generate(arguments, arguments.model, rows)
    baselines = _generate(arguments, arguments.baseline, rows) if arguments.baseline else {}
    scores = {name: scores_with_intervals(run, arguments.metrics, baselines.get(name)) for name, run in runs.items()}
    if arguments.output:
        results = {name: {"metrics": scores[name], "texts": run.texts} for name, run in runs.items()}
        report = {key: getattr(arguments, key) for key in ("model", "baseline", "dataset", "split")}
        report |= {"rows": len(rows), "results": results}
        arguments.output.write_text(json.dumps(report, ensure_ascii=False, indent=1), encoding="utf-8")
    if plot:
        plot_lengths(list(runs.values()), plot)
    return score_table(scores)
