"""The caller's logits processors and stopping criteria, applied to a batch from which rows have been dropped."""

from collections.abc import Sequence

import torch
import transformers as hf
from torch import Tensor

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
#: Processors that treat every row alike, and so need not see the rows that were dropped.
_ROW_AGNOSTIC = (
    *_WARPERS,
    *_MINIMUMS,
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
    """Runs logits processors in order, and reports where they forbid ending."""

    def __init__(self, processors: Sequence[hf.LogitsProcessor], layout: StockLayout, eos_ids: Tensor) -> None:
        self.processors, self.layout, self.eos_ids = list(processors), layout, eos_ids

    def without_sampling(self) -> "Processors":
        return Processors([p for p in self.processors if not isinstance(p, _WARPERS)], self.layout, self.eos_ids)

    def __call__(self, ids: Tensor, scores: Tensor, owners: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The new scores, and [rows]: whether a constraint other than a minimum number of tokens erased EOS."""
        vetoed = torch.zeros_like(owners, dtype=torch.bool)
        for processor in self.processors:
            could_end = self._can_end(scores)
            if type(processor) in _ROW_AGNOSTIC or getattr(processor, "row_agnostic", False):
                scores = processor(ids, scores)
            else:
                for rows, places, full_ids in self.layout.passes(ids, owners, slots):
                    full = scores.new_zeros(len(full_ids), scores.shape[1]).index_copy_(0, places, scores[rows])
                    scores = scores.index_copy(0, rows, processor(full_ids, full)[places])
            if not isinstance(processor, _WARPERS + _MINIMUMS):
                vetoed |= could_end & ~self._can_end(scores)
        return scores, vetoed

    def _can_end(self, scores: Tensor) -> Tensor:
        return (scores[:, self.eos_ids] > -torch.inf).any(dim=1)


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
