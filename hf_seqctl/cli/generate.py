"""Write a text that fits a budget."""

import argparse
import json
import sys
from dataclasses import asdict

from . import options


def run(arguments: argparse.Namespace) -> str:
    piped = arguments.text in (None, "-")
    if piped and sys.stdin.isatty():
        raise ValueError("Give a text, or pipe one to standard input.")
    text = sys.stdin.read().removeprefix("\ufeff") if piped else arguments.text
    if not text.strip():
        raise ValueError("The text is empty.")
    sources = text.removesuffix("\n").split("\n") if arguments.lines else [text]
    write = options.load_pipeline(arguments)
    results = write(
        [source.strip() for source in sources],
        progress=arguments.lines,
        **arguments.budget,
        **options.search_options(arguments, write),
    )
    if arguments.json:
        return "\n".join(json.dumps(result, ensure_ascii=False, default=asdict) for result in results)
    texts = [result["generated_text"] for result in results]
    return "\n".join(text.replace("\n", " ") if arguments.lines else text for text in texts)
