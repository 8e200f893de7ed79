"""Generate for a data set at one or more budgets, and score the texts."""

import argparse
from typing import Any, NamedTuple

from ..data.atomic import write_json
from ..extras import is_installed, require
from ..length.budget import Budget
from ..length.encodings import bytes_in
from ..length.presets import Preset
from ..length.units import UNITS
from ..metrics import Outputs
from ..metrics.report import plot_lengths, score_table, scores_with_intervals
from . import options


class _Run(NamedTuple):
    """`budget` holds arguments of the pipeline. The metrics count in `unit`, or as `preset` measures."""

    name: str
    budget: dict[str, Any]
    unit: str = "bytes"
    limit: int | None = None
    preset: Preset | None = None

    def measured(self, texts: list[str]) -> dict[str, Any]:
        """The fields of `Outputs` about length."""
        if self.preset is not None:
            lengths, limits, labels = zip(*map(self.preset.measure, texts), strict=True)
            return {"lengths": lengths, "budgets": limits, "unit": " or ".join(sorted(set(labels)))}
        unit = bytes_in(self.budget.get("length_encoding", "utf-8")) if self.unit == "bytes" else UNITS[self.unit]
        budgets = [self.limit] * len(texts) if self.limit else None
        return {"lengths": list(map(unit.count, texts)), "budgets": budgets, "unit": self.unit}


def _runs(arguments: argparse.Namespace) -> list[_Run]:
    bounds = arguments.budget
    units = [name for name in UNITS if f"length_{name}" in bounds]
    if len(units) > 1:
        raise ValueError(f"Give upper bounds in one unit, not in {' and '.join(units)}.")
    if units:
        key = f"length_{units[0]}"
        return [_Run(f"{limit} {units[0]}", bounds | {key: limit}, units[0], limit) for limit in bounds[key]]
    return [_Run(bounds.get("length_preset", "score"), bounds, preset=Budget.parse(bounds).preset)]


def _generate(arguments: argparse.Namespace, model: str, rows: list[dict[str, Any]]) -> dict[str, Outputs]:
    write = options.load_pipeline(arguments, model)
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    outputs = {}
    for run in _runs(arguments):
        results = write(sources, progress=True, **run.budget, **options.search_options(arguments, write))
        texts = [result["generated_text"] for result in results]
        outputs[run.name] = Outputs(texts, references, sources, **run.measured(texts))
    return outputs


def run(arguments: argparse.Namespace) -> str:
    budgeted = any(run.limit or run.preset for run in _runs(arguments))
    if arguments.plot and not budgeted:
        raise ValueError("--plot needs a budget, such as --bytes 30 50 75.")
    plot = arguments.plot or (arguments.output.with_suffix(".png") if arguments.output and budgeted else None)
    if arguments.plot is None and not is_installed("plots"):
        plot = None
    for extra in ["metrics"] * (arguments.metrics is None) + ["plots"] * bool(plot):
        require(extra)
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
        write_json(arguments.output, report | {"rows": len(rows), "results": results})
    if plot:
        plot_lengths(list(runs.values()), plot)
    return score_table(scores)
