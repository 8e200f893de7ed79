"""One whole search: the loop, backing up and choosing."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from .backing_up import back_up, find_allowed_endings, search_from, search_unsampled, with_beams
from .beam import BeamSearch, Policy
from .candidates import Rows
from .choosing import Chooser
from .fit import FitPolicy
from .record import ROOT, Hypothesis, Record
from .start import Start
from .streaming import HeldBackStream

#: How far past the limit a text is followed, to see how its last clause goes on.
_TOKENS_PAST_THE_LIMIT = 24


def search(
    start: Start,
    chooser: Chooser,
    owners: Sequence[int],
    spares: int = 0,
    stream: HeldBackStream | None = None,
    insist: bool = True,
) -> list[list[Hypothesis]]:
    """The results for each of the search inputs `owners`, best first.

    With `insist`, inputs that have no allowed ending are searched further.
    """
    settings = chooser.settings
    rows = Rows.at_start(len(settings.budget), start.places.new_tensor(owners))
    policy = FitPolicy(settings, chooser.record, rows) if settings.fit else Policy()
    loop = BeamSearch(start.after(rows.owners), rows, settings, chooser.record, policy)
    while loop.step():
        if stream is not None:
            stream.after_step(loop)
    del loop  # Its cache.
    if settings.fit and settings.width == 1:
        back_up(start, chooser)
    results = chooser.results(owners, spares)
    empty = [
        owner
        for owner, group in zip(owners, results, strict=True)
        if group[0].shortened and group[0].ids == chooser.eos
    ]
    if empty and settings.fit and settings.sample and settings.width > 1:
        search_unsampled(start, chooser, empty)
        results = chooser.results(owners, spares)
    if insist and (stuck := [owner for owner, group in zip(owners, results, strict=True) if group[0].forbidden]):
        find_allowed_endings(start, chooser, stuck)
        return chooser.results(owners, spares)
    return results


def without_budget(start: Start, chooser: Chooser, owners: Sequence[int], window_room: torch.Tensor) -> list[list[int]]:
    """What the model writes for bound inputs when nothing holds it back, to a little past the limit."""
    settings, record = chooser.settings, chooser.record
    walls = record.wall_nodes.tolist()
    lengths = window_room.new_tensor([len(record.tree.path(node)) for node in walls])
    free = replace(
        with_beams(settings, settings.width),
        fit=False,
        results=1,
        keep_all=False,
        max_tokens=torch.minimum(lengths + _TOKENS_PAST_THE_LIMIT, window_room).to(settings.max_tokens.device),
        narrowing=torch.ones_like(settings.narrowing),
    )
    other = Record(len(walls), start.places.device, record.tree)
    search_from(start, {owner: walls[owner] if settings.width == 1 else ROOT for owner in owners}, free, other)
    finished = other.finished.by_owner(len(walls))
    return [chooser.ids(finished[owner][0]) if finished[owner] else [] for owner in owners]
