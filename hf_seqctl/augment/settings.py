"""How synthetic pairs are written."""

from dataclasses import dataclass, field
from typing import Any

from ..length.units import unit_named


@dataclass(kw_only=True)
class SynthesisSettings:
    """docs/augmentation.md describes each."""

    synthesis_beams: int = 5
    sample: bool = False
    synthesis_options: dict[str, Any] = field(default_factory=dict)
    synthesis_batch_size: int = 32
    shard_rows: int = 2000
    max_lines: int | None = None
    max_size_factor: float | None = 3.0

    budget_unit: str = "bytes"
    budget_range: list[int] | None = None
    budgets_per_text: int = 1
    relative_range: list[float] | None = None
    budget_share: list[float] | None = None
    drop_flagged: bool = False

    def __post_init__(self) -> None:
        unit_named(self.budget_unit)
        for name in ("synthesis_beams", "synthesis_batch_size", "shard_rows", "budgets_per_text", "max_lines"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value!r}.")
        for name in ("budget_range", "relative_range", "budget_share"):
            ends = getattr(self, name)
            if ends is not None and not (isinstance(ends, list | tuple) and len(ends) == 2 and 0 < ends[0] <= ends[1]):
                raise ValueError(f"{name} must be [low, high], both above 0, not {ends!r}.")
        if sum(map(bool, (self.budget_range, self.relative_range, self.budget_share))) > 1:
            raise ValueError("Give only one of budget_range, relative_range and budget_share.")

    @property
    def has_budgets(self) -> bool:
        return bool(self.budget_range or self.relative_range or self.budget_share)
