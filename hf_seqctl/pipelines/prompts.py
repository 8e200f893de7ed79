"""From a source to the ids that a model reads."""

from collections.abc import Sequence
from typing import NamedTuple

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


class Prompt(NamedTuple):
    ids: list[int]
    source: SourceText
    review: list[str]


def prompt_for(
    model: SeqCtlModel, source: Source, number: int, own: OwnOptions, terms: Sequence[str], truncation: bool
) -> Prompt:
    """`number` names the input in an error."""
    prompter, review, stand_ins = model.prompter.in_style(own.style), [], StandIns()
    if isinstance(source, str) and model.config.task is not None:
        whole = source = tidied(source, own.style)
        if len(source) > _READ_CHARACTERS:
            start = source[:_READ_CHARACTERS]
            source = start[: start.rfind(". ", _READ_CHARACTERS // 2) + 1] or start
        if source != whole and (own.style or prompter.own_style) not in SUMMARY_STYLES:
            review = ["The source is long, so only its start was read."]
    text = source if isinstance(source, str) else "\n".join(str(message.get("content", "")) for message in source)
    if isinstance(source, str) and own.constrains and own.strategy == "fit":
        source, stand_ins = prompter.legible(source, terms)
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
        ids = prompter.shortened_ids(source, limit if prompter.is_encoder_decoder else limit * 3 // 4)
    return Prompt(ids, SourceText(text, stand_ins), review)
