"""An ONNX Runtime session, called like a function."""

from collections.abc import Mapping

import numpy as np
import onnxruntime
from torch import Tensor

_WEIGHT = "model."


class Session:
    """A session with the inputs that are the model's own embeddings and norms."""

    def __init__(self, session: onnxruntime.InferenceSession, weights: Mapping[str, Tensor]) -> None:
        self._session, self.inputs = session, {value.name: value.shape for value in session.get_inputs()}
        self._outputs = [value.name for value in session.get_outputs()]
        self._weights = {
            name: weights[name.removeprefix(_WEIGHT)].detach().float().numpy()
            for name in self.inputs
            if name.startswith(_WEIGHT)
        }

    def __call__(self, **inputs: Tensor | np.ndarray | list[np.ndarray]) -> list[np.ndarray]:
        feed = dict(self._weights)
        for name, value in inputs.items():
            if isinstance(value, list):
                feed.update((f"{name}.{index}", item) for index, item in enumerate(value))
            else:
                feed[name] = value.numpy() if isinstance(value, Tensor) else value
        return self._session.run(self._outputs, feed)
