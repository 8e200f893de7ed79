"""Losses on attention, for the recurrent model or a Transformer's cross-attention.

`attention` is [rows, steps, source positions]. `source_mask` and `target_mask` are true where there is no padding.
Each function returns one value for each row, in float32.
"""

import torch
from torch import Tensor

EPSILON = 1e-6


def coverage_loss(attention: Tensor, source_mask: Tensor, target_mask: Tensor) -> Tensor:
    """See et al. 2017: the mean over steps of the attention that falls where earlier steps have attended."""
    attention = _real(attention, source_mask, target_mask)
    earlier = torch.nn.functional.pad(attention.cumsum(dim=1), (0, 0, 1, 0))[:, :-1]
    return _mean(torch.minimum(attention, earlier).sum(dim=2), target_mask)


def local_variance_loss(attention: Tensor, source_mask: Tensor, target_mask: Tensor) -> Tensor:
    """Gui et al. 2019: the mean over steps of 1 / variance, which is low for sharp attention."""
    variance = _variance_about_median(attention.float(), source_mask[:, None])
    return _mean(1 / (variance + EPSILON), target_mask)


def global_variance_loss(attention: Tensor, source_mask: Tensor, target_mask: Tensor) -> Tensor:
    """Gui et al. 2019: the variance over positions of the attention that each gets beyond its largest weight."""
    attention = _real(attention, source_mask, target_mask)
    return _variance_about_median(attention.sum(dim=1) - attention.amax(dim=1), source_mask)


def _real(attention: Tensor, source_mask: Tensor, target_mask: Tensor) -> Tensor:
    return attention.float() * source_mask[:, None] * target_mask[..., None]


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(dim=-1) / mask.sum(dim=-1).clamp(min=1)


def _variance_about_median(values: Tensor, mask: Tensor) -> Tensor:
    median = values.masked_fill(~mask.bool(), torch.nan).nanmedian(dim=-1, keepdim=True).values
    return _mean((values - median) ** 2, mask)


#: By the recipe key that weighs each.
ATTENTION_LOSSES = {
    "coverage_weight": coverage_loss,
    "local_variance_weight": local_variance_loss,
    "global_variance_weight": global_variance_loss,
}
