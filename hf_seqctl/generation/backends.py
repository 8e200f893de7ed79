"""Choosing what runs a backbone."""

from ..runtime.backend import Backend, TorchBackend
from ..runtime.prompting import Prompter
from .controlled import Controlled


def backend_for(model: Controlled, helper: Prompter | None = None, plain_inputs: bool = True) -> Backend:
    """For `model`'s backbone, or for a `helper` of its MMI method. Graphs take only ids and their mask."""
    prompter = helper or model.prompter
    if model.fast and plain_inputs:
        from ..runtime.graphs.backend import GraphBackend  # Only they need ONNX Runtime.

        block_weights = model.block_weights() if prompter.backbone is model.backbone else None
        if (backend := GraphBackend.of(prompter, block_weights)) is not None:
            return backend
    return TorchBackend(prompter.backbone)
