"""One whole search: the loop, backing up and choosing."""

import torch

from ..runtime.decoder import Decoder
from .backing_up import back_up
from .beam import Search
from .choosing import Chooser
from .hypotheses import Hypothesis
from .rows import Rows
from .streaming import HeldBackStream


def search(decoder: Decoder, chooser: Chooser, stream: HeldBackStream | None = None) -> list[list[Hypothesis]]:
    """Each search input's results, best first. `decoder` has read the model's inputs, and is used up."""
    settings = chooser.settings
    start = decoder.fork() if settings.fit and settings.width == 1 else None
    owners = torch.arange(len(settings.budget), device=decoder.ids.device)
    decoder.advance(owners // (len(owners) // len(decoder.ids)), owners.new_empty(len(owners), 0))
    loop = Search(decoder, Rows.at_start(len(owners), owners), settings, chooser.record)
    while loop.step():
        if stream is not None:
            stream.after_step(loop)
    if start is not None:
        back_up(start, chooser)
    return chooser.results()
