"""Streaming a single path, with the tokens that might still be taken back held in reserve."""

import torch
from torch import Tensor
from transformers.generation.streamers import BaseStreamer

from .backing_up import kept_tokens
from .beam import BeamSearch
from .choosing import Chooser, is_forbidden
from .record import Entry

#: Without `fit`, only an unfinished character can be taken back.
_LONGEST_OPEN_CHARACTER = 3


class HeldBackStream:
    """The result starts with the best ending so far, or with what backing up keeps. Their common part is certain."""

    def __init__(self, streamer: BaseStreamer, chooser: Chooser, prompts: Tensor) -> None:
        self.streamer, self.chooser = streamer, chooser
        self._sent = self._steps_read = 0
        self._best: dict[int, Entry] = {}
        self._paths: list[list[int]] = [[] for _ in prompts]
        streamer.put(prompts.cpu())

    def after_step(self, search: BeamSearch) -> None:
        chooser, settings = self.chooser, self.chooser.settings
        for owner, token in zip(search.rows.owners.tolist(), search.decoder.ids[:, -1].tolist(), strict=True):
            self._paths[owner].append(token)
        if settings.fit:
            for entry in chooser.record.endings.since(self._steps_read):
                earlier = self._best.get(entry.owner)
                if earlier is None or entry.value > earlier.value:
                    for better in chooser.best_endings([entry]):
                        self._best[entry.owner] = better if earlier is None or better.value > earlier.value else earlier
            self._steps_read = len(chooser.record.endings)
        certain = min(len(path) for path in self._paths) - _LONGEST_OPEN_CHARACTER
        if settings.fit:
            kept = min(kept_tokens(len(path), settings) for path in self._paths)
            kept_ends = (0 if is_forbidden(entry) else len(chooser.ids(entry)) for entry in self._best.values())
            certain = min(certain, kept, *kept_ends)
        if certain > self._sent:
            self._send(torch.tensor([path[self._sent : certain] for path in self._paths]))

    def finish(self, generated: Tensor) -> None:
        self._send(generated[:, self._sent :].cpu())
        self.streamer.end()

    def _send(self, columns: Tensor) -> None:
        for column in columns.T:
            self.streamer.put(column)
        self._sent += columns.shape[1]
