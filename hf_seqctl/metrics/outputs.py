"""What metrics read, and the form that they all have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Outputs:
    """Generated texts, with whatever else is known about each row.

    `unit` names the unit that counts the texts, or is only a label if their `lengths` are given.
    """

    texts: Sequence[str]
    references: Sequence[Sequence[str]] | None = None
    sources: Sequence[str] | None = None
    budgets: Sequence[int] | None = None
    unit: str = "bytes"
    lengths: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.texts, str) or not len(self.texts):
            raise ValueError("There are no texts to score; pass a list of at least one.")
        for name in ("references", "sources", "budgets", "lengths"):
            if (column := getattr(self, name)) is not None and len(column) != len(self.texts):
                raise ValueError(f"There are {len(self.texts)} texts but {len(column)} {name}.")
        if self.references is not None:
            groups = [[group] if isinstance(group, str) else list(group) for group in self.references]
            if not all(groups):
                raise ValueError(f"Row {groups.index([])} has no reference.")
            object.__setattr__(self, "references", groups)


@dataclass(frozen=True)
class Metric:
    """A function of statistics that add up over rows, which is what resampling and MERT need.

    Attributes:
        statistics: Outputs -> [rows, k].
        combine: The k sums -> the score.
        needs: The columns of `Outputs` that it reads besides the texts.
        of_rows: False if a row's statistics depend on the other rows, as those of distinct-n do.
    """

    statistics: Callable[[Outputs], Array]
    combine: Callable[[Array], float]
    needs: tuple[str, ...] = ()
    of_rows: bool = True
    lower_is_better: bool = False

    def applies_to(self, outputs: Outputs) -> bool:
        return all(getattr(outputs, name) is not None for name in self.needs)

    def rows(self, outputs: Outputs) -> Array:
        if not self.applies_to(outputs):
            raise ValueError(f"This metric needs {' and '.join(self.needs)}.")
        return self.statistics(outputs)

    def score(self, outputs: Outputs) -> float:
        return self.combine(self.rows(outputs).sum(axis=0))


def ratio(sums: Array) -> float:
    return float(sums[0] / sums[1]) if sums[1] else 0.0


def mean_of(values: Callable[[Outputs], Sequence[float]], needs: tuple[str, ...] = (), scale: float = 1.0) -> Metric:
    """The metric that is the mean of one value per row."""
    return Metric(lambda outputs: np.array([(scale * value, 1.0) for value in values(outputs)]), ratio, needs)
