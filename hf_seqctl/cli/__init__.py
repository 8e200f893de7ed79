"""The `seqctl` command. Results go to standard output, and nothing else does.

Help and argument errors do not wait for torch: a command's module is imported only when it runs.
"""

import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pkgutil import resolve_name

from ..extras import MissingExtraError
from .arguments import budget, check, overrides
from .parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Parse, check, and call the command's function. There are flags for every unit registered so far.

    It gets the flags, with `budget` (arguments of `generate`) and `overrides` (recipe keys) gathered from them.
    """
    for stream in (sys.stdin, sys.stdout):  # On Windows, a pipe would take the system's code page.
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(encoding="utf-8")
    parser = build_parser()
    arguments, extra = parser.parse_known_args(argv)
    if extra and "recipe" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        given = {key: value for key, value in vars(arguments).items() if value is not None}
        arguments.budget, arguments.overrides = budget(given), overrides(extra)
        check(arguments)
        with redirect_stdout(sys.stderr):
            result = resolve_name(f"{__name__}.{arguments.function}")(arguments)
    except (ValueError, OSError, LookupError, MissingExtraError) as error:
        print(f"seqctl {arguments.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if result is not None:
        print(result)
    return 0
