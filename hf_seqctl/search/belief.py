"""A model's belief that a text is finished, from its next-token probabilities."""

import regex
import torch
from torch import Tensor

from ..checks.endings import SENTENCE_MARKS
from ..length.meter import Meter
from ..length.spelling import Spelling

_CLOSED = regex.compile(rf"\S*[{SENTENCE_MARKS}][\"'”’)\]*]*")
_OPENS_SENTENCE = regex.compile(r" [\"“(*]*\p{Lu}|[\p{Han}\p{Hiragana}\p{Katakana}]| \p{Lo}")
_MAY_BE_ABBREVIATION = regex.compile(r" ?\p{Lu}\p{Ll}{0,2}")
#: The end log-probability is floored here, so that a model with no EOS still has endings.
_LEAST = -40.0


def ending_tokens(spelling: Spelling) -> tuple[Tensor, Tensor]:
    """The ids that begin a line break, and those that are one sentence mark."""
    texts, marks = spelling.later_texts(), set(SENTENCE_MARKS)
    breaks = [index for index, text in enumerate(texts) if text.startswith("\n") and text.isspace()]
    closers = [index for index, text in enumerate(texts) if text in marks and isinstance(spelling.later[index], str)]
    return torch.tensor(breaks, dtype=torch.long), torch.tensor(closers, dtype=torch.long)


def _sentence_tables(spelling: Spelling) -> tuple[Tensor, ...]:
    texts = spelling.later_texts()
    tests = (_CLOSED.fullmatch, _MAY_BE_ABBREVIATION.fullmatch, _OPENS_SENTENCE.match)
    closed, abbreviation, opens = (torch.tensor([bool(test(text)) for text in texts]) for test in tests)
    return closed, abbreviation, opens.nonzero()[:, 0]


class Belief:
    def __init__(self, meter: Meter, eos_ids: Tensor) -> None:
        line_breaks, self.closers = meter.tables(ending_tokens, eos_ids.device)
        self._end_ids = torch.cat([eos_ids, line_breaks]).unique()
        self._closed, self._abbreviation, self._openers = meter.tables(_sentence_tables, eos_ids.device)

    def ends(self, log_probs: Tensor) -> Tensor:
        """[rows]: the log-probability that the text or its paragraph ends here."""
        return log_probs[:, self._end_ids].logsumexp(dim=1).clamp(min=_LEAST)

    def finished(self, ids: Tensor, last_log_probs: Tensor, log_probs: Tensor, ends: Tensor) -> Tensor:
        """[rows]: the log-probability that a sentence ends here.

        After a sentence mark, that is the mark's own, and that of the end or of a new sentence after it.
        """
        belief = torch.logaddexp(ends, log_probs[:, self.closers].logsumexp(dim=1))
        if not ids.shape[1] or not len(rows := self._closed[ids[:, -1]].nonzero()[:, 0]):
            return belief
        opening = log_probs[rows][:, self._openers].logsumexp(dim=1)
        if ids.shape[1] > 1:  # A capital after "Dr." or "U.S." begins no sentence.
            opening = opening.masked_fill(self._abbreviation[ids[rows, -2]], -torch.inf)
        return belief.index_copy(0, rows, last_log_probs[rows] + torch.logaddexp(ends[rows], opening))
