"""When a single path meets the limit away from a good ending: back up, and search for one with a few beams."""

from dataclasses import replace

import torch

from ..runtime.decoder import Decoder
from ..runtime.teacher_forcing import padded
from .beam import Search
from .choosing import Chooser
from .rows import Rows
from .settings import SearchSettings

BACK_UP_TOKENS = 12
BEAMS = 4
#: Meeting a lower bound as well takes a wider search.
BEAMS_FOR_A_RANGE = 8
#: An ending of this value on the path itself is taken without a search.
GOOD_ENOUGH = -3.0


def kept_tokens(path_length: int, settings: SearchSettings) -> int:
    """How much of a path is kept. A sample keeps at least half, so that samples stay different."""
    return max(path_length - BACK_UP_TOKENS, path_length // 2 if settings.sample else 0)


def back_up(start: Decoder, chooser: Chooser) -> None:
    """Add endings to the record for the paths that need them. `start` has read each input and written nothing."""
    record, settings = chooser.record, chooser.settings
    at_wall = (record.best_blocked == torch.inf).nonzero()[:, 0].tolist()
    if not at_wall:
        return
    endings, walls = record.endings.by_owner(len(settings.budget)), record.wall_nodes.tolist()
    prefixes = {}
    for owner in at_wall:
        if not any(entry.value >= GOOD_ENOUGH for entry in chooser.best_endings(endings[owner])):
            path = record.tree.path(walls[owner])
            prefixes[owner] = path[: kept_tokens(len(path), settings)]
    if not prefixes:
        return
    device = start.ids.device
    owners = torch.tensor(list(prefixes), device=device)
    forced = padded([prefixes.get(owner, []) for owner in range(len(settings.budget))], -1).to(device)
    shared = min(map(len, prefixes.values()))
    # The part that all prefixes have is read in one pass; the search steps through the rest.
    rows = Rows.at_start(len(settings.budget), owners)
    for column in forced[owners, :shared].T:
        rows = replace(rows, nodes=record.tree.add(rows.nodes, column))
    start.advance(owners // (len(settings.budget) // len(start.ids)), forced[owners, :shared])
    width = BEAMS_FOR_A_RANGE if settings.budget.lower.any() else BEAMS
    beams = replace(settings, width=width, sample=False, processors=settings.processors.without_sampling())
    search = Search(start, rows, beams, record, forced)
    while search.step():
        pass
