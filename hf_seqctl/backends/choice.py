"""Which backend runs a backbone, and why no quicker one does."""

import os
from typing import NamedTuple

from torch import Tensor
from transformers import PreTrainedModel

from ..runtime.internals import untested_library
from ..runtime.prompting import Prompter
from .protocol import Backend
from .torch_backend import TorchBackend, TunedBackend
from .twin import is_patched

#: 0 turns off every speed-up that rests on private calls, and 1 keeps them on an untested version of a library.
SWITCH = "SEQCTL_SPEEDUPS"


class Choice(NamedTuple):
    backend: Backend
    reason: str | None = None  #: Why it is not the backend that was asked for.


def why_plain(backbone: PreTrainedModel) -> str | None:
    switch = os.getenv(SWITCH, "")
    if switch not in ("", "0", "1"):
        raise ValueError(f"{SWITCH} must be 0 or 1, not {switch!r}.")
    if switch == "0":
        return f"{SWITCH} is 0"
    if not switch and (library := untested_library()):
        return f"the speed-ups are not tested on {library}; set {SWITCH}=1 to try them"
    return "a device map or a hook has replaced a forward method" if is_patched(backbone) else None


def exact_backend(backbone: PreTrainedModel) -> Choice:
    """The quickest that gives the model's own result."""
    reason = why_plain(backbone)
    return Choice(TorchBackend(backbone), reason) if reason else Choice(TunedBackend(backbone))


def fast_backend(prompter: Prompter, block_weights: Tensor | None = None) -> Choice:
    """Int8 graphs, if they can compute what the backbone does."""
    if reason := why_plain(prompter.backbone):
        return Choice(TorchBackend(prompter.backbone), reason)
    from .graphs.backend import GraphBackend, engine_for  # Only they need ONNX Runtime.

    engine = engine_for(prompter, block_weights)
    if isinstance(engine, str):
        return Choice(TunedBackend(prompter.backbone), engine)
    return Choice(GraphBackend(prompter.backbone, engine))
