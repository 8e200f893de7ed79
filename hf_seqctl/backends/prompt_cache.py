"""A causal model's cache, kept in place. An input's beams share its prompt, so only what they wrote is moved."""

from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

_SPARE_POSITIONS = 32


class _InPlaceLayer(DynamicLayer):
    """`keys` and `values` are views of stores that may have more rows and positions."""

    keys: Tensor
    values: Tensor

    def __init__(self, layer: DynamicLayer) -> None:
        self.__dict__.update(vars(layer))
        self._stores = [layer.keys, layer.values]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        rows, start, end = len(keys), self.keys.shape[2], self.keys.shape[2] + keys.shape[2]
        if end > self._stores[0].shape[2]:
            spare = (0, 0, 0, keys.shape[2] + _SPARE_POSITIONS)
            self._stores = [torch.nn.functional.pad(store, spare) for store in self._stores]
        for store, states in zip(self._stores, (keys, values), strict=True):
            store[:rows, :, start:end] = states
        return self._show(rows, end)

    def rebuild(self, parents: Tensor) -> None:
        self._stores = [store.index_select(0, parents) for store in self._stores]
        self._show(len(parents), self.keys.shape[2])

    def move(self, parents: Tensor, prompt_length: int, prompt_moves: tuple[Tensor, Tensor] | None) -> None:
        written = slice(prompt_length, self.keys.shape[2])
        for store in self._stores:
            store[: len(parents), :, written] = store[:, :, written].index_select(0, parents)
            if prompt_moves is not None:
                store[prompt_moves[0], :, :prompt_length] = store[prompt_moves[1], :, :prompt_length]
        self._show(len(parents), written.stop)

    def _show(self, rows: int, length: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (store[:rows, :, :length] for store in self._stores)
        return self.keys, self.values


class PromptCache(DynamicCache):
    @staticmethod
    def can_replace(cache: Any, ids: Tensor) -> bool:
        """Whether `cache` is a plain one, beside `ids` and with a position for each."""
        if type(cache) is not DynamicCache or cache.offloading:
            return False
        return all(
            type(layer) is DynamicLayer and layer.get_seq_length() == ids.shape[1] and layer.keys.device == ids.device
            for layer in cache.layers
        )

    def __init__(self, cache: DynamicCache, prompt_length: int) -> None:
        """It takes over `cache`, and has no stores of its own until the first call of `follow`."""
        self.__dict__.update(vars(cache))
        cache.layers[:] = map(_InPlaceLayer, cache.layers)
        self._prompt_length = prompt_length
        self._owners: Tensor | None = None  #: The input whose prompt each stored row holds.

    def follow(self, parents: Tensor, owners: Tensor) -> None:
        """The new rows are the rows `parents`, which belong to the inputs `owners`."""
        if self._owners is None or len(owners) > len(self._owners):
            self._owners = owners.clone()
            for layer in self.layers:
                layer.rebuild(parents)
            return
        changed = (self._owners[: len(owners)] != owners).nonzero()[:, 0]
        moves = (changed, parents[changed]) if len(changed) else None
        self._owners[: len(owners)] = owners
        for layer in self.layers:
            layer.move(parents, self._prompt_length, moves)
