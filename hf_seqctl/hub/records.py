"""What a model's folder says about its training and its scores."""

import json
import logging
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

_SUMMARY = "training_summary.json"
_REPORT_KEYS = {"model", "dataset", "split", "rows", "results"}
#: Copying a folder gives its files slightly different times, in any order.
_CLOCK_SLACK_SECONDS = 5


@dataclass
class Records:
    training: dict[str, Any] = field(default_factory=dict)  #: The summary of `seqctl train`.
    evaluations: list[dict[str, Any]] = field(default_factory=list)  #: Reports of `seqctl evaluate --output`.

    @classmethod
    def read(cls, folder: Path) -> "Records":
        records = cls()
        for path in sorted(folder.glob("*.json")):
            try:
                content = json.loads(path.read_bytes())
            except ValueError as error:
                logger.warning("The card leaves out %s, which is not valid JSON: %s", path.name, error)
                continue
            if path.name == _SUMMARY:
                records.training = content
            elif isinstance(content, dict) and content.keys() >= _REPORT_KEYS:
                if reason := _why_unrelated(path, Path(content["model"])):
                    logger.warning("The card leaves out the scores in %s: %s.", path.name, reason)
                else:
                    records.evaluations.append(content)
        return records

    @property
    def trained_on(self) -> list[str]:
        """The ids or paths of the training data, synthetic sets last."""
        return [name for name in (self.training.get("dataset"), *self.training.get("synthetic", [])) if name]

    def validation(self) -> tuple[int, dict[str, float]]:
        """The step and scores of the last evaluation in training, up to the step whose weights were kept."""
        last_step = self.training.get("saved_step") or math.inf
        entries = [entry for entry in self.training.get("log", []) if "eval_loss" in entry]
        entry = next((entry for entry in reversed(entries) if entry["step"] <= last_step), {"step": 0})
        scores = [key for key in entry if key.startswith("eval_") and not key.endswith(("time", "per_second"))]
        return entry["step"], {key.removeprefix("eval_"): entry[key] for key in scores}


def _why_unrelated(report: Path, model: Path) -> str | None:
    folder = report.parent.resolve()
    # The report names the model as it was typed, perhaps in another directory.
    if not (model.samefile(folder) if model.name and model.exists() else model.name in ("", folder.name)):
        return f"they are those of {model}"
    if report.stat().st_mtime < (folder / "config.json").stat().st_mtime - _CLOCK_SLACK_SECONDS:
        return "the model was saved again after they were measured"
    return None
