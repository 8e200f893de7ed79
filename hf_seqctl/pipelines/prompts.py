"""From a source to the ids that a model reads."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ..content.items import keeping_items_whole
from ..content.stand_ins import StandIns
from ..generation import OwnOptions, SourceText
from ..length.presets import SUMMARY_STYLES
from ..models.modeling_seqctl import SeqCtlModel
from ..runtime.backbone import position_window
from ..runtime.prompting import Source
from .without_model import tidied

#: The longest source for a model with no window of its own, such as T5, whose memory grows with the square of it.
MOST_SOURCE_TOKENS = 4096
#: A model that restates reads this much of a long source. A page names its subject early.
_READ_CHARACTERS = 1100
_LONGEST_ITEM = 100


class Prompt(NamedTuple):
    ids: list[int]
    source: SourceText
    review: list[str]


def prompt_for(
    model: SeqCtlModel, source: Source, number: int, own: OwnOptions, terms: Sequence[str], truncation: bool
) -> Prompt:
    """`number` names the input in an error."""
    prompter, review = model.prompter.in_style(own.style), []
    if isinstance(source, str) and model.config.task is not None:
        source = tidied(source, own.style)
        if len(source) > _READ_CHARACTERS:
            source = _start_of(source, _READ_CHARACTERS)
            if (own.style or prompter.own_style) not in SUMMARY_STYLES:
                review = ["The source is long, so only its start was read."]
    window = position_window(model.backbone, "encoder")
    limit = MOST_SOURCE_TOKENS if window is None else window - (not prompter.is_encoder_decoder)
    [ids] = prompter.source_ids([source])
    if len(ids) > limit:
        if not truncation or not isinstance(source, str):
            raise ValueError(
                f"Input {number} has {len(ids)} tokens, more than the model's window of {limit}. Shorten it, or "
                "pass truncation=True (--truncate) to keep its start."
            )
        # A causal model writes in the same window, so a quarter of it is left free.
        limit = limit if prompter.is_encoder_decoder else limit * 3 // 4
        ids, source = prompter.shortened_ids(source, limit), _start_of(source, len(source) * limit // len(ids))
    if not isinstance(source, str):
        return Prompt(ids, SourceText("\n".join(str(message.get("content", "")) for message in source)), review)
    legible, stand_ins = (
        prompter.legible(source, terms) if own.constrains and own.strategy == "fit" else (source, StandIns())
    )
    return Prompt(
        ids if legible == source else prompter.shortened_ids(legible.strip() or source, limit),
        SourceText(source, stand_ins),
        review,
    )


def _start_of(text: str, most: int) -> str:
    """Up to the last sentence or, failing that, the last word or item that ends within `most` characters."""
    if end := text.rfind(". ", most // 2, most) + 1:
        return text[:end]
    pieces = keeping_items_whole(re.findall(r"\s*\S+", text[: most + _LONGEST_ITEM]))
    return text[: max((end for end in accumulate(map(len, pieces)) if most // 2 < end <= most), default=most)]
