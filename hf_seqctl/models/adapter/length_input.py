"""The layer that adds a length to the hidden states entering each decoder block."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...length.planning import NO_LENGTH
from ...runtime.backbone import decoder_blocks

#: The keyword that carries the features through the backbone's `forward` to its blocks. An argument, unlike an
#: attribute, is safe between threads and is replayed by gradient checkpointing.
KEYWORD = "length_features"


class LengthInput(nn.Module):
    """Overlapping bumps on a logarithmic scale encode the length, so that rare lengths learn from their neighbours.

    The weights start at zero, where the backbone is unchanged.
    """

    scales: Tensor

    def __init__(self, backbone: PreTrainedModel, features: int, max_length: int) -> None:
        super().__init__()
        self.max_length = max_length
        blocks = decoder_blocks(backbone)
        width = backbone.config.get_text_config(decoder=True).hidden_size
        self.weight = nn.Parameter(torch.zeros(len(blocks), features, width, device=backbone.device))
        # Activations grow a hundredfold through T5's blocks; the input is scaled to each block's own.
        self.register_buffer("scales", torch.ones(len(blocks), device=backbone.device))
        self._measured: dict[int, float] | None = None
        for index, block in enumerate(blocks):
            block.register_forward_pre_hook(partial(self._add, index), with_kwargs=True)

    def features(self, lengths: Tensor) -> Tensor:
        """[rows, positions, features] for lengths [rows, positions]."""
        count, knee = self.weight.shape[1], self.max_length / 12
        place = torch.log1p(lengths.clamp(0, self.max_length) / knee) * ((count - 1) / math.log1p(12))
        distance = place[..., None] - torch.arange(count, device=lengths.device)
        return torch.exp(-0.5 * distance**2) * (lengths != NO_LENGTH)[..., None]

    @torch.no_grad()
    def calibrate(self, backbone: PreTrainedModel, batch: dict[str, Any]) -> None:
        """Set the scales from one batch, which also proves that the length reaches every block."""
        measured: dict[int, float] = {}
        self._measured = measured
        try:
            backbone(**batch, **{KEYWORD: self.weight.new_zeros(1, 1, self.weight.shape[1])})
        finally:
            self._measured = None
        if len(measured) != len(self.scales):
            raise ValueError(f"{type(backbone).__name__} does not pass keyword arguments on to its decoder blocks.")
        self.scales.copy_(torch.tensor([measured[index] for index in range(len(measured))]))

    def _add(self, index: int, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if KEYWORD not in kwargs:
            return None
        kwargs = dict(kwargs)
        features, hidden = kwargs.pop(KEYWORD), args[0]
        if self._measured is not None:  # The median ignores the few huge activations that some models have.
            self._measured[index] = float(hidden.float().abs().median())
        added = features.to(self.weight) @ self.weight[index] * self.scales[index]
        return (hidden + added.to(hidden), *args[1:]), kwargs
