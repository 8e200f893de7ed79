"""Searching again from part of the way, when the first search met the limit away from a good or an allowed ending."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from ..constraints.closing import PreferClosing
from ..constraints.protocol import Constraints
from ..runtime.batching import padded
from .beam import BeamSearch, Policy
from .candidates import Rows
from .choosing import Chooser, is_forbidden
from .fit import FitPolicy
from .record import ROOT, Record
from .settings import SearchSettings
from .start import Start

BACK_UP_TOKENS = 12
BEAMS = 4
#: Meeting a lower bound as well, or a rule that only a processor knows, takes a wider search.
WIDE_BEAMS = 8
#: An ending of this value on the path itself is taken without a search.
GOOD_ENOUGH = -3.0
#: How many tokens are taken back in turn, in search of an ending that is allowed.
_CLOSING_TRIES = (1, 2, 3, 4, 6, 8, BACK_UP_TOKENS)
_CLOSING_TOKENS = 8


def kept_tokens(path_length: int, settings: SearchSettings) -> int:
    """How much of a path is kept. A sample keeps at least half, so that samples stay different."""
    return max(path_length - BACK_UP_TOKENS, path_length // 2 if settings.sample else 0)


def with_beams(settings: SearchSettings, width: int) -> SearchSettings:
    """`settings` for a search that draws no samples."""
    results = min(settings.results, width)
    return replace(
        settings, width=width, results=results, sample=False, processors=settings.processors.without_sampling()
    )


def search_from(start: Start, nodes: Mapping[int, int], settings: SearchSettings, record: Record) -> None:
    """Search on from a prefix in `record` for each input in `nodes`."""
    if not nodes:
        return
    tree, device, inputs = record.tree, start.places.device, len(settings.budget)
    paths = {owner: tree.path(node) for owner, node in nodes.items()}
    owners, shared = torch.tensor(list(nodes), device=device), min(map(len, paths.values()))
    forced = padded([[*paths.get(owner, []), -1] for owner in range(inputs)], -1).to(device)
    # The part that all prefixes have is read in one pass; the search steps through the rest.
    firsts = owners.new_tensor([tree.lineage(node)[shared] for node in nodes.values()])
    totals, log_probs = tree.sums(firsts)
    rows = replace(Rows.at_start(inputs, owners), nodes=firsts, totals=totals, log_probs=log_probs)
    policy = FitPolicy(settings, record, rows, bound=True) if settings.fit else Policy()
    search = BeamSearch(start.after(owners, forced[owners, :shared]), rows, settings, record, policy, forced)
    while search.step():
        pass


def _more_endings(start: Start, nodes: Mapping[int, int], settings: SearchSettings, record: Record) -> None:
    """Of what such a search finds, only the endings count."""
    other = Record(len(settings.budget), start.places.device, record.tree)
    other.endings = record.endings
    search_from(start, nodes, settings, other)


def back_up(start: Start, chooser: Chooser) -> None:
    """Search the last words of each single path that met the limit with no good ending, with a few beams."""
    record, settings = chooser.record, chooser.settings
    at_wall = (record.best_blocked == torch.inf).nonzero()[:, 0].tolist()
    if not at_wall:
        return
    endings, walls = record.endings.by_owner(len(settings.budget)), record.wall_nodes.tolist()
    by_width: dict[int, dict[int, int]] = {BEAMS: {}, WIDE_BEAMS: {}}
    for owner in at_wall:
        if not any(entry.value >= GOOD_ENOUGH for entry in chooser.best_endings(endings[owner])):
            lineage = record.tree.lineage(walls[owner])
            width = WIDE_BEAMS if settings.budget.lower[owner].any() else BEAMS
            by_width[width][owner] = lineage[kept_tokens(len(lineage) - 1, settings)]
    for width, nodes in by_width.items():
        _more_endings(start, nodes, with_beams(settings, width), record)


def search_unsampled(start: Start, chooser: Chooser, owners: list[int]) -> None:
    """For sampled beams that wrote nothing, as top-k and its kin may have left them no token that is allowed."""
    _more_endings(start, dict.fromkeys(owners, ROOT), with_beams(chooser.settings, BEAMS), chooser.record)


def find_allowed_endings(start: Start, chooser: Chooser, owners: list[int]) -> None:
    """For inputs that may end nowhere so far: close the text at each of its last tokens, and then ever earlier."""
    record, settings = chooser.record, chooser.settings
    constraints = Constraints([*settings.constraints.members, PreferClosing()])
    closing = replace(with_beams(settings, WIDE_BEAMS), constraints=constraints, keep_all=False)
    closing = replace(closing, narrowing=torch.zeros_like(settings.narrowing))

    def best_endings() -> dict[int, int]:
        endings = record.endings.by_owner(len(settings.budget))
        best = (entry for owner in owners for entry in chooser.best_endings(endings[owner]))
        return {entry.owner: entry.node for entry in best if is_forbidden(entry)}

    walls, stuck = record.wall_nodes.tolist(), best_endings()
    lineages = {owner: max(map(record.tree.lineage, (walls[owner], node)), key=len) for owner, node in stuck.items()}
    lengths = [len(lineages.get(owner, ())) for owner in range(len(walls))]
    limits = settings.max_tokens.new_tensor(lengths) + _CLOSING_TOKENS
    for back in _CLOSING_TRIES:
        nodes = {owner: lineage[-1 - back] for owner, lineage in lineages.items() if back < len(lineage)}
        _more_endings(
            start,
            nodes,
            replace(closing, max_tokens=torch.minimum(settings.max_tokens, limits - back), limit_is_a_wall=limits > 0),
            record,
        )
    for share in (0.5, 0.0):
        nodes = {owner: lineages[owner][int(share * len(lineages[owner]))] for owner in best_endings()}
        _more_endings(start, nodes, closing, record)
