"""Signs that a text is unfinished. They assist the model's own signal, and define the cut-off rate."""

import regex
import torch
from torch import Tensor

from .spelling import Spelling

FUNCTION_WORDS = frozenset(
    "a an the of to in on at for with by from and or but as is are was were be has have had will that its his her "  # noqa: SIM905
    "their after into than about".split()
)
#: Words that the search also avoids at the end. The cut-off rate does not count them.
_OTHER_OPEN_WORDS = frozenset(
    "across against along amid among because between despite during if including near nor onto our per since through "  # noqa: SIM905
    "toward towards under unless until upon versus via vs whether which while who whose within without your my "
    "mr mrs ms dr".split()
)
_SENTENCE_MARKS = ".!?。！？।؟"
_PAIRS = tuple(zip("([{“«「『（【", ")]}”»」』）】", strict=True))
_LAST_WORD = regex.compile(r"(?r)(?<![\w'’.-])(\w+)[.!?…\s\"'”’)]*\Z")
_SENTENCE_END = regex.compile(rf"(?r)[{_SENTENCE_MARKS}][\"'”’“)\]」*]*\Z")
_SENTENCE_BREAK = regex.compile(r"\p{Ll}{4}[.!?][\"'”’)]?\s+\S|[。！？].|\S\s*\n\s*\S")
_LIST_NUMBER = regex.compile(r"(?r)\n\W*\d{1,2}\.\Z")
_OPEN_SINGLE_QUOTE = regex.compile(r"(?<!\w)['‘](?=\p{L})(?:[^'’]|(?<=\w)['’](?=\w))*\Z")

#: The costs of a flaw, in nats, beside the model's log-probability of ending there.
EMPTY_COST = 100.0
FLAW_COST = 15.0
SPACE_COST = 4.0


def last_word(text: str) -> str:
    """The last word, ignoring sentence marks and closing quotes after it."""
    match = _LAST_WORD.match(text)
    return match[1] if match else ""


def ends_on_open_mark(text: str) -> bool:
    """Whether `text` ends on joining punctuation, or inside a bracket or quote."""
    text = text.rstrip()
    german_quotes = text.count("„")  # Closed by the mark that opens an English quote.
    return (
        text.endswith(tuple(",:;-(–—/&、，・"))
        or text.count('"') % 2 == 1
        or german_quotes > text.count("“") + text.count("”")
        or any(text.count(a) - (german_quotes if a == "“" else 0) > text.count(b) for a, b in _PAIRS)
        or _OPEN_SINGLE_QUOTE.search(text) is not None
    )


def ending_cost(text: str) -> float:
    """What it costs to stop after `text`; 0 if nothing shows it to be unfinished."""
    bare = text.rstrip()
    if not any(character.isalnum() for character in bare):
        return EMPTY_COST / (2 if bare else 1)
    word, last_paragraph = last_word(bare), bare.rpartition("\n")[2]
    word = word if len(word) > 1 and word.isupper() else word.lower()
    flaws = (
        word in FUNCTION_WORDS or word in _OTHER_OPEN_WORDS,
        ends_on_open_mark(last_paragraph.rstrip(_SENTENCE_MARKS)) or bare.endswith((" '", ' "', " $", "'s", "’s")),
        bool(_SENTENCE_BREAK.search(bare)) and (not _SENTENCE_END.match(bare) or bool(_LIST_NUMBER.match(bare))),
    )
    return FLAW_COST * sum(flaws) + SPACE_COST * (bare != text)


def ending_tokens(spelling: Spelling) -> tuple[Tensor, Tensor]:
    """The ids that begin a line break, and those that are one sentence mark."""
    texts = spelling.later_texts()
    marks = set(_SENTENCE_MARKS)
    breaks = [index for index, text in enumerate(texts) if text.startswith("\n") and text.isspace()]
    closers = [index for index, text in enumerate(texts) if text in marks and isinstance(spelling.later[index], str)]
    return torch.tensor(breaks, dtype=torch.long), torch.tensor(closers, dtype=torch.long)
