"""The output layer, over the whole vocabulary or a shortlist."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...runtime.linear import matrix_of
from ..shortlist import FREQUENT, Shortlist
from .linking import Linker, float_value
from .quantization import InputProfile
from .session import Session

#: (hidden states, each row's input) -> logits and log-probabilities.
Scorer = Callable[[np.ndarray, Tensor], list[np.ndarray]]


class Head:
    def __init__(self, model: PreTrainedModel, profile: InputProfile | None) -> None:
        layer = model.get_output_embeddings()
        self._matrix, self._bias = matrix_of(layer).detach(), torch.zeros(layer.out_features)
        for bias in (layer.bias, getattr(model, "final_logits_bias", None)):
            self._bias += 0 if bias is None else bias.detach().flatten()
        self._whole, self._listed = self._session(profile, None), self._session(profile, FREQUENT)

    def _session(self, profile: InputProfile | None, frequent: int | None) -> Session:
        linker, inputs, bias = Linker(), ["hidden"], self._bias[:frequent]
        [logits] = linker.products("hidden", self._matrix[:frequent].float(), bias if bias.any() else None, profile)
        if frequent is not None:
            inputs += ["extra_matrix", "extra_bias"]
            logits = linker.add("Concat", logits, linker.add("Gemm", *inputs, transB=1), axis=1)
        outputs = [logits, linker.add("LogSoftmax", logits)]
        return Session(linker.session(list(map(float_value, inputs)), list(map(float_value, outputs))), {})

    def scorer(self, shortlist: Shortlist | None = None) -> Scorer:
        if shortlist is None:
            return lambda hidden, _: self._whole(hidden=hidden)
        matrix, bias = self._matrix[shortlist.extra_ids].float(), shortlist.extra_mask + self._bias[shortlist.extra_ids]
        return lambda hidden, owners: self._listed(hidden=hidden, extra_matrix=matrix, extra_bias=bias[owners])
