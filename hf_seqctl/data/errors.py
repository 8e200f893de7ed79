"""Refusals of an input that callers tell apart."""

from collections.abc import Sequence


class InputError(ValueError):
    """`problem` suits any reader. `flag_advice` follows it, and is of no use where there are no flags."""

    def __init__(self, problem: str, flag_advice: str = "") -> None:
        super().__init__(f"{problem} {flag_advice}".strip())
        self.problem = problem


class MissingColumnError(InputError):
    """`columns` are the names that the table does have."""

    def __init__(self, problem: str, flag_advice: str = "", columns: Sequence[str] = ()) -> None:
        super().__init__(problem, flag_advice)
        self.columns = list(columns)


class MissingSplitError(ValueError):
    """The data set has no split of that name."""
