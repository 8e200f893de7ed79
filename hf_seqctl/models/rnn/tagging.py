"""Part-of-speech and named-entity tags, from spaCy or from the caller."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Self

#: Where each tagged word ends in its text, and its tag for each feature.
Tags = tuple[list[int], Mapping[str, Sequence[str]]]

_PARTS_OF_SPEECH = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SPACE SYM VERB X"
_NO_ENTITY = "O"


class TaggedText(str):
    """A text with its own tags, one for each word between spaces: `TaggedText("Ann left", pos=["PROPN", "VERB"])`."""

    tags: Tags

    def __new__(cls, text: str, **tags: str | Sequence[Any]) -> Self:
        tagged = super().__new__(cls, text)
        ends = [word.end() for word in re.finditer(r"\S+", text)]
        tagged.tags = ends, {feature: tag_list(row) for feature, row in tags.items()}
        for feature, row in tagged.tags[1].items():
            if len(row) != len(ends):
                raise ValueError(f"{text[:60]!r} has {len(ends)} words but {len(row)} {feature} tags.")
        return tagged


def tag_list(cell: str | Sequence[Any] | None) -> list[str]:
    return cell.split() if isinstance(cell, str) else [str(tag) for tag in cell or []]


@cache
def _spacy_model(name: str) -> Any:
    try:
        import spacy

        return spacy.load(name, exclude=["parser", "lemmatizer"])
    except (ImportError, OSError) as error:
        raise OSError(
            f"Part-of-speech and entity features need spaCy and its model {name}. Install them with "
            f"`pip install 'hf_seqctl[features]'` and `python -m spacy download {name}`, or give your own tags."
        ) from error


def tag_names(tagger: str) -> dict[str, list[str]]:
    """Every tag that the spaCy model can give."""
    entities = _spacy_model(tagger).pipe_labels.get("ner")
    if not entities:
        raise ValueError(f"The spaCy model {tagger} has no entity recogniser; use a trained pipeline.")
    return {"pos": _PARTS_OF_SPEECH.split(), "ner": [_NO_ENTITY, *entities]}


def tags_of(texts: Sequence[str], tagger: str | None, features: Sequence[str]) -> list[Tags]:
    """A `TaggedText` keeps its tags, and `tagger` tags the others."""
    own = {row: text.tags for row, text in enumerate(texts) if set(features) <= set(getattr(text, "tags", ((), ()))[1])}  # type: ignore[attr-defined]
    own |= {row: ([], {}) for row, text in enumerate(texts) if not text.strip()}
    if plain := [row for row in range(len(texts)) if row not in own]:
        if tagger is None:
            example = ", ".join(f"{feature}=[...]" for feature in features)
            raise ValueError(f"This model was trained on its data's own tags; pass TaggedText(text, {example}).")
        for row, words in zip(plain, _spacy_model(tagger).pipe(str(texts[row]) for row in plain), strict=True):
            tags = {"pos": [word.pos_ for word in words], "ner": [word.ent_type_ or _NO_ENTITY for word in words]}
            own[row] = [word.idx + len(word) for word in words], tags
    return [own[row] for row in range(len(texts))]
