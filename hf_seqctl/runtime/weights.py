"""Whether weights have changed, judged by a sample of their values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .internals import edit_count


def _sampled(weight: Tensor, most: int | None = None) -> Tensor:
    """A view of about one value from each row, each in another column; or of `most` values."""
    flat, stride = weight.detach().reshape(-1), max(weight.shape[-1] - 1, 1) if weight.dim() > 1 else 1
    return flat[:: stride if most is None else len(flat) // most + 1]


def weights_sample(weights: Iterable[Any]) -> Tensor:
    """Values that stay the same at another precision or on another device. Offloaded weights are left out."""
    plain = (item for item in weights if type(item) in (Tensor, torch.nn.Parameter) and item.is_floating_point())
    parts = [_sampled(weight).to("cpu", torch.bfloat16) for weight in plain if not weight.is_meta]
    return torch.cat([torch.zeros(1), *parts])


def state_sample(state: Mapping[str, Any]) -> Tensor:
    return weights_sample(state[name] for name in sorted(state))


class WeightWatch:
    """Says whether something that was made from `weights` under `settings` is still true to them.

    Storage and edit counts catch moves and tracked edits. Writes through `.data` leave no trace in either, so a sample
    is compared too.
    """

    def __init__(self, weights: Sequence[Tensor], settings: Any, most: int | None = None) -> None:
        self._identity = self._identify(weights, settings)
        self._views = [_sampled(weight, most) for weight in weights if weight.is_cpu]
        self._sample = self._read()

    def holds(self, weights: Sequence[Tensor], settings: Any) -> bool:
        return self._identity == self._identify(weights, settings) and torch.equal(self._sample, self._read())

    def _read(self) -> Tensor:
        return torch.cat(self._views)

    @staticmethod
    def _identify(weights: Sequence[Tensor], settings: Any) -> tuple[Any, ...]:
        return settings, [(weight.data_ptr(), weight.shape, edit_count(weight)) for weight in weights]
