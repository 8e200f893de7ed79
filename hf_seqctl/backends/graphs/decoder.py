"""`Decoder`'s job, done by an engine."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runtime.batching import Grid, sources_to_keep
from ..protocol import StepInputs
from ..shortlist import Shortlist
from .engine import Engine
from .linking import FEATURES


class GraphDecoder:
    """Its arrays are replaced and never written to, so a fork shares them."""

    caching = "inside the graphs"
    _scores: list[np.ndarray]  #: Logits and log-probabilities, of the shortlist if there is one.

    def __init__(
        self, engine: Engine, prompt_ids: Tensor, model_kwargs: dict[str, Any], step_inputs: StepInputs | None = None
    ) -> None:
        self.engine, self.ids, self.prompt_length = engine, prompt_ids.long(), prompt_ids.shape[1]
        self._step_inputs, self._score = step_inputs, engine.head.scorer()
        self.shortlist: Shortlist | None = None
        self.owners = self._sources = self._parents = torch.arange(len(prompt_ids))
        self._past = [
            np.zeros((len(prompt_ids), shape[1], 0, shape[3]), np.float32)
            for name, shape in engine.step.inputs.items()
            if name.startswith("past.")
        ]
        mask, self._keys_and_values = model_kwargs.get("attention_mask"), []
        if engine.sources is None:
            self._mask = torch.ones_like(self.ids) if mask is None else mask.long()
        else:
            states = model_kwargs["encoder_outputs"][0].detach().float()
            self._keys_and_values = engine.sources(states=states)
            self._mask = (torch.ones(states.shape[:2]) if mask is None else mask).bool()[:, None, None]
        self._forward(self.ids)

    def fork(self) -> "GraphDecoder":
        return copy.copy(self)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids[parents], tokens], dim=1)
        self.owners, self._sources, self._parents = self.owners[parents], self._sources[parents], self._parents[parents]
        if tokens.shape[1]:
            self._forward(tokens)
        else:
            self._scores = [scores[parents.numpy()] for scores in self._scores]

    @property
    def logits(self) -> Tensor:
        return self._whole(self._scores[0])

    def log_probs(self) -> Tensor:
        return self._whole(self._scores[1])

    def restrict(self, shortlist: Shortlist) -> None:
        self.shortlist, self._score = shortlist, self.engine.head.scorer(shortlist)
        self._scores = [shortlist.compact(torch.from_numpy(scores)).numpy() for scores in self._scores]

    def _whole(self, scores: np.ndarray) -> Tensor:
        return torch.from_numpy(scores) if self.shortlist is None else self.shortlist.expanded(torch.from_numpy(scores))

    def _forward(self, tokens: Tensor) -> None:
        engine, new = self.engine, tokens.shape[1]
        inputs = self._causal_inputs(new) if engine.sources is None else self._source_inputs()
        if self._step_inputs is not None:
            [inputs[FEATURES]] = self._step_inputs(self.ids, self.prompt_length, self.owners, new).values()
        elif engine.features is not None:
            inputs[FEATURES] = torch.zeros(1, 1, engine.features)
        hidden, *self._past = engine.step(ids=tokens, parents=self._parents, past=self._past, **inputs)
        self._parents = torch.arange(len(tokens))
        self._scores = self._score(hidden, self.owners)

    def _causal_inputs(self, new: int) -> dict[str, Any]:
        mask = torch.nn.functional.pad(self._mask[self.owners], (0, self.ids.shape[1] - self.prompt_length), value=1)
        return {"mask": mask, "positions": (mask.cumsum(dim=1)[:, -new:] - 1).clamp(min=0)}

    def _source_inputs(self) -> dict[str, Any]:
        if kept := sources_to_keep(self._sources, len(self._mask)):
            needed, self._sources = kept
            self._keys_and_values = [array[needed.numpy()] for array in self._keys_and_values]
            self._mask = self._mask[needed]
        grid = Grid.of(self._sources, len(self._mask))
        return {"sources": self._keys_and_values, "source_mask": self._mask, "grid": [part.numpy() for part in grid]}
