"""Whether a shorter English text keeps a claim and loses the hedge or condition on it."""

import regex

from .negation import governed_words
from .words import root, sentences, share_found, words

_HEDGE = regex.compile(
    r"\b(?:may|might|could|[Aa]lleged(?:ly)?|[Rr]eportedly|[Ss]uspected(?: of)?|[Pp]ossibly|accused of|plans? to)\b"
    r"(?! not| I\b| you\b| we\b)"
)
#: Any of these leaves a claim less than certain, or says whose it is.
_CAUTION = regex.compile(
    r"(?i)\b(?:may(?:be)?|might|could|can|would|alleg\w+|report\w*|suspect\w*|possib\w+|perhaps|probabl\w+|likely|risk\w*"
    r"|accus\w+|charg\w+|claim\w*|sa(?:ys?|id)|warn\w*|think\w*|thought|fear\w*|threat\w*|link\w+|sue[sd]?|tr(?:y|ies)|if"
    r"|plan\w*|propos\w+|expect\w*|aims?|seeks?|mull\w*|weighs?|faces?|arrest\w*|held|probe\w*|trial|over|to)\b|[?:]"
)
_CONDITION = regex.compile(r"(?i)\b(?:only (?:if|when|after)|unless|except|provided that|as long as)\b")
_ANY_CONDITION = regex.compile(
    r"(?i)\b(?:only|if|when|unless|except|provided|until|after|must|needs?|or|but|with(?:out)?)\b"
)
#: A text with this share of its words from a clause keeps that clause.
_KEPT_SHARE = 0.6


def lost_qualifier(source: str, text: str) -> str | None:
    """A hedge or a condition of `source` that `text` leaves off a claim that it keeps."""
    everywhere, written = list(map(root, words(source))), set(map(root, words(text)))
    for hedge in () if _CAUTION.search(text) else _HEDGE.finditer(source):
        claim = [root(word) for word in governed_words(source[hedge.end() :])[:1]]
        if any(word in written and everywhere.count(word) == 1 for word in claim):
            return hedge[0]
    for sentence in () if _ANY_CONDITION.search(text) else sentences(source):
        condition = _CONDITION.search(sentence)
        if condition and any(
            share_found(kept, sentence[: condition.start()]) >= _KEPT_SHARE for kept in sentences(text)
        ):
            return condition[0]
    return None
