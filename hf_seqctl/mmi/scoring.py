"""Log-probabilities of given texts, in batches."""

from collections.abc import Sequence

import torch

from ..runtime.backbone import check_window, vocabulary_size
from ..runtime.batching import length_batches
from ..runtime.prompting import Prompter
from ..runtime.teacher_forcing import token_losses
from ..runtime.twin import fast_twin

#: Logits held at once: 128 MB.
_MOST_LOGITS = 2**25


@torch.no_grad()
def pair_log_probs(model: Prompter, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> list[float]:
    """log p(target | source) for each pair of id lists. Equal pairs are scored once."""
    pairs = [(tuple(source), tuple(target)) for source, target in zip(sources, targets, strict=True)]
    distinct = [pair for pair in dict.fromkeys(pairs) if pair[1]]
    backbone = fast_twin(model.backbone)
    scores: dict[tuple[tuple[int, ...], tuple[int, ...]], float] = {}
    # Half of the batch's tokens have logits, more or less.
    lengths = [max(len(source) // 2, len(target)) for source, target in distinct]
    for rows in length_batches(lengths, len(lengths), _MOST_LOGITS // vocabulary_size(backbone)):
        chunk = sorted((distinct[row] for row in rows), key=lambda pair: len(pair[0]))
        batch = model.pair_batch([source for source, _ in chunk], [target for _, target in chunk])
        batch = {key: item.to(backbone.device) if torch.is_tensor(item) else item for key, item in batch.items()}
        labels = batch.pop("labels")
        check_window(backbone, batch["input_ids"].shape[1], labels.shape[1] if model.is_encoder_decoder else 0)
        totals = -token_losses(backbone(**batch).logits, labels).sum(dim=1)
        scores.update(zip(chunk, totals.tolist(), strict=True))
    return [scores.get(pair, 0.0) for pair in pairs]
