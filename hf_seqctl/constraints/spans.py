"""Links, placeholders, amounts and codes of the source are copied whole or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import NamedTuple

import regex

from ..content.items import Item, find_items, without_items
from ..content.stand_ins import StandIns
from .text import TextConstraint

_SCHEME = regex.compile(r"https?://(?:www\.)?|www\.")
_THROUGH_HOST = regex.compile(r"(?:https?://)?[^/]*")
_THROUGH_SEPARATOR = regex.compile(r"[^-.,:@ ]+(?:@|[-.,: ].)")
_LETTER_AND_DIGIT = regex.compile(r"\D+\d|\d[^A-Za-z]*[A-Za-z]")
_WORD = regex.compile(r"\w+")
_GOES_ON = regex.compile(r"[\p{Latin}0-9]")
_LINK_GOES_ON = regex.compile(r"[A-Za-z0-9/_]|[-.?=][A-Za-z0-9]")
_JOINERS = ".,:;-/ ("
#: A shorter start of a name may be a word, such as the "And" of "André".
_NAME_START = 4
_NEVER = 10**6


class Span(NamedTuple):
    text: str
    known_by: int  #: A start of this many characters may not stand alone.
    binding: int  #: A start of this many characters must be finished.
    is_link: bool = False


def _spans_of(item: Item, copies: bool, restates: bool) -> Iterator[Span]:
    """A model that `copies` has no other links, placeholders or codes to write. One that `restates` has no numbers."""
    text = item.text
    separated = match.end() if (match := _THROUGH_SEPARATOR.match(text)) else len(text)
    if item.kind in ("link", "address"):
        scheme, host = _SCHEME.match(text), _THROUGH_HOST.match(text)
        known_by = (4 if copies else 6) if scheme else separated
        yield Span(text, known_by, known_by if copies or host is None else host.end() + 3, True)
        if scheme:
            yield from _spans_of(item._replace(text=text[scheme.end() :]), copies, restates)
    elif item.kind == "placeholder":
        yield Span(text, 2, 2 if copies else _NEVER)
    elif item.kind == "code":
        mixed = match.end() if (match := _LETTER_AND_DIGIT.match(text)) else len(text)
        yield Span(
            text,
            2 if restates or (text[0].isalpha() and text[:2].isupper()) else mixed,
            max(mixed, 3) if copies else _NEVER,
        )
    elif item.kind == "phone":
        yield Span(text, 3 if restates else separated, separated + 2 if copies else _NEVER)
    elif not text[0].isdigit():
        yield Span(text, 2, _NEVER)
        yield from _spans_of(Item("number", text[1:], 0), copies, restates)
    else:
        number = text if text[-1].isdigit() else text[:-1]  # A sign after it may be written out.
        yield Span(number, 1 if restates else min(separated, len(number)), _NEVER)


class WholeSpans(TextConstraint):
    """`words` may be written although they begin a span."""

    def __init__(self, spans: Iterable[Span], words: Iterable[str], source: str) -> None:
        self.source = source
        self.spans = sorted(set(spans), key=lambda span: (len(span.text), span))
        self.words = {*words, *(span.text for span in self.spans)}
        starts = {span.text[: span.known_by] for span in self.spans}
        self._starts = regex.compile(r"(?:(?<![A-Za-z0-9]|\d[.,:])|(?![A-Za-z0-9]))\L<starts>", starts=starts)

    @classmethod
    def of(
        cls, source: str, stand_ins: StandIns, terms: Sequence[str], copies: bool, restates: bool
    ) -> "WholeSpans | None":
        """For a text that is written with `stand_ins`; None if there is nothing that could be broken."""
        items = [item._replace(text=stand_ins.applied(item.text)) for item in find_items(source)]
        items += [item for term in terms for item in find_items(term)]
        spans = [span for item in items for span in _spans_of(item, copies, restates)]
        spans += [Span(plain, _NAME_START, _NEVER) for word, plain in stand_ins.by_word.items() if word.isalpha()]
        if not any(span.known_by < len(span.text) or span.binding == len(span.text) for span in spans):
            return None
        terms = [part for term in terms for part in (term, *term.split())]
        return cls(spans, [*_WORD.findall(stand_ins.applied(without_items(source))), *terms], stand_ins.applied(source))

    def allows(self, text: str) -> bool:
        return self._missing(text) is not None

    def completion(self, text: str) -> str:
        return self._missing(text) or ""

    def may_end(self, text: str) -> bool:
        return self._missing(text) == ""

    def _missing(self, text: str) -> str | None:
        """The rest of the span that `text` ends in; None if it has broken one."""
        place = 0
        while start := self._starts.search(text, place):
            rest = text[start.start() :]
            begun = (span for span in self.spans if rest.startswith(span.text[: span.known_by]))
            span = max(begun, key=lambda span: len(commonprefix([span.text, rest])))
            shared = len(commonprefix([span.text, rest]))
            if shared == len(rest):
                return "" if rest.rstrip(_JOINERS) in self.words else span.text[shared:]
            if self._is_broken(span, rest, shared):
                return None
            place = start.start() + shared
        return ""

    def _is_broken(self, span: Span, rest: str, shared: int) -> bool:
        """`rest` has the first `shared` characters of `span`, and then something else."""
        if shared == len(span.text):
            goes_on = span.text[-1].isalnum() and (_LINK_GOES_ON if span.is_link else _GOES_ON).match(rest, shared)
            return bool(goes_on) and shared >= span.binding and rest[: shared + 2] not in self.source
        piece = rest[:shared].rstrip(_JOINERS)
        if not _GOES_ON.match(rest, len(piece) if piece in self.words else shared):
            return piece not in self.words
        return shared >= span.binding and rest[: shared + 1] not in self.source
