"""Which checks a call runs, cheapest first."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..checks.endings import OpenEnding, Unfinished
from ..checks.entailment import Entailment
from ..checks.meaning import Inventions, Language, Negation, Omissions, Qualifiers, Readable, Repeats
from ..checks.protocol import Check, Output
from ..length.meter import Meter
from ..runtime.batching import length_batches, select_rows
from ..runtime.prompting import Prompter
from ..runtime.teacher_forcing import to_device
from ..search.belief import Belief
from .controlled import Controlled
from .defaults import OwnOptions

Believer = Callable[[Sequence[Output]], list[float]]

_BATCH_TOKENS = 512


def checks_for(model: Controlled, own: OwnOptions, lost_rows: frozenset[int], believer: Believer | None) -> list[Check]:
    """`lost_rows` have a source in which the tokenizer lost characters."""
    if own.checks is False or not own.constrains:
        return own.own_checks
    ours = [
        Readable(model.prompter.can_read, lost_rows),
        OpenEnding(),
        Repeats(),
        Negation(),
        Qualifiers(),
        Inventions(model.prompter.is_one_token),
        Omissions(),
    ]
    with_model = [Entailment(model.backbone.device)] if own.checks or model.config.task else []
    return [*ours, Language(), *own.own_checks, Unfinished(believer), *with_model]


def believer_without_length(
    model: PreTrainedModel, prompter: Prompter, meter: Meter, sources: list[list[int]], encoded: dict[str, Tensor]
) -> Believer:
    """Asks `model`, told no length, whether texts are finished. A countdown at zero would overrule its doubts.

    `sources` and the encoder's `encoded` outputs and mask have a row for each input of the search.
    """
    belief = Belief(meter, torch.tensor([prompter.eos_id], device=model.device))

    def beliefs(outputs: Sequence[Output]) -> list[float]:
        texts = [[index for index in output.ids if index not in meter.spelling.skipped] for output in outputs]
        results = torch.zeros(len(outputs))
        for batch in length_batches([len(ids) + 1 for ids in texts], len(texts), _BATCH_TOKENS):
            rows, written = [outputs[place].row for place in batch], [texts[place] for place in batch]
            inputs = prompter.pair_batch([sources[row] for row in rows], [[*ids, 0] for ids in written])
            inputs = to_device(inputs, model.device)
            labels = inputs.pop("labels")
            if encoded:
                inputs |= {key: select_rows(value, labels.new_tensor(rows)) for key, value in encoded.items()}
                del inputs["input_ids"]
            places = (labels.new_tensor(list(map(len, written)))[:, None] + labels.new_tensor([-2, -1, 0])).clamp(min=0)
            logits = model(**inputs).logits[torch.arange(len(rows), device=model.device)[:, None], places[:, 1:]]
            before, after = logits.float().log_softmax(dim=2).unbind(dim=1)
            last = labels.gather(1, places[:, :2])
            results[batch] = belief.finished(last, before.gather(1, last[:, 1:])[:, 0], after, belief.ends(after)).cpu()
        return results.tolist()

    return beliefs
