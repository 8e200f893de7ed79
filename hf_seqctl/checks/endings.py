"""Signs that a text is unfinished: those that its last words show, and the model's own belief."""

from collections.abc import Callable, Sequence

import regex

from .protocol import Check, Fault, Output

#: English words on which the search avoids ending.
_OPEN_WORDS = frozenset(
    "a an the of to in on at for with by from and or but as is are was were be has have had will that its his her "  # noqa: SIM905
    "their after into than about across against along amid among because between despite during if including near nor "
    "onto our per since through toward towards under unless until upon versus via vs whether which while who whose "
    "within without your my mr mrs ms dr".split()
)
_PHRASAL_VERB = regex.compile(
    r"(?ir)\b(?:sign|log|check|opt|turn|switch|carr|go|com|mov|hold|hang|zoom|plug|tun|fill|stay|let|sworn|step)"
    r"(?:e|y|s|ed|ged|ing|ging)?(?: it| them| me| you)? [io]n\W*\Z"
)
SENTENCE_MARKS = ".!?。！？।؟"
_PAIRS = tuple(zip("([{“«「『（【", ")]}”»」』）】", strict=True))
_LAST_WORD = regex.compile(r"(?r)(?<![\w'’.-])(\w+)[.!?…\s\"'”’)]*\Z")
_SENTENCE_END = regex.compile(rf"(?r)[{SENTENCE_MARKS}][\"'”’“)\]」*]*\Z")
_SENTENCE_BREAK = regex.compile(r"\p{Ll}{4}[.!?][\"'”’)]?\s+\S|[。！？].|\S\s*\n\s*\S")
_INCHES = regex.compile(r'(?<=\A[^"]*\d)"')
_LINK_END = regex.compile(r"(?r)\w\.\w\S*/\Z")
#: A message may end on a link or a number with no full stop, which would get in the way of copying it.
_BARE_ITEM_END = regex.compile(r"(?r)(?:\w\.\w+/\S*|\w{2}\.[a-z]{2,}|\d{3}[ -]\d{3,})\Z")
_LIST_NUMBER = regex.compile(r"(?r)\n\W*\d{1,2}\.\Z")
_OPEN_SINGLE_QUOTE = regex.compile(r"(?<!\w)['‘](?=\p{L})(?:[^'’]|(?<=\w)['’](?=\w))*\Z")

#: The costs of a flaw, in nats, beside the model's log-probability of ending there.
EMPTY_COST = 100.0
FLAW_COST = 15.0
SPACE_COST = 4.0
#: A text is unfinished if the model's log-probability of a sentence ending there is below this.
LEAST_BELIEF = -3.0
#: The same for a model with learned length that is told none, which often has more to say.
LEAST_UNTOLD_BELIEF = -4.0
_UNFINISHED = Fault("It may be unfinished.", 6)


def last_word(text: str) -> str:
    """The last word, ignoring sentence marks and closing quotes after it."""
    match = _LAST_WORD.match(text)
    return match[1] if match else ""


def ends_on_open_mark(text: str) -> bool:
    """Whether `text` ends on joining punctuation, or inside a bracket or quote."""
    text = text.rstrip()
    german_quotes = text.count("„")  # Closed by the mark that opens an English quote.
    return (
        (text.endswith(tuple(",:;-(–—/&、，・")) and not _LINK_END.search(text))
        or _INCHES.sub("", text).count('"') % 2 == 1
        or german_quotes > text.count("“") + text.count("”")
        or any(text.count(a) - (german_quotes if a == "“" else 0) > text.count(b) for a, b in _PAIRS)
        or _OPEN_SINGLE_QUOTE.search(text) is not None
    )


def _ends_on_open_word(text: str, source: str) -> bool:
    word = last_word(text)
    word = word if len(word) > 1 and word.isupper() else word.lower()
    if word not in _OPEN_WORDS or _PHRASAL_VERB.match(text):
        return False
    return regex.search(rf"(?i)\b{word}(?:[.,;!?]|\s*\Z)", source) is None


def ending_cost(text: str, source: str = "") -> float:
    """What it costs to stop after `text`; 0 if nothing shows it to be unfinished.

    It may end on any word that ends a clause of the `source` that it restates.
    """
    bare = text.rstrip()
    if not any(character.isalnum() for character in bare):
        return EMPTY_COST / (2 if bare else 1)
    last_paragraph = bare.rpartition("\n")[2]
    flaws = (
        _ends_on_open_word(bare, source),
        ends_on_open_mark(last_paragraph.rstrip(SENTENCE_MARKS)) or bare.endswith((" '", ' "', " $", "'s", "’s")),
        bool(_SENTENCE_BREAK.search(bare))
        and (not (_SENTENCE_END.match(bare) or _BARE_ITEM_END.match(bare)) or bool(_LIST_NUMBER.match(bare))),
    )
    return FLAW_COST * sum(flaws) + SPACE_COST * (bare != text)


class OpenEnding(Check):
    """An empty text, or one that a limit ended on a joining word or mark, or inside a bracket, quote or sentence."""

    def fault(self, output: Output) -> Fault | None:
        if not output.text.strip():
            return Fault("The text is empty.", 30)
        is_open = output.belief is not None and ending_cost(output.text, output.source * output.restates) >= FLAW_COST
        return _UNFINISHED if is_open else None


class Unfinished(Check):
    """`believer` gives beliefs in place of those that the outputs carry."""

    def __init__(self, believer: Callable[[Sequence[Output]], list[float]] | None = None) -> None:
        self.believer = believer

    def faults(self, outputs: Sequence[Output]) -> list[Fault | None]:
        least, beliefs = LEAST_BELIEF, [output.belief or 0.0 for output in outputs]
        if self.believer is not None:
            least, beliefs = LEAST_UNTOLD_BELIEF, self.believer(outputs)
        return [_UNFINISHED if belief < least else None for belief in beliefs]
