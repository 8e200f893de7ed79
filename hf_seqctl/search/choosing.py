"""From the record of a search to each input's results. This is the only per-row Python, and it runs once."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from ..length.endings import FLAW_COST, ending_cost
from ..length.rule import trimmed
from ..length.utf8 import REPLACEMENT
from .hypotheses import CHOSEN_END, Entry, Hypothesis, Record
from .settings import SearchSettings

#: When every result goes to a reranker, an ending this far below the best is left out as unfinished.
_RERANK_MARGIN = 4.0


class Chooser:
    def __init__(self, record: Record, settings: SearchSettings) -> None:
        self.record, self.settings, self.spelling = record, settings, settings.meter.spelling
        self.budget = settings.budget.to("cpu")
        self.eos = [index for index in settings.eos_ids.tolist() if index in self.spelling.skipped][:1]

    def results(self) -> list[list[Hypothesis]]:
        inputs, settings = len(self.budget), self.settings
        finished, endings = self.record.finished.by_owner(inputs), self.record.endings.by_owner(inputs)
        choose = self._n_best_list if settings.keep_all else self._best
        return [
            [self._hypothesis(entry) for entry in entries] or [Hypothesis(self.eos, -1e9, -1e9)] * settings.results
            for entries in map(choose, finished, endings, self.record.best_blocked.tolist())
        ]

    def _best(self, finished: list[Entry], endings: list[Entry], blocked: float) -> list[Entry]:
        """Texts that ended by themselves and beat all that the budget removed; then the best chosen endings."""
        wanted = self.settings.results
        entries = list(islice((entry for entry in self._whole(finished, blocked) if entry.value >= blocked), wanted))
        if len(entries) < wanted:
            taken = {self.spelling.decode(self.ids(entry)) for entry in entries}
            entries += self.best_endings(endings, wanted - len(entries), taken)
        return (entries * wanted)[:wanted]

    def _n_best_list(self, finished: list[Entry], endings: list[Entry], blocked: float) -> list[Entry]:
        """Every text that ended by itself and, if the budget removed a better one, the good chosen endings first."""
        entries = list(self._whole(finished, blocked))
        if entries and entries[0].value >= blocked:
            return entries
        chosen = self.best_endings(endings, self.settings.results)
        return [entry for entry in chosen if entry.value >= chosen[0].value - _RERANK_MARGIN] + entries

    def _whole(self, finished: list[Entry], blocked: float) -> Iterator[Entry]:
        """Once the budget binds, the model's own EOS is checked too: learned length may stop for lack of room."""
        for entry in finished:
            if blocked == -math.inf or ending_cost(self.spelling.decode(self.ids(entry))) < FLAW_COST:
                yield entry

    def ids(self, entry: Entry) -> list[int]:
        return self.record.tree.path(entry.node) + ([] if entry.token == CHOSEN_END else [entry.token])

    def best_endings(self, entries: Iterable[Entry], count: int = 1, taken: Iterable[str] = ()) -> list[Entry]:
        """The best `count` distinct texts among `entries`, which come best first, revalued by reading each."""
        best: list[Entry] = []
        seen = set(taken)
        for entry in entries:
            if len(best) == count and entry.value <= best[-1].value:
                break
            text = self.spelling.decode(self.ids(entry))
            if text in seen or REPLACEMENT in text or not self.budget.holds(entry.owner, text):
                continue
            seen.add(text)
            value = entry.value - (ending_cost(text) if entry.token == CHOSEN_END else 0.0)
            best = sorted([*best, entry._replace(value=value)], key=lambda other: -other.value)[:count]
        return best

    def _hypothesis(self, entry: Entry) -> Hypothesis:
        ids = self.ids(entry)
        length = len(ids) + (entry.token == CHOSEN_END)
        kept = trimmed(self.settings.meter, self.budget, entry.owner, ids) if self.budget.units else ids
        if entry.token == CHOSEN_END or kept != ids:
            kept = kept + self.eos
        return Hypothesis(kept, entry.total / length**self.settings.length_penalty, entry.log_prob)
