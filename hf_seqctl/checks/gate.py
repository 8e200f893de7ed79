"""Choosing among candidates: the first that passes every check wins, and a check runs only when it can matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .protocol import Check, Fault, Output


@dataclass
class Contender:
    output: Output
    pinned: bool = False  #: It keeps its place whatever is wrong with it.
    faults: list[Fault] = field(default_factory=list)
    checks_run: int = 0

    @property
    def weight(self) -> float:
        return sum(fault.weight for fault in self.faults)

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(fault.reason for fault in self.faults))


def leaders(pools: Sequence[Sequence[Contender]], checks: Sequence[Check], count: int) -> list[list[int]]:
    """The places of each pool's best `count`, on which every check has then run. Put costly checks last."""
    while True:
        best = [
            sorted(range(len(pool)), key=lambda place: -1 if pool[place].pinned else pool[place].weight)[:count]
            for pool in pools
        ]
        ahead = [pool[place] for pool, places in zip(pools, best, strict=True) for place in places]
        if (index := min((one.checks_run for one in ahead), default=len(checks))) == len(checks):
            return best
        due = [one for one in ahead if one.checks_run == index]
        for one, fault in zip(due, checks[index].faults([one.output for one in due]), strict=True):
            one.checks_run += 1
            if fault:
                one.faults.append(Fault(fault) if isinstance(fault, str) else fault)
