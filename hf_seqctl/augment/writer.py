"""One shard of real texts to synthetic pairs: budgets, generation and filters."""

import math
import random
import statistics
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transformers import set_seed

from ..length.budget import LengthWarning
from ..length.units import unit_named
from ..pipelines import SeqCtlPipeline
from ..runtime.backbone import position_window
from .settings import SynthesisSettings

#: A budget that never binds. With it, `generate` gives stock's texts from our quicker loop.
_LOOSE_BYTES = 10**8
#: Added to both lengths before they are compared, as short texts vary by a large factor.
_SIZE_SMOOTHING = 10


@dataclass(frozen=True)
class PairWriter:
    """`origin` is "forward" if the real texts are sources, and "backward" if they are targets."""

    write: SeqCtlPipeline
    settings: SynthesisSettings
    origin: str
    max_input_tokens: int
    max_output_tokens: int

    def pairs(self, texts: Sequence[str], first_line: int, seed: int) -> tuple[list[dict[str, Any]], Counter[str]]:
        """The pairs to keep, and what became of every output and every skipped text."""
        set_seed(seed)
        rng, counts, jobs = random.Random(seed), Counter[str](), []
        model = self.write.model
        window = position_window(model.backbone, "encoder") or math.inf
        limit = min(self.max_input_tokens, window - self.max_output_tokens * (not model.config.is_encoder_decoder))
        for line, (text, ids) in enumerate(zip(texts, model.prompter.source_ids(texts), strict=True), first_line):
            if not text.strip() or model.prompter.positions(ids) > limit:
                counts["input too long" if text.strip() else "empty input"] += 1
            else:
                jobs += [(line, text, *bounds) for bounds in self._bounds(text, rng)]
        results = self._generate(jobs) if jobs else []
        ratios = [_ratio(job[1], result["generated_text"]) for job, result in zip(jobs, results, strict=True)]
        usual = statistics.median(ratios or [1.0])
        rows: dict[tuple[int, str], dict[str, Any]] = {}
        for (line, text, _, upper), result, ratio in zip(jobs, results, ratios, strict=True):
            written = result["generated_text"].strip()
            fault = self._fault(text, written, ratio / usual, result.get("below_minimum", False))
            fault = fault or ("flagged" if self.settings.drop_flagged and result["review"] else None)
            counts[fault or ("duplicate" if (line, written) in rows else "kept")] += 1
            if fault is None:
                source, target = (text, written) if self.origin == "forward" else (written, text)
                row = {"source": source, "target": target, "origin": self.origin, "line": line, "budget": upper}
                rows.setdefault((line, written), row)
        return list(rows.values()), counts

    def _bounds(self, text: str, rng: random.Random) -> list[tuple[int, int | None]]:
        settings = self.settings
        if settings.relative_range:
            return [relative_bounds(unit_named(settings.budget_unit).count(text), *settings.relative_range)]
        if settings.budget_share:
            length = unit_named(settings.budget_unit).count(text)
            return [
                (0, max(round(length * rng.uniform(*settings.budget_share)), 1))
                for _ in range(settings.budgets_per_text)
            ]
        if settings.budget_range:
            return [(0, rng.randint(*settings.budget_range)) for _ in range(settings.budgets_per_text)]
        return [(0, None)]

    def _generate(self, jobs: list[tuple[int, str, int, int | None]]) -> list[dict[str, Any]]:
        settings = self.settings
        _, texts, lower, upper = map(list, zip(*jobs, strict=True))
        options: dict[str, Any] = {"num_beams": settings.synthesis_beams, "do_sample": settings.sample}
        if settings.sample:
            options |= {"num_beams": 1, "top_k": 0}
        if settings.has_budgets:
            options |= {f"min_length_{settings.budget_unit}": lower, f"length_{settings.budget_unit}": upper}
        else:
            options |= {"length_bytes": _LOOSE_BYTES, "max_new_tokens": self.max_output_tokens}
            options["checks"] = None if settings.drop_flagged else "none"
        with warnings.catch_warnings(action="ignore", category=LengthWarning):  # They are counted.
            return self.write(texts, settings.synthesis_batch_size, **options | settings.synthesis_options)

    def _fault(self, text: str, written: str, unusual: float, below_minimum: bool) -> str | None:
        prompter, factor = self.write.model.prompter, self.settings.max_size_factor or math.inf
        if not written:
            return "empty"
        if written.casefold().split() == text.casefold().split():
            return "copied"
        if self.settings.has_budgets:
            return "mis-sized" if below_minimum else None
        ran_to_the_limit = prompter.positions(prompter.target_ids([written])[0]) > self.max_output_tokens
        return "mis-sized" if ran_to_the_limit or not 1 / factor <= unusual <= factor else None


def relative_bounds(length: int, low: float, high: float) -> tuple[int, int]:
    """The whole numbers from `low` to `high` times `length`."""
    upper = max(math.floor(round(high * length, 6)), 1)
    return min(math.ceil(round(low * length, 6)), upper), upper


def _ratio(text: str, written: str) -> float:
    return (len(written) + _SIZE_SMOOTHING) / (len(text) + _SIZE_SMOOTHING)
