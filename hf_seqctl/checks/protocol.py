"""What a check is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..constraints.text import TextConstraint


@dataclass(frozen=True)
class Output:
    """A finished text and its source. The other fields are filled where they are known."""

    source: str
    text: str
    restates: bool = True  #: Whether the text should say nothing but what the source does.
    style: str | None = None
    witness: str | None = None  #: How the model's text without the budget begins.
    belief: float | None = None  #: The model's log-probability that the text is finished, where a limit ended it.
    room: int | None = None  #: About how many more characters would have fitted.
    row: int = 0  #: The input of the call that it belongs to.
    ids: Sequence[int] = ()


@dataclass(frozen=True)
class Fault:
    """If no candidate passes, the one with the least weight of faults is returned."""

    reason: str  #: In plain words, for a person.
    weight: float = 10.0
    remedy: "TextConstraint | None" = None  #: Holds in the next search for this row.


class Check:
    """Override `fault`, or `faults` to judge a batch at once."""

    def fault(self, output: Output) -> Fault | str | None:
        raise NotImplementedError(f"{type(self).__name__} must define fault or faults.")

    def faults(self, outputs: Sequence[Output]) -> Sequence[Fault | str | None]:
        return [self.fault(output) for output in outputs]


class ReviewWarning(UserWarning):
    """A person should look at some outputs. `reasons` has those of each of `rows`, their indices in the result."""

    def __init__(self, reasons: Mapping[int, Sequence[str]]) -> None:
        super().__init__(reasons)
        self.reasons, self.rows = dict(reasons), list(reasons)

    def __str__(self) -> str:
        return f"Rows {self.rows} need review. Row {self.rows[0]}: {' '.join(self.reasons[self.rows[0]])}"
