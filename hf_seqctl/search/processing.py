"""The caller's logits processors and stopping criteria, applied to a batch from which rows have been dropped."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers as hf
from torch import Tensor

from ..length.processors import FixRngLogitsProcessor

_WARPERS = (
    hf.TemperatureLogitsWarper,
    hf.TopKLogitsWarper,
    hf.TopPLogitsWarper,
    hf.TopHLogitsWarper,
    hf.MinPLogitsWarper,
    hf.TypicalLogitsWarper,
    hf.EpsilonLogitsWarper,
    hf.EtaLogitsWarper,
)
_MINIMUMS = (hf.MinLengthLogitsProcessor, hf.MinNewTokensLengthLogitsProcessor)
#: These choose among what is left, or force an ending. They never forbid one.
_SEEING_THE_BAN = (*_WARPERS, hf.LogitNormalization, hf.ForcedEOSTokenLogitsProcessor, FixRngLogitsProcessor)
#: Some processors forbid a token with a huge finite penalty.
_VETO = -1e4
#: Processors that treat every row alike, and so need not see the rows that were dropped.
_ROW_AGNOSTIC = (
    *_WARPERS,
    hf.NoRepeatNGramLogitsProcessor,
    hf.ForcedBOSTokenLogitsProcessor,
    hf.ForcedEOSTokenLogitsProcessor,
    hf.NoBadWordsLogitsProcessor,
    hf.SequenceBiasLogitsProcessor,
    hf.SuppressTokensLogitsProcessor,
    hf.SuppressTokensAtBeginLogitsProcessor,
    hf.InfNanRemoveLogitsProcessor,
    hf.LogitNormalization,
)


class StockLayout:
    """Shows processors and criteria the rows that stock `generate` would: `width` for each of `len(prompts)` inputs.

    Places that hold no live row hold the input's prompt and padding. An input with more rows than `width` is shown
    in several passes.
    """

    def __init__(self, prompts: Tensor, width: int, pad_id: int) -> None:
        self.prompts, self.width, self.pad_id = prompts, width, pad_id

    def passes(self, ids: Tensor, owners: Tensor, slots: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each pass: which rows are in it, their places, and the ids of the whole layout."""
        passes = []
        for number in range(int(slots.max()) // self.width + 1):
            rows = (slots // self.width == number).nonzero()[:, 0]
            places = owners[rows] * self.width + slots[rows] % self.width
            padding = (0, ids.shape[1] - self.prompts.shape[1])
            full = torch.nn.functional.pad(self.prompts, padding, value=self.pad_id).repeat_interleave(self.width, 0)
            passes.append((rows, places, full.index_copy_(0, places, ids[rows])))
        return passes


class Processors:
    """Runs logits processors, and reports where they forbid ending.

    `token_walls` [inputs] are the token limits that a minimum number of tokens gives way to.
    """

    def __init__(
        self, processors: Sequence[hf.LogitsProcessor], layout: StockLayout, eos_ids: Tensor, token_walls: Tensor
    ) -> None:
        self.processors, self.layout, self.eos_ids, self.token_walls = list(processors), layout, eos_ids, token_walls

    def without_sampling(self) -> "Processors":
        kept = [processor for processor in self.processors if not isinstance(processor, _WARPERS)]
        return Processors(kept, self.layout, self.eos_ids, self.token_walls)

    def __call__(
        self, ids: Tensor, scores: Tensor, owners: Tensor, slots: Tensor, may_end: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The new scores, and [rows]: whether a processor forbade ending. A minimum and `may_end` only put it off."""
        vetoed = torch.zeros_like(owners, dtype=torch.bool)
        put_off = required = vetoed if may_end is None else ~may_end
        if not self.processors and not put_off.any():
            return scores, vetoed
        own_eos, scores = scores[:, self.eos_ids], scores.clone()
        for processor in self.processors:
            if type(processor) in _MINIMUMS:
                put_off = put_off | self._below(processor, ids, owners)
            elif isinstance(processor, _SEEING_THE_BAN):
                scores = self._apply(processor, ids, self._without_eos(scores, put_off), owners, slots)
                put_off = (put_off & ~self._can_end(scores)) | required  # It may overrule a minimum.
            else:  # With EOS in place, or it could not be seen to forbid it.
                scores[:, self.eos_ids] = torch.where(put_off[:, None], own_eos, scores[:, self.eos_ids])
                could_end = self._can_end(scores)
                scores = self._apply(processor, ids, scores, owners, slots)
                vetoed = vetoed | (could_end & ~self._can_end(scores))
        return self._without_eos(scores, put_off), vetoed

    def _without_eos(self, scores: Tensor, rows: Tensor) -> Tensor:
        scores[:, self.eos_ids] = scores[:, self.eos_ids].masked_fill(rows[:, None], -torch.inf)
        return scores

    def _below(self, minimum: Any, ids: Tensor, owners: Tensor) -> Tensor:
        prompt = self.layout.prompts.shape[1]
        needed = minimum.min_length - prompt if type(minimum) is _MINIMUMS[0] else minimum.min_new_tokens
        return (needed + 1 < self.token_walls[owners]) & (ids.shape[1] - prompt < needed)

    def _apply(self, processor: Any, ids: Tensor, scores: Tensor, owners: Tensor, slots: Tensor) -> Tensor:
        if type(processor) in _ROW_AGNOSTIC or getattr(processor, "row_agnostic", False):
            return processor(ids, scores)
        for rows, places, full_ids in self.layout.passes(ids, owners, slots):
            full = scores.new_zeros(len(full_ids), scores.shape[1]).index_copy_(0, places, scores[rows])
            scores = scores.index_copy(0, rows, processor(full_ids, full)[places])
        return scores

    def _can_end(self, scores: Tensor) -> Tensor:
        return (scores[:, self.eos_ids] > _VETO).any(dim=1)


class Criteria:
    """The caller's stopping criteria. EOS and the token limit are the search's own business."""

    def __init__(self, criteria: Sequence[hf.StoppingCriteria], layout: StockLayout) -> None:
        self.criteria, self.layout = hf.StoppingCriteriaList(criteria), layout

    def __bool__(self) -> bool:
        return bool(self.criteria)

    def __call__(self, ids: Tensor, owners: Tensor, slots: Tensor) -> Tensor:
        stopped = torch.zeros_like(owners, dtype=torch.bool)
        for rows, places, full_ids in self.layout.passes(ids, owners, slots):
            stopped[rows] = self.criteria(full_ids, None)[places]
        return stopped
