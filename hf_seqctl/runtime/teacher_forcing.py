"""Batches of (source, target) ids in which the logits line up with the labels, for either kind of model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .backbone import OwnBackbone
from .batching import padded

IGNORED = -100


def source_batch(sources: Sequence[Sequence[int]], pad_id: int, is_encoder_decoder: bool) -> dict[str, Tensor]:
    """Model inputs, padded on the side that leaves a causal model's next token in the last column."""
    ids = padded(sources, IGNORED, "right" if is_encoder_decoder else "left")
    return {"input_ids": ids.masked_fill(ids == IGNORED, pad_id), "attention_mask": (ids != IGNORED).long()}


def pair_batch(
    sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], pad_id: int, decoder_start_id: int | None
) -> dict[str, Any]:
    """Model inputs plus `labels`, where `logits[:, t]` predicts `labels[:, t]`. No start id means a causal model."""
    batch: dict[str, Any] = source_batch(sources, pad_id, is_encoder_decoder=decoder_start_id is not None)
    labels = padded(targets, IGNORED)
    written = labels[:, :-1].masked_fill(labels[:, :-1] == IGNORED, pad_id)
    if decoder_start_id is not None:
        batch["decoder_input_ids"] = torch.nn.functional.pad(written, (1, 0), value=decoder_start_id)
    else:
        mask = torch.cat([batch["attention_mask"], (labels[:, 1:] != IGNORED).long()], dim=1)
        batch = {
            "input_ids": torch.cat([batch["input_ids"], written], dim=1),
            "attention_mask": mask,
            "position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0),
            "logits_to_keep": labels.shape[1],
        }
    return {**batch, "labels": labels, "use_cache": False}


def label_losses(model: Any, batch: dict[str, Any], label_smoothing: float = 0.0, **options: Any) -> tuple[Tensor, Any]:
    """[rows, steps]: the loss of each step of a `pair_batch`, 0 on padding; and the model's outputs."""
    inner = getattr(model, "module", model)
    if isinstance(getattr(inner, "backbone", inner), OwnBackbone):
        outputs = model(**batch, label_smoothing=label_smoothing)
        return outputs.token_losses, outputs
    outputs = model(**{key: value for key, value in batch.items() if key != "labels"}, **options)
    return token_losses(outputs.logits, batch["labels"], label_smoothing), outputs


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {key: item.to(device) if isinstance(item, Tensor) else item for key, item in batch.items()}


def token_losses(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """[rows, tokens]: the negative log-probability of each label, 0 on padding."""
    logits = logits[:, -labels.shape[1] :].float().flatten(0, 1)
    losses = torch.nn.functional.cross_entropy(
        logits, labels.flatten(), reduction="none", ignore_index=IGNORED, label_smoothing=label_smoothing
    )
    return losses.view_as(labels)
