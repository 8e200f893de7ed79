"""Which language a text is in."""

import regex

from .items import without_items
from .words import words

#: Frequent English words that are rare in other languages.
_ENGLISH = frozenset(
    "the and of to you your with is are this that from have has be it not or can we our will at by they for".split()  # noqa: SIM905
)
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)
#: How much likelier another language must be: in nats for each character, and at least and at most in all.
_MARGIN, _LEAST_MARGIN, _MOST_MARGIN = 0.45, 8.0, 25.0
#: A text in any other language is nearer to one of these too. Rarer ones would claim many a brand name.
_RIVALS = "en de fr es it pt nl pl sv da fi cs ro hu tr id vi hr lt sw ru ar hi zh ja ko".split()  # noqa: SIM905
_ACCENTED_NAME = regex.compile(
    r"\b(?=[\p{Lu}&&\p{Latin}])(?=\w{0,30}[\p{Latin}--\p{ASCII}])\w+(?: \p{Lu}\w+)?", regex.V1
)
_SAMPLE = 1000


def looks_english(text: str) -> bool:
    """A quick test, which a short text may fail although it is English."""
    found = words(text[:_SAMPLE])
    return 6 * sum(word in _ENGLISH for word in found) >= len(found)


def _scores(text: str) -> dict[str, float]:
    from py3langid import rank  # Its model takes a moment to load.

    text = without_items(text[:_SAMPLE])
    unnamed = _ACCENTED_NAME.sub(" ", text)
    return dict(rank((unnamed if len(unnamed.split()) > 1 else text).lower()))


def language_of(text: str) -> str:
    """Its ISO 639-1 code."""
    return "en" if looks_english(text) else next(iter(_scores(text)))


def is_other_language(text: str, language: str) -> bool:
    """Whether `text` is clearly not in `language`."""
    if language == "en":
        letters = sum(map(str.isalpha, text[:_SAMPLE]))
        if 3 * len(_OTHER_SCRIPT.findall(text[:_SAMPLE])) > letters:
            return True
        if looks_english(text):
            return False
    scores = _scores(text)
    return max(scores[code] for code in _RIVALS) - scores[language] > min(
        max(_MARGIN * len(text), _LEAST_MARGIN), _MOST_MARGIN
    )
