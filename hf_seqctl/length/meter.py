"""The one count of length: per-token cost tables, applied to batches of ids."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, proxy

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedTokenizerBase

from . import utf8
from .spelling import Spelling
from .split_characters import open_bytes, readings, writable_ids
from .units import Unit

T = TypeVar("T")


@dataclass(frozen=True)
class Tally:
    """Where each row of a batch stands."""

    used: Tensor  #: [rows, units]
    context: Tensor  #: [rows, units]; the row of the cost table that prices the next token
    utf8_state: Tensor  #: [rows]; 0 between characters
    doubtful: Tensor  #: [rows]; the tables may misprice the next token
    #: [rows, units, 2], if some unit is not additive: how wrong the cost of a plain token can be, and of another.
    margins: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> "Tally":
        margins = None if self.margins is None else self.margins[rows]
        return Tally(self.used[rows], self.context[rows], self.utf8_state[rows], self.doubtful[rows], margins)


class Meter:
    """Measures ids for one tokenizer. It keeps only read-only tables, so threads can share it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, size: int) -> None:
        self.spelling = Spelling(tokenizer, size)
        self.size = size
        self._tables: dict[Hashable, Any] = {}

    def tables(self, build: Callable[..., T], device: torch.device, *arguments: Hashable) -> T:
        """The tensors of `build(spelling, *arguments)` on `device`, built once."""
        key = (build, device, arguments)
        if key not in self._tables:
            with torch.inference_mode(False):
                tensors: Any = build(self.spelling, *arguments)
                self._tables[key] = tuple(tensor.to(device) for tensor in tensors)
        return self._tables[key]

    def visible(self, device: torch.device) -> Tensor:
        """[vocabulary]: which ids survive decoding."""
        return self.tables(_stream_tables, device)[0]

    def valid_next(self, device: torch.device) -> Tensor:
        """[UTF-8 states, vocabulary]: which ids keep the text valid."""
        return self.tables(_stream_tables, device)[1]

    def writable(self, ids: Tensor, utf8_state: Tensor, units: tuple[Unit, ...]) -> Tensor:
        """[rows, vocabulary]: which ids `units` can write after each row."""
        [table] = self.tables(_writable_table, ids.device, units)
        allowed, rows = table.expand(len(ids), -1), utf8_state.nonzero()[:, 0]
        if len(rows) and self.spelling.known:
            allowed = allowed.index_fill(0, rows, False)
            for row, written in zip(rows.tolist(), ids[rows].tolist(), strict=True):
                allowed[row, self.tables(writable_ids, ids.device, open_bytes(self.spelling, written), units)[0]] = True
        return allowed

    def plain(self, unit: Unit, device: torch.device) -> Tensor:
        """[vocabulary]: which ids are whole characters that `unit` finds plain."""
        return self.tables(_plain_table, device, unit)[0]

    def costs(self, unit: Unit, device: torch.device) -> Tensor:
        """[contexts, vocabulary]: what each id adds. Context 0 is the start of the text."""
        return self.tables(_unit_tables, device, unit)[0]

    def running_lengths(self, ids: Tensor, unit: Unit) -> Tensor:
        """[rows, tokens + 1]: the length of every prefix of `ids` by the tables, the empty prefix first."""
        contexts = self._contexts(ids, unit, self._last_visible(ids))
        return pad(self.costs(unit, ids.device)[contexts[:, :-1], ids].cumsum(dim=1), (1, 0))

    def tally(self, ids: Tensor, units: Sequence[Unit]) -> Tally:
        """Measure rows of generated ids exactly."""
        _, _, awaited, restricted, irregular = self.tables(_stream_tables, ids.device)
        last_visible = self._last_visible(ids)
        last = pad(ids, (1, 0)).gather(1, last_visible[:, -1:])[:, 0]
        special_state = restricted[last] * (last_visible[:, -1] > 0)
        state = torch.where(special_state > 0, special_state, awaited[ids].sum(dim=1).clamp(0, 3))
        used = ids.new_zeros(len(ids), len(units), dtype=torch.int32)
        context = ids.new_zeros(len(ids), len(units))
        for column, unit in enumerate(units):
            contexts = self._contexts(ids, unit, last_visible)
            used[:, column] = self.costs(unit, ids.device)[contexts[:, :-1], ids].sum(dim=1)
            context[:, column] = contexts[:, -1]
        inexact = self.spelling.tidied or not self.spelling.known
        tally = Tally(used, context, state, torch.full_like(state, inexact, dtype=torch.bool))
        if any(len(unit.contexts) > 1 for unit in units):  # A split character may turn out to be a space.
            tally.doubtful.logical_or_(irregular[ids].any(dim=1))
        if not all(unit.additive for unit in units):
            texts = self._recount(ids, units, tally, slice(None))
            return replace(tally, margins=used.new_tensor([[_margins(unit, text) for unit in units] for text in texts]))
        if units and tally.doubtful.any():
            self._recount(ids, units, tally, tally.doubtful)
        return tally

    def _recount(self, ids: Tensor, units: Sequence[Unit], tally: Tally, rows: Tensor | slice) -> list[str]:
        """Correct `rows` of `tally` from their texts, and return those."""
        texts = [readings(self.spelling, row, units)[0] for row in ids[rows].tolist()]
        tally.used[rows] = tally.used.new_tensor([[unit.count(text) for unit in units] for text in texts])
        contexts = ids.new_tensor([[1 + unit.context(text) for unit in units] for text in texts])
        tally.context[rows] = contexts * (tally.context[rows] > 0)
        if not self.spelling.known:
            tally.utf8_state[rows] = ids.new_tensor([text.endswith(utf8.REPLACEMENT) for text in texts])
        return texts

    def _last_visible(self, ids: Tensor) -> Tensor:
        """[rows, tokens + 1]: for each prefix, the position from 1 of its last visible token, or 0."""
        positions = torch.arange(1, ids.shape[1] + 1, device=ids.device)
        return pad(self.visible(ids.device)[ids] * positions, (1, 0)).cummax(dim=1).values

    def _contexts(self, ids: Tensor, unit: Unit, last_visible: Tensor) -> Tensor:
        after = self.tables(_unit_tables, ids.device, unit)[1]
        return pad(after[(last_visible[:, :-1] > 0).long(), ids], (1, 0)).gather(1, last_visible)


