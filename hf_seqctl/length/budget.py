"""Length bounds for each row of a batch, read from `generate`'s keyword arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.nn.functional import pad

from .encodings import bytes_in
from .presets import Preset, preset_named
from .units import UNITS, Unit

UNBOUNDED = 2**30
#: Keywords whose value is a name, which holds for all rows.
_NAME_KEYS = ("length_preset", "length_encoding")


class LengthWarning(UserWarning):
    """Some outputs are shorter than their lower bound; `rows` holds their indices in the result."""

    def __init__(self, rows: Sequence[int]) -> None:
        super().__init__(rows)
        self.rows = list(rows)

    def __str__(self) -> str:
        return f"Rows {self.rows} did not reach their lower length bound. Every upper bound holds."


def bound_keys() -> list[str]:
    """The keywords that take a number, or one for each row."""
    return [f"{prefix}length_{name}" for name in UNITS for prefix in ("", "min_")]


def budget_keys() -> list[str]:
    """Every keyword of a budget."""
    return [*bound_keys(), *_NAME_KEYS]


def _read_bound(key: str, value: Any, rows: int | None, least: int) -> list[int]:
    value = value.tolist() if hasattr(value, "tolist") else value
    per_row = isinstance(value, list | tuple | range)
    if per_row and (not value or (rows is not None and len(value) != rows)):
        raise ValueError(f"{key} has {len(value)} values for {rows} input rows; give one number, or one for each row.")
    values = [item.tolist() if hasattr(item, "tolist") else item for item in value] if per_row else [value]
    for item in values:
        if isinstance(item, bool) or not isinstance(item, int) or item < least:
            raise ValueError(f"{key} must be a whole number of at least {least}, not {item!r}.")
    return [min(item, UNBOUNDED) for item in values]


@dataclass(frozen=True)
class Budget:
    """`lower` and `upper` are [rows, units]. A preset is the last unit."""

    units: tuple[Unit, ...]
    lower: torch.Tensor
    upper: torch.Tensor
    names: Mapping[str, str] = field(default_factory=dict)  #: `length_preset` and `length_encoding`, if given.

    @classmethod
    def parse(cls, options: Mapping[str, Any], rows: int | None = None) -> "Budget":
        """Validate the bounds in `options`. Without `rows`, the lists in it set the number of rows."""
        given = {}
        for key in bound_keys():
            if options.get(key) is not None:
                given[key] = _read_bound(key, options[key], rows, least=0 if key.startswith("min_") else 1)
                rows = len(given[key]) if len(given[key]) > 1 else rows
        names = {key: options[key] for key in _NAME_KEYS if options.get(key) is not None}
        by_name = {name: unit for name, unit in UNITS.items() if {f"length_{name}", f"min_length_{name}"} & set(given)}
        if "length_encoding" in names:  # With no bound on bytes, it still decides which characters are written.
            by_name["bytes"] = bytes_in(names["length_encoding"])
        units = tuple(by_name.values())
        lower = torch.zeros(rows or 1, len(units), dtype=torch.int32)
        upper = torch.full_like(lower, UNBOUNDED)
        for column, unit in enumerate(units):
            lower[:, column] = torch.tensor(given.get(f"min_length_{unit.name}", 0))
            upper[:, column] = torch.tensor(given.get(f"length_{unit.name}", UNBOUNDED))
            if (upper[:, column] < (empty := unit.count(""))).any():
                raise ValueError(f"length_{unit.name} must be at least {empty}, which even an empty text takes.")
        for row, column in (lower > upper).nonzero().tolist():
            name = units[column].name
            raise ValueError(
                f"min_length_{name}={int(lower[row, column])} is above length_{name}={int(upper[row, column])}"
                + (f" in row {row}." if len(lower) > 1 else ".")
            )
        return cls(units, lower, upper, names)._with_preset()

    @property
    def preset(self) -> Preset | None:
        return preset_named(self.names["length_preset"]) if "length_preset" in self.names else None

    def _with_preset(self) -> "Budget":
        if (preset := self.preset) is None:
            return self
        for unit, least in zip(self.units, self.lower.amax(dim=0).tolist(), strict=True):
            if unit is preset.unit and least > preset.limit:
                name = self.names["length_preset"]
                raise ValueError(f"min_length_{unit.name}={least} is above the {preset.limit} of preset {name!r}.")
        lower, upper = pad(self.lower, (0, 1)), pad(self.upper, (0, 1), value=preset.limit)
        return replace(self, units=(*self.units, preset.unit), lower=lower, upper=upper)

    def as_options(self) -> dict[str, Any]:
        """The inverse of `parse`."""
        sides = (("min_length", self.lower), ("length", self.upper))
        units = self.units[:-1] if self.preset else self.units
        bounds = {f"{key}_{unit.name}": side[:, i].tolist() for key, side in sides for i, unit in enumerate(units)}
        return {**bounds, **self.names}

    def __len__(self) -> int:
        return len(self.upper)

    def __getitem__(self, rows: torch.Tensor | slice | list[int]) -> "Budget":
        return Budget(self.units, self.lower[rows], self.upper[rows], self.names)

    def to(self, device: torch.device | str) -> "Budget":
        return Budget(self.units, self.lower.to(device), self.upper.to(device), self.names)

    def spread(self, rows: int) -> "Budget":
        """Repeat each row's bounds over its beams or samples."""
        if rows % len(self):
            raise ValueError(f"The budget has {len(self)} rows, which does not divide the {rows} rows being generated.")
        return self[torch.arange(rows, device=self.upper.device) // (rows // len(self))]

    def counts(self, text: str) -> list[int]:
        return [unit.count(text) for unit in self.units]

    def holds(self, row: int, text: str) -> bool:
        """Whether `text` is within the upper bounds of `row`, in characters that may be written."""
        bounds = zip(self.units, self.upper[row].tolist(), strict=True)
        return all(unit.count(text) <= bound and unit.can_write(text) for unit, bound in bounds)

    def reached(self, row: int, text: str) -> bool:
        """Whether `text` meets the lower bounds of `row`."""
        return all(count >= bound for count, bound in zip(self.counts(text), self.lower[row].tolist(), strict=True))

    def spare_characters(self, row: int, text: str) -> int | None:
        """About how many more characters `row` has room for, at the rate of `text`; None with no upper bound."""
        bounds = zip(self.counts(text), self.upper[row].tolist(), strict=True)
        return min(
            (len(text) * (most - used) // max(used, 1) for used, most in bounds if most < UNBOUNDED), default=None
        )

    def token_limits(self, beyond_lower: int) -> torch.Tensor:
        """[rows]: tokens that the upper bounds cannot outrun or, with none, `beyond_lower` more than the lower need."""
        most = pad(self._in_tokens(self.upper).masked_fill(self.upper == UNBOUNDED, UNBOUNDED), (0, 1), value=UNBOUNDED)
        least = pad(self._in_tokens(self.lower), (0, 1)).amax(dim=1)
        return torch.where((self.upper < UNBOUNDED).any(dim=1), most.amin(dim=1), least + beyond_lower)

    def without_lower_bounds(self) -> "Budget":
        return replace(self, lower=torch.zeros_like(self.lower))

    def _in_tokens(self, bounds: torch.Tensor) -> torch.Tensor:
        return bounds.long() * bounds.new_tensor([unit.max_tokens for unit in self.units])
