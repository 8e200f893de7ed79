"""Against the commonest filler: saying a word again to use up the room."""

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from .meter import meter_for
from .spelling import Spelling

_FEWEST_LETTERS = 4


def _word_classes(spelling: Spelling) -> tuple[Tensor]:
    """For each id that begins a word with enough letters, a number that its other casings share; otherwise 0."""
    classes: dict[str, int] = {}
    texts = (text.lower() for text in spelling.later_texts())
    return (
        torch.tensor(
            [
                classes.setdefault(text, len(classes) + 1)
                if len(text) > _FEWEST_LETTERS and text[0] == " " and text[1:].isalpha()
                else 0
                for text in texts
            ]
        ),
    )


class RepeatedWordLogitsProcessor(LogitsProcessor):
    """Takes `penalty` nats from a token that begins a word of four or more letters which the text already has.

    Stock's `repetition_penalty` scales a log-probability, so it hardly touches a confident repeat in a beam, and
    `no_repeat_ngram_size=1` would also ban a second "the" or plural "s".
    """

    row_agnostic = True

    def __init__(self, tokenizer: PreTrainedTokenizerBase, penalty: float, *, prompt_length: int) -> None:
        self.tokenizer, self.penalty, self.prompt_length = tokenizer, penalty, prompt_length

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        [classes] = meter_for(self.tokenizer, scores.shape[1]).tables(_word_classes, scores.device)
        written = classes[input_ids[:, self.prompt_length :]]
        tokens = torch.isin(classes, written[written > 0]).nonzero()[:, 0]
        repeats = (written[:, :, None] == classes[tokens]).any(dim=1)
        return scores.index_add(1, tokens, repeats.to(scores), alpha=-self.penalty)
