"""Terms that a text must have."""

from collections.abc import Sequence
from typing import Any

from ..content.items import has_term, is_one_word
from .text import TextConstraint

#: The cost in nats of a term that is still owed: with all the room left, and what is added as the room runs out.
_DEBT, _URGENCY = 1.0, 14.0


def read_terms(keep: Any, rows: int | None) -> list[list[str]]:
    """The terms of each row, from one term, a list for all rows, or a list for each row."""
    keep = [] if keep is None else [keep] if isinstance(keep, str) else keep
    if not isinstance(keep, list | tuple):
        raise ValueError(f"keep must be a list of terms, or one such list for each row, not {keep!r}.")
    per_row = bool(keep) and all(isinstance(entry, list | tuple) for entry in keep)
    if per_row and rows is not None and len(keep) != rows:
        raise ValueError(f"keep has {len(keep)} lists for {rows} input rows; give one list, or one for each row.")
    lists = keep if per_row else [keep] * (rows or 1)
    for term in (term for terms in lists for term in terms):
        if not isinstance(term, str) or not term.strip():
            raise ValueError(f"Each term in keep must be a text that is not blank, not {term!r}.")
    return [list(dict.fromkeys(term.strip() for term in terms)) for terms in lists]


class RequiredTerms(TextConstraint):
    """Each term appears with its own spelling and case, and not just inside a longer word."""

    reserves_room = True

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = [term for term in terms if not any(other != term and has_term(other, term) for other in terms)]

    def completion(self, text: str) -> str:
        owed = self._owed(text)
        if not owed:
            return ""
        first = max(owed, key=owed.__getitem__)
        return " ".join([_way_to(text, first, owed[first]), *(term for term in owed if term != first)])

    def suggestions(self, text: str) -> list[str]:
        return [_way_to(text or " ", term, 0) if text else " " + term for term in self._owed(text)]

    def debt(self, text: str, fill: float) -> float:
        """A term's first token is the unlikely one, so most of its debt goes with that."""
        return (_DEBT + _URGENCY * fill**2) * sum(
            1 - (done / len(term)) ** 0.5 for term, done in self._owed(text).items()
        )

    def _owed(self, text: str) -> dict[str, int]:
        """Each missing term, and how many of its characters end `text`."""
        return {term: _begun(text, term) for term in self.terms if not has_term(text, term)}


def _way_to(text: str, term: str, done: int) -> str:
    return term[done:] if done or not text or text[-1].isspace() else " " + term


def _begun(text: str, term: str) -> int:
    place = text.find(term[0], max(len(text) - len(term) + 1, 0))
    while place >= 0:
        if term.startswith(text[place:]) and not is_one_word(text[max(place - 2, 0) : place], term):
            return len(text) - place
        place = text.find(term[0], place + 1)
    return 0
