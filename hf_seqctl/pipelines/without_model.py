"""The rows that a model which restates its source should not be asked about."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import regex

from ..content.items import has_term
from ..content.language import is_other_language
from ..content.leaving_out import leave_out
from ..generation.rules import unfit_reason
from ..length.presets import SUMMARY_STYLES

#: The marks that take a text message out of the GSM alphabet, and so cost it more than half its room.
_PLAIN_MARKS = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "…": "...", "×": "x", "•": "-"}
)
_ENDS_A_SENTENCE = regex.compile(r"\p{Ll}[.!。]|\n")
#: A model can use a budget this far above the longest that it was trained for.
_REACH = 1.15
_LEFT_OUT = {
    "sentences": "whole sentences were left out",
    "clauses": "clauses were left out",
    "words": "it was cut at a word",
}


class Answer(NamedTuple):
    text: str
    review: list[str]


def tidied(source: str, style: str | None) -> str:
    """`source` in the marks and spaces that suit `style`."""
    source = " ".join(source.split())
    return source.translate(_PLAIN_MARKS) if style == "message" else source


def answer_without_model(
    config: Any, source: str, style: str | None, holds: Callable[[str], bool], terms: Sequence[str]
) -> Answer | None:
    """The source itself if it needs no change, or a part of it if the model could not shorten it well."""
    shortens = config.task == "shorten"
    is_foreign = config.language is not None and is_other_language(source, config.language)
    wants_title = style in ("title", "headline") and _ENDS_A_SENTENCE.search(source) is not None
    if shortens and (is_foreign or not wants_title):
        for text in (source, tidied(source, style)):
            if holds(text) and all(has_term(text, term) for term in terms):
                return Answer(text, [])
    longest = int(_REACH * getattr(config, "max_trained_length", len(source)))
    if is_foreign:
        cause = "The model does not write this language"
    elif shortens and style not in SUMMARY_STYLES and len(source) > longest and holds(source[:longest]):
        cause = "The limit is longer than the texts that the model writes"
    else:
        return None
    kept: list[str] = []
    for term in terms:
        kept += [term] * holds(" ".join([*kept, term]))

    def with_terms(part: str) -> str:
        return " ".join([part, *(term for term in kept if not has_term(part, term))]).strip()

    source = source if holds(source[:1] + "\n") else tidied(source, style)
    text, left_out = leave_out(source, lambda part: holds(with_terms(part)))
    review = [f"{cause}, so {'nothing was changed' if text == source.strip() else _LEFT_OUT[left_out]}."]
    unfit = [term for term in terms if term not in kept]
    return Answer(with_terms(text), review + [unfit_reason(unfit)] * bool(unfit))
