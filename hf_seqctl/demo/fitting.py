"""The Fit and Ladder tabs' work."""

import re
from functools import lru_cache
from typing import Any

from ..pipelines import SeqCtlPipeline
from . import cards
from .inputs import MOST_RUNGS, MOST_TEXT_CHARS, checked_text, showing_problems
from .limits import Limit, budget_limit, chosen_limit

_UNLIMITED_TOKENS = 96


class Fitter:
    def __init__(self, write: SeqCtlPipeline) -> None:
        self.write = write
        self._unlimited = lru_cache(maxsize=16)(self._write_unlimited)  # Dragging the budget reuses it.

    def _write_unlimited(self, text: str) -> str:
        return self.write(text, max_new_tokens=_UNLIMITED_TOKENS, truncation=True)[0]["generated_text"]

    @showing_problems
    def fit(self, text: str, preset: str, size: int, unit: str) -> str:
        text, limit = checked_text(text, MOST_TEXT_CHARS), chosen_limit(preset, size, unit)
        [result] = self.write(text, truncation=True, **limit.options)
        return (
            cards.card("Written to fit", limit.wrapped(result["generated_text"]), _footer(result, limit), ours=True)
            + _truncated("Written with no limit, then truncated", self._unlimited(text), limit)
            + _truncated("Your text, truncated", text, limit)
        )

    @showing_problems
    def ladder(self, text: str, lengths: str, unit: str) -> str:
        text, sizes = checked_text(text, MOST_TEXT_CHARS), _sizes(lengths)
        limits = [budget_limit(size, unit) for size in sizes]
        budgets: dict[str, Any] = {f"length_{unit}": sizes}
        [results] = self.write.ladder([text], truncation=True, **budgets)
        return "".join(
            cards.card(f"Up to {size}", result["generated_text"], _footer(result, limit, sizes[-1]), ours=True)
            for size, result, limit in zip(sizes, results, limits, strict=True)
        )


def _footer(result: dict[str, Any], limit: Limit, full_width: int | None = None) -> str:
    return cards.meter(result["generated_text"], limit, full_width) + cards.review(result["review"])


def _truncated(title: str, text: str, limit: Limit) -> str:
    kept = limit.cut(text)
    return cards.card(title, limit.wrapped(kept), cards.meter(kept, limit), ours=False, lost=text[len(kept) :])


def _sizes(lengths: str | None) -> list[int]:
    items = re.findall(r"[^\s,;]+", lengths or "")
    if not 1 <= len(items) <= MOST_RUNGS or not all(item.isdecimal() for item in items):
        raise ValueError(f"Give 1 to {MOST_RUNGS} whole numbers as the lengths, such as 30, 50, 75.")
    return sorted(set(map(int, items)))
