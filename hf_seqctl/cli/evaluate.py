"""Generate for a data set at one or more budgets, and score the texts."""

import argparse
import json
from typing import Any

from ..length.units import UNITS
from ..metrics import Outputs
from ..metrics.report import plot_lengths, score_table, scores_with_intervals
from . import options


def _budgets(arguments: argparse.Namespace) -> list[tuple[str, int | None, dict[str, Any]]]:
    """For each run: the unit, the upper bound and the arguments of the pipeline."""
    bounds = arguments.budget
    units = [name for name in UNITS if f"length_{name}" in bounds]
    if len(units) > 1:
        raise ValueError(f"Give upper bounds in one unit, not in {' and '.join(units)}.")
    runs: list[tuple[str, int | None, dict[str, Any]]] = [
        (unit, limit, bounds | {f"length_{unit}": limit}) for unit in units for limit in bounds[f"length_{unit}"]
    ]
    return runs or [("bytes", None, bounds)]


def _generate(arguments: argparse.Namespace, model: str, rows: list[dict[str, Any]]) -> dict[str, Outputs]:
    write = options.load_pipeline(arguments, model)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    runs = {}
    for unit, limit, budget in _budgets(arguments):
        results = write(sources, progress=True, **budget, **options.search_options(arguments, write))
        texts, budgets = [result["generated_text"] for result in results], limit and [limit] * len(rows)
        runs[f"{limit} {unit}" if limit else "score"] = Outputs(texts, references, sources, budgets or None, unit)
    return runs


def run(arguments: argparse.Namespace) -> str:
    budgeted = _budgets(arguments)[0][1] is not None
    if arguments.plot and not budgeted:
        raise ValueError("--plot needs a budget, such as --bytes 30 50 75.")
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
