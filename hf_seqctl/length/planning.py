"""The length that a model with learned length aims for under a budget."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .budget import UNBOUNDED, Budget
from .units import Unit

#: Marks a text, or a position, that is told no length.
NO_LENGTH = -1
#: A source that leaves less than this to say has one natural length.
_SHORTEST_GROWN_PLAN = 30


def planned_lengths(
    budget: Budget,
    sources: Sequence[str],
    unit: Unit,
    longest: int,
    source_share: float | None = None,
    grows: bool = False,
) -> Tensor:
    """[rows], in `unit`. A budget above `longest`, or above `source_share` of its source, is only a ceiling.

    With `grows`, such a budget plans for that length, so that more room never gives a shorter text.
    `sources` is empty if they are not known.
    """
    planned = []
    texts = sources or [""] * len(budget)
    for text, lower, upper in zip(texts, budget.lower.tolist(), budget.upper.tolist(), strict=True):
        sample = text or "length "
        # A bound in another unit is converted at the source's own rate.
        rates = [unit.count(sample) / max(other.count(sample), 1) for other in budget.units]
        ceiling = min((b * r for b, r in zip(upper, rates, strict=True) if b < UNBOUNDED), default=UNBOUNDED)
        floor = max((bound * rate for bound, rate in zip(lower, rates, strict=True)), default=0)
        enough = min(longest, source_share * unit.count(text)) if source_share is not None and sources else longest
        if ceiling <= enough:
            planned.append(max(int(ceiling), 1))
        elif grows and budget.units and enough >= max(floor, _SHORTEST_GROWN_PLAN):
            planned.append(int(enough))
        elif 0 < floor <= longest:
            planned.append(int(min(ceiling, max(enough, 1.1 * floor), longest)))
        else:
            planned.append(NO_LENGTH)
    return torch.tensor(planned)
