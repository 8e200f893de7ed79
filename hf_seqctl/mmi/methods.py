"""The two MMI methods, as values to pass as `generate(mmi=...)`."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar


class MmiMethod:
    name: ClassVar[str]
    #: The field that holds the method's second model.
    model_field: ClassVar[str]
    weight: float
    length_bonus: float

    def __post_init__(self) -> None:
        for key in ("weight", "length_bonus"):
            value = getattr(self, key)
            if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{type(self).__name__}'s {key} must be a finite number, not {value!r}.")

    def to_dict(self) -> dict[str, Any]:
        """The saved form, which names the second model."""
        saved = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "tokenizer"}  # type: ignore[arg-type]
        if (model := saved[self.model_field]) is not None:
            name = str(model) if isinstance(model, str | Path) else model.name_or_path
            if not name:
                raise ValueError(f"To be a default, {self.model_field} must have a name: save it, and pass its folder.")
            saved[self.model_field] = str(Path(name).resolve()) if Path(name).is_dir() else name
        return {"method": self.name, **saved}


def _check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@dataclass(frozen=True)
class AntiLM(MmiMethod):
    """MMI-antiLM: log p(T|S) - weight * log p(the first tokens of T) + length_bonus * tokens.

    Attributes:
        lm: A model with the same vocabulary, or its name. By default, the main model with an empty source.
        plausibility: A token less likely than this share of the likeliest gains nothing on a more likely one.
    """

    name = "antilm"
    model_field = "lm"

    weight: float = 0.2
    first_tokens: int = 5
    length_bonus: float = 0.0
    lm: Any = None
    plausibility: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("first_tokens", self.first_tokens, 0)
        if not 0 <= self.plausibility <= 1:
            raise ValueError(f"plausibility must be between 0 and 1, not {self.plausibility!r}.")


@dataclass(frozen=True)
class Bidi(MmiMethod):
    """MMI-bidi: reranks an N-best list by log p(T|S) + weight * log p(S|T) + length_bonus * tokens.

    Attributes:
        reverse_model: A model of p(S|T), or its name.
        max_candidates: Rerank only this many of the list, the best by the search's own score.
        tokenizer: The tokenizer of a stock `reverse_model`, if it cannot be loaded by the model's name.
    """

    name = "bidi"
    model_field = "reverse_model"

    reverse_model: Any
    weight: float = 1.0
    length_bonus: float = 0.0
    max_candidates: int | None = None
    tokenizer: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reverse_model is None:
            raise ValueError("Bidi needs a reverse_model: one trained with source and target swapped.")
        if self.max_candidates is not None:
            _check_count("max_candidates", self.max_candidates, 2)


def as_method(value: Any) -> AntiLM | Bidi | None:
    """The method for an `mmi` argument, which may be in its saved form."""
    if value is None or isinstance(value, AntiLM | Bidi):
        return value
    for method in (AntiLM, Bidi):
        if isinstance(value, dict) and value.get("method") == method.name:
            return method(**{key: item for key, item in value.items() if key != "method"})
    raise ValueError(f"mmi must be AntiLM(...), Bidi(...) or None, not {value!r}.")
