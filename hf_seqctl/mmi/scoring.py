"""Log-probabilities of given texts, in batches."""

from collections.abc import Sequence

import torch

from ..backends.choice import exact_backend
from ..runtime.backbone import check_window
from ..runtime.batching import length_batches
from ..runtime.prompting import Prompter
from ..runtime.teacher_forcing import label_losses, to_device

#: Tokens scored at once. On the CPU, a batch whose logits stay small enough to reuse their memory is the fastest.
_CPU_TOKENS = 256
_GPU_TOKENS = 2048


@torch.no_grad()
def pair_log_probs(model: Prompter, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> list[float]:
    """log p(target | source) for each pair of id lists. Equal pairs are scored once."""
    pairs = [(tuple(source), tuple(target)) for source, target in zip(sources, targets, strict=True)]
    distinct = sorted((pair for pair in dict.fromkeys(pairs) if pair[1]), key=lambda pair: len(pair[0]))
    backbone = exact_backend(model.backbone).backend.model
    scores: dict[tuple[tuple[int, ...], tuple[int, ...]], float] = {}
    # A source token has no logits, so it counts for half.
    lengths = [max(len(source) // 2, len(target)) for source, target in distinct]
    for rows in length_batches(lengths, len(lengths), _CPU_TOKENS if backbone.device.type == "cpu" else _GPU_TOKENS):
        chunk = [distinct[row] for row in rows]
        batch = model.pair_batch([source for source, _ in chunk], [target for _, target in chunk])
        labels = batch["labels"]
        check_window(backbone, batch["input_ids"].shape[1], labels.shape[1] if model.is_encoder_decoder else 0)
        totals = -label_losses(backbone, to_device(batch, backbone.device))[0].sum(dim=1)
        scores.update(zip(chunk, totals.tolist(), strict=True))
    return [scores.get(pair, 0.0) for pair in pairs]
