"""Constraints that read text and not ids, and what turns them into one that the search can ask."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice

import torch
from torch import Tensor

from ..content.stand_ins import StandIns
from ..length.spelling import Spelling
from ..length.split_characters import open_bytes
from ..runtime.batching import padded
from .protocol import Constraint, Drafts

#: Of a whole vocabulary, tokens are judged best first until this many have passed.
_ENOUGH = 8


class TextConstraint:
    """A rule for one row's text. Override the questions that matter to you."""

    #: Whether the search must always leave room for the `completion`.
    reserves_room = False

    def for_source(self, source: str) -> "TextConstraint | None":
        """The constraint for the row that has this source; None leaves that row free."""
        return self

    def allows(self, text: str) -> bool:
        """Whether some acceptable text begins like this."""
        return True

    def completion(self, text: str) -> str:
        """The least that must follow `text` before it may end."""
        return ""

    def may_end(self, text: str) -> bool:
        return not self.completion(text)

    def suggestions(self, text: str) -> list[str]:
        """Other ways to go on that are worth trying, beside the `completion`."""
        return []

    def debt(self, text: str, fill: float) -> float:
        """What it may yet cost, in nats, to finish `text`, which has used the share `fill` of its room."""
        return 0.0


def _in_turn(constraints: Sequence[TextConstraint], text: str) -> str:
    rest = ""
    for constraint in constraints:
        rest += constraint.completion(text + rest)
    return rest


@dataclass(frozen=True)
class RowRules:
    """What holds for the text of one input. `holds` says whether a text in its true spelling is within the budget."""

    constraints: Sequence[TextConstraint]
    holds: Callable[[str], bool]
    stand_ins: StandIns = field(default_factory=StandIns)

    def __bool__(self) -> bool:
        return bool(self.constraints or self.stand_ins)

    @property
    def reserves_room(self) -> bool:
        return any(constraint.reserves_room for constraint in self.constraints)

    def allows(self, text: str) -> bool:
        return all(constraint.allows(text) for constraint in self.constraints)

    def may_end(self, text: str) -> bool:
        return all(constraint.may_end(text) for constraint in self.constraints)

    def completion(self, text: str) -> str:
        """A term and a span may begin alike, and then finishing the term may serve both."""
        rest = _in_turn(self.constraints, text)
        if len(self.constraints) > 1 and rest:
            other = _in_turn(self.constraints[::-1], text)
            if len(other) < len(rest) and self.allows(text + other) and self.may_end(text + other):
                return other
        return rest

    def has_room(self, spelling: Spelling, text: str, tokens_left: int) -> bool:
        """Whether `text` fits with all that it still owes."""
        owed = self.completion(text) if self.reserves_room else ""
        if not owed:
            return not self.stand_ins or self.holds(self.stand_ins.restored(text))
        ids = spelling.ids_for(owed.encode(), first=not text)
        if ids is None or len(ids) >= tokens_left:
            return False
        return all(map(self.holds, {text + owed, self.stand_ins.restored(text + owed)}))  # A stand-in may be longer.


