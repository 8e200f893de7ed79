"""The one merge of a call's arguments with the model's defaults, and our own arguments among them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from transformers import GenerationConfig

from ..checks.protocol import Check
from ..constraints.protocol import Constraint
from ..constraints.terms import read_terms
from ..constraints.text import TextConstraint
from ..length.budget import Budget, budget_keys
from ..length.presets import STRATEGIES, STYLES
from ..mmi.methods import AntiLM, Bidi, as_method
from .controlled import Controlled

_OTHER_KEYS = ("length_strategy", "repeated_word_penalty", "mmi", "shortlist", "seed", "keep", "checks", "style")
#: These hold objects or change what is returned, so they cannot be saved.
_CALL_KEYS = ("constraints", "backend", "alternatives")


def own_keys() -> list[str]:
    """The arguments that stock `generate` does not have."""
    return [*budget_keys(), *_OTHER_KEYS, *_CALL_KEYS]


def given_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What a call sets, by its `generation_config` and its other arguments."""
    passed = vars(kwargs["generation_config"]) if kwargs.get("generation_config") else {}
    given = {key: value for key, value in passed.items() if value is not None and not key.startswith("_")}
    return given | {key: value for key, value in kwargs.items() if key != "generation_config"}


def merged_options(model: Controlled, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """An argument beats a `generation_config`, which beats our saved defaults, which beat the model's own config."""
    given = given_options(kwargs)
    options = given_options({"generation_config": model.generation_config}) | model.config.generation_defaults | given
    if "max_length" in given and "max_new_tokens" not in given:
        options["max_new_tokens"] = None
    return options


def check_defaults(defaults: Mapping[str, Any]) -> None:
    if unknown := sorted(defaults.keys() - ({*own_keys(), *GenerationConfig().to_dict()} - {*_CALL_KEYS})):
        raise ValueError(f"{unknown[0]!r} is not an argument of generate that can be a default.")
    if OwnOptions.read(defaults, None).own_checks:
        raise ValueError("A check of your own cannot be saved as a default; pass it to the pipeline or to the call.")


@dataclass(frozen=True)
class OwnOptions:
    """Our arguments, checked. `terms` and `seeds` have an entry for each input."""

    budget: Budget
    strategy: str
    repeated_word_penalty: float
    mmi: AntiLM | Bidi | None
    shortlist: bool | None
    seeds: list[int] | None
    terms: list[list[str]]
    has_terms: bool  #: Whether `keep` was given, although these rows may have none.
    style: str | None
    checks: bool | None  #: True for all of ours, False for none, and None for those that suit the model.
    own_checks: list[Check]
    constraints: list[Constraint | TextConstraint]
    backend: Any
    alternatives: int

    @classmethod
    def read(cls, options: Mapping[str, Any], rows: int | None) -> "OwnOptions":
        budget, penalty = Budget.parse(options, rows), options.get("repeated_word_penalty") or 0.0
        if not isinstance(penalty, int | float) or not 0 <= penalty < math.inf:
            raise ValueError(f"repeated_word_penalty must be a finite number of at least 0, not {penalty!r}.")
        if not isinstance(shortlist := options.get("shortlist"), bool | None):
            raise ValueError(f"shortlist must be True, False or None, not {shortlist!r}.")
        if type(alternatives := options.get("alternatives") or 0) is not int or alternatives < 0:
            raise ValueError(f"alternatives must be a whole number of at least 0, not {alternatives!r}.")
        constraints = _listed(options.get("constraints"))
        if not all(isinstance(one, Constraint | TextConstraint) for one in constraints):
            raise ValueError("constraints takes a list of hf_seqctl.TextConstraint or hf_seqctl.Constraint objects.")
        return cls(
            budget,
            _one_of(options, "length_strategy", STRATEGIES) or STRATEGIES[0],
            penalty,
            as_method(options.get("mmi")),
            shortlist,
            _seeds(options.get("seed"), rows),
            read_terms(options.get("keep"), rows),
            bool(options.get("keep")),
            _one_of(options, "style", STYLES) or (budget.preset.style if budget.preset else None),
            *_checks(options.get("checks")),
            constraints,
            options.get("backend"),
            alternatives,
        )

    @property
    def constrains(self) -> bool:
        """Whether something limits or judges the text."""
        return bool(self.budget.units or self.has_terms or self.constraints or self.checks or self.own_checks)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _one_of(options: Mapping[str, Any], key: str, choices: tuple[str, ...]) -> str | None:
    if (value := options.get(key)) not in (None, *choices):
        raise ValueError(f"{key} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def _seeds(seed: Any, rows: int | None) -> list[int] | None:
    if seed is None:
        return None
    seeds = list(seed) if isinstance(seed, list | tuple | range) else [seed] * (rows or 1)
    if len(seeds) != (rows or len(seeds)) or any(type(one) is not int for one in seeds):
        raise ValueError(f"seed must be a whole number, or one for each input row, not {seed!r}.")
    return seeds


def _checks(value: Any) -> tuple[bool | None, list[Check]]:
    levels = {"all": True, "none": False}
    entries = ["all" if value else "none"] if isinstance(value, bool) else _listed(value)
    names = [entry for entry in entries if not isinstance(entry, Check)]
    if len(names) > 1 or not all(isinstance(name, str) and name in levels for name in names):
        raise ValueError(f'checks takes "all", "none", or a list of hf_seqctl.Check objects, not {value!r}.')
    return levels[names[0]] if names else None, [entry for entry in entries if isinstance(entry, Check)]
