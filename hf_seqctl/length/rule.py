"""Which tokens a budget allows next. The processors and our loop all ask here."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .budget import Budget
from .meter import Meter, Tally
from .split_characters import readings
from .utf8 import REPLACEMENT

#: How far the tables can be off for a known tokenizer that tidies spaces or splits a space over tokens.
_TABLE_ERROR = 2
#: How many of a row's doubtful tokens are settled by decoding them, best first. The rest are refused.
_DECODED_PER_ROW = 32


@dataclass(frozen=True)
class Room:
    """The room left in each row of generated `ids`, under that row of `budget`."""

    meter: Meter
    budget: Budget
    ids: Tensor
    tally: Tally

    @classmethod
    def measure(cls, meter: Meter, budget: Budget, ids: Tensor) -> "Room":
        return cls(meter, budget, ids, meter.tally(ids, budget.units))

    def __getitem__(self, rows: Tensor) -> "Room":
        return Room(self.meter, self.budget[rows], self.ids[rows], self.tally[rows])

    @cached_property
    def between_characters(self) -> Tensor:
        return self.tally.utf8_state == 0

    @cached_property
    def shortfall(self) -> Tensor:
        """[rows]: the share of the lower bounds that is still missing; 0 once they are met."""
        return ((self.budget.lower - self.tally.used).clamp(min=0) / self.budget.lower.clamp(min=1)).sum(dim=1)

    @cached_property
    def may_end(self) -> Tensor:
        return self.between_characters & (self.shortfall == 0)

    @cached_property
    def fill(self) -> Tensor:
        """[rows]: the share of the tightest upper bound that is used."""
        return torch.nn.functional.pad(self.tally.used / self.budget.upper, (0, 1)).amax(dim=1)

    def valid(self, tokens: Tensor | None = None) -> Tensor:
        """Whether each of `tokens` [rows, k], or every token, keeps the text valid UTF-8 that the units can write."""
        valid = _look_up(self.meter.valid_next(self.ids.device), self.tally.utf8_state, tokens)
        if restricting := tuple(unit for unit in self.budget.units if unit.restricts):
            writable = self.meter.writable(self.ids, self.tally.utf8_state, restricting)
            valid &= writable if tokens is None else writable.gather(1, tokens)
        return valid

    def fits(self, scores: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Whether each of `tokens`, or every token, stays within the upper bounds. `scores` has the same shape."""
        left = self.budget.upper - self.tally.used
        fits = torch.ones_like(scores, dtype=torch.bool)
        inexact, margins = bool(self.tally.doubtful.any()), self.tally.margins
        close = torch.full_like(fits, not self.meter.spelling.known) if inexact or margins is not None else None
        for column, unit in enumerate(self.budget.units):
            costs = _look_up(self.meter.costs(unit, scores.device), self.tally.context[:, column], tokens)
            fits &= costs <= left[:, column, None]
            if close is None:
                continue
            distance = (costs - left[:, column, None]).abs_()
            if inexact:
                close |= (distance <= _TABLE_ERROR) & self.tally.doubtful[:, None]
            if margins is not None and not unit.additive:
                plain = self.meter.plain(unit, scores.device)
                plain = plain if tokens is None else plain[tokens]
                margin = torch.where(plain, margins[:, column, :1], margins[:, column, 1:])
                close |= (distance <= margin) & (margin > 0)
        if close is not None:
            self._settle_by_decoding(fits, close, scores, tokens)
        return fits

    def _settle_by_decoding(self, fits: Tensor, doubtful: Tensor, scores: Tensor, tokens: Tensor | None) -> None:
        visible = self.meter.visible(scores.device)
        chosen = torch.zeros_like(doubtful)
        if self.tally.margins is not None and self.meter.spelling.known:
            chosen |= ~self.between_characters[:, None]  # Few tokens can go on with a character, and only one may fit.
        visible = visible if tokens is None else visible[tokens]
        doubtful = (doubtful | chosen) & visible
        if not doubtful.any():
            return
        count = min(_DECODED_PER_ROW, scores.shape[1])
        # The best, and the best of those that probably fit. Most of a whole vocabulary is too unlikely to matter.
        contenders = doubtful if scores.shape[1] < self.meter.size else visible
        for group in (contenders, contenders & fits):
            chosen.scatter_(1, scores.masked_fill(~group, -torch.inf).topk(count).indices, True)
        fits &= ~doubtful
        rows, columns = (chosen & doubtful & (scores > -torch.inf)).nonzero(as_tuple=True)
        next_ids = columns if tokens is None else tokens[rows, columns]
        extended = torch.cat([self.ids[rows], next_ids[:, None]], dim=1).tolist()
        fits[rows, columns] = fits.new_tensor(list(map(self._may_hold, rows.tolist(), extended)))

    def _may_hold(self, row: int, ids: list[int]) -> bool:
        texts = readings(self.meter.spelling, ids, self.budget.units)
        return any(self.budget.holds(row, text) and REPLACEMENT not in text.removesuffix(REPLACEMENT) for text in texts)


def _look_up(table: Tensor, states: Tensor, tokens: Tensor | None) -> Tensor:
    return table[states] if tokens is None else table[states[:, None], tokens]


def trimmed(meter: Meter, budget: Budget, row: int, ids: list[int]) -> list[int]:
    """The longest prefix of `ids` whose real decoding is unbroken and within the upper bounds of `row`."""
    while ids and (REPLACEMENT in (text := meter.spelling.decode(ids)) or not budget.holds(row, text)):
        ids = ids[:-1]
    return ids