class TextRules(Constraint):
    """`rules` has an entry for each input of the search."""

    def __init__(self, rules: Sequence[RowRules], spelling: Spelling) -> None:
        self.rules, self.spelling = rules, spelling
        self._is_steered = any(row.reserves_room for row in rules)
        self._has_rules = list(map(bool, rules))
        self._text = cache(self._read)
        self._last_ids: Tensor | None = None

    def allows(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor:
        tests = {row: rules.allows for row, rules, _ in self._rows(drafts) if rules.constraints}
        return self._judged(drafts, tokens, scores, tests)

    def fits(self, drafts: Drafts, tokens: Tensor, scores: Tensor) -> Tensor | None:
        left = drafts.tokens_left.tolist()
        tests = {
            row: partial(rules.has_room, self.spelling, tokens_left=left[row] - 1)
            for row, rules, _ in self._rows(drafts)
            if rules.stand_ins or rules.reserves_room
        }
        return self._judged(drafts, tokens, scores, tests) if tests else None

    def may_end(self, drafts: Drafts) -> Tensor:
        answers = [True] * len(drafts.owners)
        for row, rules, key in self._rows(drafts):
            answers[row] = rules.may_end(self._text(*key))
        return torch.tensor(answers, device=drafts.owners.device)

    def offers(self, drafts: Drafts, scores: Tensor) -> Tensor | None:
        offers: list[list[int]] = [[] for _ in drafts.owners]
        for row, rules, key in self._rows(drafts):
            text, first = self._text(*key), self.spelling.skipped.issuperset(key[1])
            ways = [rules.completion(text), *(way for one in rules.constraints for way in one.suggestions(text))]
            begun = open_bytes(self.spelling, key[1])
            unwritten = text[-1:].encode()[len(begun) :] if begun else b""
            spellings = (self.spelling.ids_for(unwritten + way.encode(), first) for way in ways if way or unwritten)
            offers[row] = list(dict.fromkeys(ids[0] for ids in spellings if ids))
        return padded(offers, -1).to(scores.device) if any(offers) else None

    def debt(self, drafts: Drafts, tokens: Tensor) -> Tensor | None:
        if not self._is_steered:
            return None
        spent = drafts.ids.shape[1] / (drafts.ids.shape[1] + drafts.tokens_left)
        fills, choices = torch.maximum(drafts.room.fill, spent).tolist(), tokens.tolist()
        debts = [[0.0] * tokens.shape[1] for _ in choices]
        for row, rules, key in self._rows(drafts):
            texts = map(partial(self._after, *key), choices[row])
            debts[row] = [sum(one.debt(text, fills[row]) for one in rules.constraints) for text in texts]
        return torch.tensor(debts, device=tokens.device)

    def _rows(self, drafts: Drafts) -> Iterator[tuple[int, RowRules, tuple[int, tuple[int, ...]]]]:
        """Each row that has rules, with those and with its owner and ids."""
        if self._last_ids is not None and self._last_ids.shape[1] != drafts.ids.shape[1]:
            self._text.cache_clear()
        self._last_ids = drafts.ids
        for row, owner in enumerate(drafts.owners.tolist()):
            if self._has_rules[owner]:
                yield row, self.rules[owner], (owner, drafts.rows[row])

    def _judged(
        self, drafts: Drafts, tokens: Tensor, scores: Tensor, tests: Mapping[int, Callable[..., bool]]
    ) -> Tensor:
        passed = torch.ones_like(tokens, dtype=torch.bool)
        if not tests:
            return passed
        rows = list(tests)
        ordered, columns = scores[rows].sort(descending=True)
        counts, choices = (ordered > -torch.inf).sum(dim=1).tolist(), tokens[rows].gather(1, columns).tolist()
        keys, width = [key for row, _, key in self._rows(drafts) if row in tests], tokens.shape[1]
        answers = [[False] * width for _ in rows]
        for row, key, count, choice, answer in zip(rows, keys, counts, choices, answers, strict=True):
            good = (place for place in range(count) if tests[row](self._after(*key, choice[place])))
            for place in islice(good, _ENOUGH if width == drafts.meter.size else width):
                answer[place] = True
        passed[rows] = passed[rows].scatter(1, columns, passed.new_tensor(answers))
        return passed

    def _after(self, owner: int, ids: tuple[int, ...], token: int) -> str:
        spelling, text = self.spelling, self._text(owner, ids)
        piece = spelling.later[token]
        if text and isinstance(piece, str) and spelling.known and not spelling.tidied:
            return text + piece
        return self._read(owner, (*ids, token))

    def _read(self, owner: int, ids: tuple[int, ...]) -> str:
        """A character that is only begun is taken for the one that is owed next, if it may be that."""
        text = self.spelling.text(ids)
        if not text[-1:].isascii() and (begun := open_bytes(self.spelling, ids)):
            wanted = self.rules[owner].completion(text[:-1])[:1]
            return text[:-1] + wanted if wanted.encode().startswith(begun) else text
        return text
