"""The text for each task: from the journal if it is there, and from the model if not."""

import hashlib
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import PreTrainedModel

from ..data.tables import chunks
from ..data.writing import defused
from ..generation import OwnOptions
from ..length.budget import UNBOUNDED, Budget, LengthWarning
from ..length.units import unit_named
from ..mmi.methods import as_method
from ..pipelines import SeqCtlPipeline
from .journal import Journal, key_of
from .tasks import Task

#: The journal is saved after this many batches.
_BATCHES_A_CALL = 4

#: A row's `text`, `shortened`, `review` and `alternatives`.
Made = dict[str, Any]


class TextMaker:
    """A pipeline with the arguments of one job.

    Args:
        budget_unit: The unit of the tasks' own limits, if they have any.
        defuse: Whether a text that looks like a formula gets an apostrophe, which then counts towards its length.
    """

    def __init__(
        self, write: SeqCtlPipeline, options: dict[str, Any], budget_unit: str | None, seed: int | None, defuse: bool
    ) -> None:
        self.write, self.options, self.seed, self.defuse = write, options, seed, defuse
        self.settings = write.settings(**options)
        self.own = OwnOptions.read(self.settings, 1)
        if (self.settings.get("num_return_sequences") or 1) > 1:
            raise ValueError("A file gets one text a row, so num_return_sequences must be 1.")
        self.limit_key = budget_unit and f"length_{unit_named(budget_unit).name}"
        #: A saved default gives way to a row's own limit, but an argument does not.
        self.ceiling: int | None = options.get(self.limit_key) if self.limit_key else None
        Budget.parse(options, rows=1)  # Even a bound that the rows' limits replace.
        self.budget = self._budget(self._limits([None]))
        self.length = self._measuring(budget_unit)

    def check(self, tasks: Sequence[Task], input_name: str) -> None:
        """Raise now what the pipeline would raise hours later."""
        try:
            own = OwnOptions.read(self.settings | self._row_options(tasks), len(tasks))
            if not self.settings.get("truncation"):
                self.write.preprocess([task.source for task in tasks], own)
        except ValueError as error:
            if len(tasks) > 1:
                for task in tasks:
                    self.check([task], input_name)
                raise
            cause = re.sub(r"^Input 0", "Its text", str(error))
            raise ValueError(f"Data row {tasks[0].number} of {input_name}: {cause}") from error

    def texts(self, tasks: Sequence[Task], journal: Journal, advance: Callable[[int, bool], None]) -> list[Made]:
        """Sources of like length go together. `advance` hears how many are done, and whether the journal had them."""
        keys = {task.number: key_of(self._made_by, task.number, task.source, task.limit, task.terms) for task in tasks}
        texts = {task.number: journal.get(keys[task.number]) for task in tasks}
        advance(sum(text is not None for text in texts.values()), True)
        missing = sorted((task for task in tasks if texts[task.number] is None), key=lambda task: -len(task.source))
        for group in chunks(missing, _BATCHES_A_CALL * (self.settings.get("batch_size") or 32)):
            for task, made in zip(group, self._generate(group), strict=True):
                texts[task.number] = self._defused(task, made) if self.defuse else made
            journal.save({keys[task.number]: texts[task.number] for task in group})
            advance(len(group), False)
        return list(texts.values())

    def _measuring(self, budget_unit: str | None) -> Callable[[str], int]:
        """In the unit of the rows' own limits, or of the preset, or of the first upper bound."""
        budget, preset = self.budget, self.budget.preset
        if preset is not None and budget_unit is None:
            return lambda text: preset.measure(text)[0]
        bounds = zip(budget.units, budget.upper[0].tolist(), strict=True)
        ranked = sorted(bounds, key=lambda bound: (bound[0].name != budget_unit, bound[1] == UNBOUNDED))
        return ranked[0][0].count if ranked else len

    def _limits(self, limits: Sequence[int | None]) -> dict[str, Any]:
        return {self.limit_key: [limit or UNBOUNDED for limit in limits]} if self.limit_key else {}

    def _budget(self, bounds: dict[str, Any]) -> Budget:
        return Budget.parse(self.settings | bounds, rows=1)

    def _row_options(self, tasks: Sequence[Task]) -> dict[str, Any]:
        has_terms = self.own.has_terms or tasks[0].terms is not None
        return self._limits([task.limit for task in tasks]) | {
            "keep": [[*self.own.terms[0], *(task.terms or ())] for task in tasks] if has_terms else None,
            "seed": None if self.seed is None else [self.seed + task.number for task in tasks],
        }

    def _generate(self, tasks: Sequence[Task], **changes: Any) -> list[Made]:
        with warnings.catch_warnings(action="ignore", category=LengthWarning):  # The output has a column for it.
            results = self.write([task.source for task in tasks], **self.options | self._row_options(tasks) | changes)
        return [
            {
                "text": result["generated_text"],
                "shortened": result["shortened"],
                "review": result["review"],
                "alternatives": [other["generated_text"] for other in result.get("alternatives", ())],
            }
            for result in results
        ]

    def _defused(self, task: Task, made: Made) -> Made:
        """A text that leaves no room for its apostrophe is written again, shorter."""
        budget = self._budget(self._limits([task.limit]))
        while defused(text := made["text"]) != text and not budget.holds(0, defused(text)):
            [made] = self._generate([task], length_chars=len(text) - 1, min_length_chars=0)
        others = [other for other in map(defused, made["alternatives"]) if budget.holds(0, other)]
        return made | {"text": defused(text), "alternatives": others}

    @cached_property
    def _made_by(self) -> str:
        """Everything besides the row that decides a text."""
        model = self.write.model
        settings = {key: value for key, value in self.settings.items() if key not in ("batch_size", "progress")}
        models = [model]
        if (method := as_method(settings.pop("mmi", None))) is not None:
            settings["mmi"] = vars(method) | {method.model_field: None, "tokenizer": None}
            if (second := getattr(method, method.model_field)) is not None:
                prompter = model.helper(second, getattr(method, "tokenizer", None))
                models.append(prompter.backbone)
                settings["mmi"]["prompt"] = prompter.prefix, prompter.suffix
        spelling = model.tokenizer.get_vocab(), model.tokenizer.chat_template
        return key_of(settings, self.limit_key, self.seed, spelling, list(map(_description, models)))


def _description(model: PreTrainedModel) -> list[Any]:
    weights = hashlib.sha256()
    for weight in model.state_dict().values():
        if isinstance(weight, torch.Tensor) and not weight.is_meta:
            weights.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
    return [weights.hexdigest(), model.config, model.generation_config, getattr(model, "fast", False)]
