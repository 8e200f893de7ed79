"""The `seqctl` command. Results go to standard output, and nothing else does."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from . import evaluate, generate, train, tune_mmi

_COMMANDS = {"generate": generate, "train": train, "evaluate": evaluate, "tune-mmi": tune_mmi}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="seqctl", description="Generated text that fits a real limit.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    arguments, extra = parser.parse_known_args(argv)
    if extra and arguments.command != "train":
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.extra = extra
    try:
        with redirect_stdout(sys.stderr):
            result = _COMMANDS[arguments.command].run(arguments)
    except (ValueError, OSError, LookupError) as error:
        print(f"seqctl {arguments.command}: error: {error}", file=sys.stderr)
        return 2
    if result is not None:
        print(result)
    return 0
