"""Write a text that fits a budget."""

import argparse
import json
import sys
from dataclasses import asdict

from ..length.budget import Budget
from . import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", default="-", help="the source (default: standard input)")
    parser.add_argument("--lines", action="store_true", help="treat each line as a source, and print a line for each")
    parser.add_argument("--json", action="store_true", help="print JSON Lines, with bidi's candidates and scores")
    options.add_budget_flags(parser)
    options.add_model_flags(parser)


def run(arguments: argparse.Namespace) -> str:
    budget = options.budget_options(arguments)
    Budget.parse(budget)  # Before the model loads.
    if arguments.text == "-" and sys.stdin.isatty():
        raise ValueError("Give a text, or pipe one to standard input.")
    text = sys.stdin.read().removeprefix("\ufeff") if arguments.text == "-" else arguments.text
    if not text.strip():
        raise ValueError("The text is empty.")
    sources = text.removesuffix("\n").split("\n") if arguments.lines else [text]
    write = options.load_pipeline(arguments)
    results = write(
        [source.strip() for source in sources],
        progress=arguments.lines,
        **budget,
        **options.search_options(arguments, write),
    )
    if arguments.json:
        return "\n".join(json.dumps(result, ensure_ascii=False, default=asdict) for result in results)
    texts = [result["generated_text"] for result in results]
    return "\n".join(text.replace("\n", " ") if arguments.lines else text for text in texts)
