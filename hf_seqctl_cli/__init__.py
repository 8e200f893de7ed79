"""The `seqctl` command. Results go to standard output, and nothing else does.

Importing `hf_seqctl` loads torch, so the flags live here, where help and argument errors need not wait for it.
"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from . import checks
from .names import Names
from .parser import build_parser


def main(argv: Sequence[str] | None = None, names: Names | None = None) -> int:
    """Parse, check, and call `hf_seqctl.cli.<command>.run`.

    It gets the flags, with `budget` (arguments of `generate`) and `overrides` (recipe keys) gathered from them.
    """
    names = names or Names()
    parser = build_parser(names)
    arguments, extra = parser.parse_known_args(argv)
    if extra and "recipe" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        given = {key: value for key, value in vars(arguments).items() if value is not None}
        arguments.budget, arguments.overrides = checks.budget(given, names.units), checks.overrides(extra)
        checks.check(arguments)
        with redirect_stdout(sys.stderr):
            result = import_module(f"hf_seqctl.cli.{arguments.command.replace('-', '_')}").run(arguments)
    except (ValueError, OSError, LookupError) as error:
        print(f"seqctl {arguments.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if result is not None:
        print(result)
    return 0
