"""From the record of a search to each input's results."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import torch

from ..checks.endings import FLAW_COST, ending_cost
from ..constraints.protocol import Drafts
from ..length.rule import trimmed
from ..length.utf8 import REPLACEMENT
from .fit import FORBIDDEN_COST
from .record import CHOSEN_END, Entry, Hypothesis, Record
from .settings import SearchSettings

#: When every result goes to a reranker, an ending this far below the best is left out as unfinished.
_RERANK_MARGIN = 4.0
#: An ending this far below the best says too little to stand in for it.
_SPARE_MARGIN = 14.0


def is_forbidden(ending: Entry) -> bool:
    return ending.value < -FORBIDDEN_COST / 2


class Chooser:
    def __init__(self, record: Record, settings: SearchSettings) -> None:
        self.record, self.settings, self.spelling = record, settings, settings.meter.spelling
        self.budget, self._eos_ids = settings.budget.to("cpu"), settings.eos_ids.tolist()
        self.eos = [index for index in self._eos_ids if index in self.spelling.skipped][:1]

    def results(self, owners: Iterable[int], spares: int = 0) -> list[list[Hypothesis]]:
        """The best distinct texts of each of `owners`: as many as were asked for, and up to `spares` more."""
        inputs, settings, blocked = len(self.budget), self.settings, self.record.best_blocked.tolist()
        finished, endings = self.record.finished.by_owner(inputs), self.record.endings.by_owner(inputs)
        lists = []
        for owner in owners:
            whole = self._whole(finished[owner], blocked[owner])
            if settings.keep_all:
                lists.append(self._n_best_list(list(whole), endings[owner], blocked[owner]))
            else:
                lists.append(self._best(whole, endings[owner], blocked[owner], spares))
        return [group or [Hypothesis(self.eos, -1e9, -1e9, -math.inf, True)] for group in lists]

    def _best(self, whole: Iterator[Entry], endings: list[Entry], blocked: float, spares: int) -> list[Hypothesis]:
        """Texts that ended by themselves and beat all that the budget removed; then the best chosen endings."""
        wanted = self.settings.results
        entries = list(islice((entry for entry in whole if entry.value >= blocked), wanted + spares))
        chosen = self.best_endings(endings, wanted + spares - len(entries), map(self._text, entries))
        allowed = [entry for entry in chosen if not is_forbidden(entry)]
        chosen = allowed if allowed or entries else chosen[:1]
        needed = max(wanted - len(entries), 0)
        chosen[needed:] = [entry for entry in chosen[needed:] if entry.value >= chosen[0].value - _SPARE_MARGIN]
        return [*map(self._hypothesis, entries), *(self._hypothesis(entry, shortened=True) for entry in chosen)]

    def _n_best_list(self, entries: list[Entry], endings: list[Entry], blocked: float) -> list[Hypothesis]:
        """Every text that ended by itself and, if the budget removed a better one, the good chosen endings first."""
        if entries and entries[0].value >= blocked:
            return list(map(self._hypothesis, entries))
        chosen = self.best_endings(endings, self.settings.results)
        chosen = [entry for entry in chosen if entry.value >= chosen[0].value - _RERANK_MARGIN]
        chosen = [entry for entry in chosen if not (entries and is_forbidden(entry))]
        return [self._hypothesis(entry, shortened=True) for entry in chosen + entries]

    def _whole(self, finished: list[Entry], blocked: float) -> Iterator[Entry]:
        """Once the budget binds, the model's own EOS is checked too: learned length may stop for lack of room."""
        for entry in finished:
            if self._may_stop(entry) and (blocked == -math.inf or self._flaws(entry, self._text(entry)) < FLAW_COST):
                yield entry

    def _may_stop(self, entry: Entry) -> bool:
        """The constraints were not asked about a stop that a criterion or the caller's token limit made."""
        settings = self.settings
        if entry.token in (CHOSEN_END, *self._eos_ids) or len(settings.constraints.members) < 2:
            return True
        ids = trimmed(settings.meter, self.budget, entry.owner, self.ids(entry))
        owners = settings.eos_ids.new_tensor([entry.owner])
        drafts = Drafts(settings.meter, settings.budget, owners, owners.new_tensor([ids]), torch.zeros_like(owners))
        return bool(settings.constraints.may_be_cut(drafts))

    def ids(self, entry: Entry) -> list[int]:
        return self.record.tree.path(entry.node) + ([] if entry.token == CHOSEN_END else [entry.token])

    def _text(self, entry: Entry) -> str:
        return self.spelling.decode(self.ids(entry))

    def _flaws(self, entry: Entry, text: str) -> float:
        return ending_cost(text, self.settings.restated[entry.owner] if self.settings.restated else "")

    def best_endings(self, entries: Iterable[Entry], count: int = 1, taken: Iterable[str] = ()) -> list[Entry]:
        """The best `count` distinct texts among `entries`, which come best first, revalued by reading each."""
        best: list[Entry] = []
        seen = set(taken) if count else set()
        for entry in entries if count else ():
            if len(best) == count and entry.value <= best[-1].value:
                break
            text = self._text(entry)
            if text in seen or REPLACEMENT in text or not self.budget.holds(entry.owner, text):
                continue
            if self._may_stop(entry):
                seen.add(text)
                value = entry.value - (self._flaws(entry, text) if entry.token == CHOSEN_END else 0.0)
                best = sorted([*best, entry._replace(value=value)], key=lambda other: -other.value)[:count]
        return best

    def _hypothesis(self, entry: Entry, shortened: bool = False) -> Hypothesis:
        ids, is_chosen = self.ids(entry), entry.token == CHOSEN_END
        kept = trimmed(self.settings.meter, self.budget, entry.owner, ids) if self.budget.units else ids
        forbidden = is_chosen and is_forbidden(entry)
        if (is_chosen or kept != ids) and not forbidden:
            kept = kept + self.eos
        score = entry.total / (len(ids) + is_chosen) ** self.settings.length_penalty
        shortened = shortened or entry.node in self.record.forced_ends
        return Hypothesis(kept, score, entry.log_prob, entry.belief, shortened, forbidden)
