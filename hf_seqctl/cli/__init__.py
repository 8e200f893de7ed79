"""What each `seqctl` command does: one module with a `run` for each. The flags are in `hf_seqctl_cli`."""

from collections.abc import Sequence

import hf_seqctl_cli
from hf_seqctl_cli.names import Names

from ..length.units import UNITS


def main(argv: Sequence[str] | None = None) -> int:
    """`seqctl`, with flags for every unit registered so far."""
    return hf_seqctl_cli.main(argv, Names(units=UNITS))
