"""Budgets as LogitsProcessors and a StoppingCriteria, for an untouched model's `generate` as well as ours.

They keep no state between calls, so each mask follows its row however beams are reordered.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedTokenizerBase, StoppingCriteria

from .budget import Budget, budget_keys
from .meter import meter_for
from .rule import Room

#: Ranks a text that is stuck below its lower bound behind every other, where the paper discards it.
_SHORT_PENALTY = 1e4


class _Budgeted:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, *, prompt_length: int, **bounds: Any) -> None:
        if unknown := sorted(bounds.keys() - set(budget_keys())):
            raise TypeError(f"Unknown argument {unknown[0]!r}; the bounds are {', '.join(budget_keys())}.")
        self.tokenizer, self.prompt_length, self.budget = tokenizer, prompt_length, Budget.parse(bounds)
        if not self.budget.units:
            raise ValueError("Give at least one bound, such as length_bytes=50.")

    def _room(self, input_ids: Tensor, vocabulary: int) -> Room:
        budget = self.budget.to(input_ids.device).spread(len(input_ids))
        return Room.measure(meter_for(self.tokenizer, vocabulary), budget, input_ids[:, self.prompt_length :])


class FixRngLogitsProcessor(_Budgeted, LogitsProcessor):
    """fixRng (Kikuchi et al. 2016): EOS is banned below the lower bound, and replaces a token that would overrun.

    The replacing EOS keeps the model's own score. A row that would overrun before its lower bound goes on with the
    tokens that fit, and ends when none does.

    Args:
        tokenizer: The model's tokenizer.
        prompt_length: The width of a causal model's `input_ids`; 1 for an encoder-decoder.
        eos_token_id: The ids that end generation, if not the tokenizer's EOS.
        bounds: `length_bytes`, `min_length_chars` and so on: one number, or one for each input. Also
            `length_preset` and `length_encoding`.
    """

    ends_freely = True

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        prompt_length: int,
        eos_token_id: int | Sequence[int] | None = None,
        **bounds: Any,
    ) -> None:
        super().__init__(tokenizer, prompt_length=prompt_length, **bounds)
        eos = tokenizer.eos_token_id if eos_token_id is None else eos_token_id
        self.eos_ids = [eos] if isinstance(eos, int) else list(eos or [])
        if not self.eos_ids or tokenizer.decode(self.eos_ids, skip_special_tokens=True):
            raise ValueError(f"fixLen and fixRng need EOS ids that decode to nothing, not eos_token_id={eos!r}.")

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        room = self._room(input_ids, scores.shape[1])
        # A token that adds no text would let a full row run on to the token limit. One that is forced stays.
        forced = (scores > -torch.inf).sum(dim=1, keepdim=True) == 1
        words = scores.masked_fill(~(room.valid() & (room.meter.visible(scores.device) | forced)), -torch.inf)
        words[:, self.eos_ids] = -torch.inf
        best_score, best_word = words.max(dim=1, keepdim=True)
        fits = room.fits(words)
        replaced = ~fits.gather(1, best_word) & room.may_end[:, None]
        words.masked_fill_(~fits | replaced, -torch.inf)
        stuck = words.amax(dim=1, keepdim=True) == -torch.inf
        eos = scores[:, self.eos_ids]
        # Another processor may have erased EOS, as a minimum number of tokens does. The budget comes first.
        erased = stuck & (eos.amax(dim=1, keepdim=True) == -torch.inf)
        eos = torch.where(erased, best_score.nan_to_num(neginf=0.0), eos)
        eos = eos - _SHORT_PENALTY * ~room.may_end[:, None]
        words[:, self.eos_ids] = eos.masked_fill(~(stuck | (room.may_end[:, None] & self.ends_freely)), -torch.inf)
        return words


class FixLenLogitsProcessor(FixRngLogitsProcessor):
    """fixLen (Kikuchi et al. 2016): EOS is banned, except that it replaces a token that would overrun.

    It takes the arguments of `FixRngLogitsProcessor`.
    """

    ends_freely = False


class LengthStoppingCriteria(_Budgeted, StoppingCriteria):
    """Stops a row once no further text can fit, which saves the step that would only write EOS.

    A criterion sees a token after it is written, so it cannot hold a budget alone: use it beside a processor, with the
    same `tokenizer`, `prompt_length` and bounds.
    """

    def __call__(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Tensor:
        known = len(self.tokenizer)
        input_ids = input_ids.masked_fill(input_ids >= known, known)  # One id stands for all that have no text.
        room = self._room(input_ids, known + 1)
        left = room.budget.upper - room.tally.used
        # Words and graphemes can take more text at their limit.
        strict = left.new_tensor([unit.additive and len(unit.contexts) == 1 for unit in room.budget.units])
        return (left < strict).any(dim=1) & room.between_characters
