"""The Replies tab's work."""

from dataclasses import replace

from ..mmi.methods import AntiLM, Bidi, as_method
from ..pipelines import SeqCtlPipeline, pipeline
from ..reranking import rerank
from . import cards
from .inputs import MOST_MESSAGE_CHARS, checked_text, showing_problems

DEFAULT_REPLY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SEARCH = {"num_beams": 4, "do_sample": False, "length_chars": 100, "truncation": True}
_MOST_CANDIDATES = 24


class Replier:
    """Named models load at once, so that a wrong name stops the start. The default one loads on first use."""

    def __init__(self, model: str | None, reverse_model: str | None) -> None:
        self.write: SeqCtlPipeline | None = pipeline(model) if model else None
        saved = as_method(self.write.model.config.generation_defaults.get("mmi")) if self.write else None
        self.method: AntiLM | Bidi = saved or AntiLM(weight=0.4)
        if reverse_model:
            bidi = saved if isinstance(saved, Bidi) else Bidi(reverse_model, max_candidates=_MOST_CANDIDATES)
            self.method = replace(bidi, reverse_model=pipeline(reverse_model).model)

    @showing_problems
    def reply(self, message: str, weight: float) -> str:
        message, method = checked_text(message, MOST_MESSAGE_CHARS), replace(self.method, weight=weight)
        write = self.write = self.write or pipeline(DEFAULT_REPLY_MODEL)
        texts = [write(message, mmi=mmi, **_SEARCH)[0]["generated_text"] for mmi in (None, method)]
        scored = {candidate.text: candidate for candidate in rerank(write.model, message, texts, method)}
        is_bidi = isinstance(method, Bidi)
        term = "log p(message | reply)" if is_bidi else "log p(opening)"

        def card(title: str, text: str, ours: bool) -> str:
            item = scored[text]
            values = {"log p(reply | message)": item.forward, term: item.reverse if is_bidi else item.anti_lm}
            return cards.card(title, text, cards.scores(values | {"MMI score": item.score}), ours=ours)

        formula = f"MMI score = log p(reply | message) {'+' if is_bidi else '−'} {weight:g} × {term}"
        formula += f" {method.length_bonus:+g} a token" * bool(method.length_bonus)
        meaning = (
            "It rewards a reply from which the message could be guessed."
            if is_bidi
            else "It marks down an opening that is likely with no message at all."
        )
        return (
            card("Plain reply", texts[0], ours=False)
            + card(f"MMI reply ({type(method).__name__})", texts[1], ours=True)
            + cards.note(f"{formula}. {meaning}")
        )
