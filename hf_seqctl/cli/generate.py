"""Write a text that fits a budget, or one for each row of a file."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from ..pipelines import SeqCtlPipeline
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
    settings = {"progress": arguments.lines, **_settings(arguments, write)}
    if arguments.seed is not None:  # Equal lines get different samples, as the rows of a file do.
        settings["seed"] = range(arguments.seed, arguments.seed + len(sources))
    if arguments.plan:
        largest = {key: max(bound) for key, bound in arguments.budget.items() if isinstance(bound, list)}
        return str(write.plan(sources, **settings | largest))
    is_ladder = any(isinstance(bound, list) for bound in arguments.budget.values())
    if is_ladder:
        results = [result for rungs in write.ladder(sources, **settings) for result in rungs]
    else:
        results = write(sources if arguments.lines else sources[0], **settings)
    if arguments.json:
        return "\n".join(json.dumps(result, ensure_ascii=False, default=asdict) for result in results)
    results = [one for result in results for one in (result, *result.get("alternatives", ()))]
    is_list = arguments.lines or len(results) > 1
    for number, result in enumerate(results, 1):
        if result["review"]:
            print(
                f"Review{f' line {number}' * is_list}: {' '.join(' '.join(result['review']).split())}", file=sys.stderr
            )
    texts = [result["generated_text"] for result in results]
    return "\n".join(text.replace("\n", " ") if is_list else text for text in texts)


def _settings(arguments: argparse.Namespace, write: SeqCtlPipeline) -> dict[str, Any]:
    own = {key: value for key in ("keep", "alternatives") if (value := getattr(arguments, key))}
    return arguments.budget | options.search_options(arguments, write) | own


def _for_file(arguments: argparse.Namespace) -> str:
    from ..jobs import generate_file  # Only files need `datasets`.

    write = options.load_pipeline(arguments)
    keys = ("column", "budget_column", "keep_column", "overwrite", "split", "dataset_config", "file_encoding")
    summary = generate_file(
        write,
        arguments.input,
        arguments.output,
        budget_unit=arguments.budget_unit or "chars",
        progress=True,
        **{key: getattr(arguments, key) for key in keys},
        **_settings(arguments, write),
    )
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in asdict(summary).items() if count]
    print(f"Wrote {', '.join(counts) or 'no rows'}.", file=sys.stderr)
    return str(arguments.output)