def _margins(unit: Unit, text: str) -> tuple[int, int]:
    margin = 0 if unit.additive else unit.margin(text) if callable(unit.margin) else unit.margin
    return 0 if not margin or unit.is_plain(text) else margin, margin


def _plain_table(spelling: Spelling, unit: Unit) -> tuple[Tensor]:
    return (torch.tensor([isinstance(piece, str) and unit.is_plain(piece) for piece in spelling.later]),)


def _writable_table(spelling: Spelling, units: tuple[Unit, ...]) -> tuple[Tensor]:
    return (torch.zeros(spelling.size, dtype=torch.bool).index_fill_(0, writable_ids(spelling, b"", units)[0], True),)


def _unit_tables(spelling: Spelling, unit: Unit) -> tuple[Tensor, Tensor]:
    """Costs by context, and the context that each token leaves as the first and as a later one."""
    first, later, count = spelling.first_texts(), spelling.later_texts(), unit.count
    empty = count("")  # A byte order mark, say.
    costs = [[count(text) - empty for text in first]]
    for before in unit.contexts:
        already = count(before)
        costs.append([count(before + text) - already for text in later])
    after = torch.ones(2, spelling.size, dtype=torch.long)
    if len(unit.contexts) > 1:
        # A later piece with no text of its own continues a character.
        after += torch.tensor([list(map(unit.context, first)), [unit.context(text or "a") for text in later]])
    return torch.tensor(costs, dtype=torch.int32), after


def _stream_tables(spelling: Spelling) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Per id: is it visible, may it follow each UTF-8 state, bytes awaited, restricted state, is it irregular."""
    visible = torch.ones(spelling.size, dtype=torch.bool)
    visible[list(spelling.skipped)] = False
    valid = torch.zeros(len(utf8.OPEN_CHARACTERS), spelling.size, dtype=torch.bool)
    awaited, restricted = torch.zeros(2, spelling.size, dtype=torch.long)
    irregular = torch.zeros_like(visible)
    valid[0] = True
    if not spelling.known:
        valid[:] = visible | valid
        return visible, valid, awaited, restricted, irregular
    for index, piece in enumerate(spelling.later):
        if isinstance(piece, bytes):
            valid[:, index] = torch.tensor([utf8.can_follow(state, piece) for state in range(len(valid))])
            awaited[index], restricted[index] = utf8.bytes_awaited(piece), utf8.restricted_state(piece)
            irregular[index] = True
        elif utf8.REPLACEMENT in piece:
            valid[0, index] = False
        elif not piece:
            irregular[index] = index not in spelling.skipped
    return visible, valid, awaited, restricted, irregular


_METERS: WeakKeyDictionary[PreTrainedTokenizerBase, dict[Hashable, Meter]] = WeakKeyDictionary()


def meter_for(tokenizer: PreTrainedTokenizerBase, size: int) -> Meter:
    """The meter for logits of width `size`, rebuilt if the tokenizer has changed since it was last used."""
    added = tuple((index, token.special) for index, token in tokenizer.added_tokens_decoder.items())
    key = (size, added, tokenizer.clean_up_tokenization_spaces)
    meters = _METERS.setdefault(tokenizer, {})
    if key not in meters:
        meters[key] = Meter(proxy(tokenizer), size)
    return meters[key]
