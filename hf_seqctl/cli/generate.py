"""Write a text that fits a budget, or one for each row of a file."""

import argparse
import json
import sys
from dataclasses import asdict

from . import options


def run(arguments: argparse.Namespace) -> str:
    return _for_texts(arguments) if arguments.input is None else _for_file(arguments)


def _for_texts(arguments: argparse.Namespace) -> str:
    piped = arguments.text in (None, "-")
    if piped and sys.stdin.isatty():
        raise ValueError("Give a text, or pipe one to standard input.")
    text = sys.stdin.read().removeprefix("\ufeff") if piped else arguments.text
    if not text.strip():
        raise ValueError("The text is empty.")
    sources = [source.strip() for source in (text.removesuffix("\n").split("\n") if arguments.lines else [text])]
    write = options.load_pipeline(arguments)
    settings = {"progress": arguments.lines, **arguments.budget, **options.search_options(arguments, write)}
    is_ladder = any(isinstance(bound, list) for bound in arguments.budget.values())
    if is_ladder:
        results = [result for rungs in write.ladder(sources, **settings) for result in rungs]
    else:
        results = write(sources, **settings)
    if arguments.json:
        return "\n".join(json.dumps(result, ensure_ascii=False, default=asdict) for result in results)
    texts = [result["generated_text"] for result in results]
    return "\n".join(text.replace("\n", " ") if arguments.lines or is_ladder else text for text in texts)


def _for_file(arguments: argparse.Namespace) -> str:
    from ..jobs import generate_file  # Only files need `datasets`.

    write = options.load_pipeline(arguments)
    keys = ("column", "budget_column", "overwrite", "split", "dataset_config", "file_encoding", "seed")
    summary = generate_file(
        write,
        arguments.input,
        arguments.output,
        budget_unit=arguments.budget_unit or "chars",
        progress=True,
        **{key: getattr(arguments, key) for key in keys},
        **arguments.budget,
        **options.search_options(arguments, write),
    )
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in asdict(summary).items() if count]
    print(f"Wrote {', '.join(counts) or 'no rows'}.", file=sys.stderr)
    return str(arguments.output)
