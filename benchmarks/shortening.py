"""A model on people's jobs: the share of its texts that keep every essential item, and the share that it flags.

    python benchmarks/shortening.py --texts ours.json
    python benchmarks/shortening.py --model HuggingFaceTB/SmolLM2-360M-Instruct --prompted --every 4 --texts chat.json
    python benchmarks/shortening.py --android ANDROID --google GOOGLE

The items only score the texts; no system sees them. reading.py takes the files of texts.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import common
import datasets

import hf_seqctl
from hf_seqctl.content.words import words
from hf_seqctl.metrics.report import markdown_table

DATA = Path(__file__).parents[1] / "recipes" / "shortening" / "data"
RETRIES = 5
ORDERS = {
    "title": "Write a title for this page",
    "description": "Write a meta description for this page",
    "notice": "Shorten this notice to a text message",
    "speech": "Shorten this spoken line to a subtitle",
    "product": "Shorten this product title",
}
Row = dict[str, Any]


def budgeted(write: hf_seqctl.SeqCtlPipeline, rows: list[Row], **options: Any) -> list[Row]:
    results: dict[int, Row] = {}
    for preset in {row["preset"] for row in rows}:
        places = [place for place, row in enumerate(rows) if row["preset"] == preset]
        limit = {"length_preset": preset} if preset else {"length_chars": [rows[place]["chars"] for place in places]}
        results.update(zip(places, write([rows[place]["source"] for place in places], **limit, **options), strict=True))
    return [results[place] for place in range(len(rows))]


def prompted(write: hf_seqctl.SeqCtlPipeline, rows: list[Row]) -> list[Row]:
    """The limit is only in the prompt. A text that is too long is sampled again, and after that counts as no text."""
    texts = [""] * len(rows)
    for attempt in range(1 + RETRIES):
        for limit_above, tokens in ((0, 32), (90, 56)):
            places = [p for p, row in enumerate(rows) if not texts[p] and (row["chars"] > 90) == bool(limit_above)]
            prompts = [
                f"{ORDERS.get(row['job'], 'Shorten this text')} of at most {row['chars']} characters. Keep the "
                f"essential facts. Reply with the text alone.\n\n{row['source']}"
                for row in map(rows.__getitem__, places)
            ]
            written = common.texts(write, prompts, max_new_tokens=tokens, do_sample=attempt > 0)
            for place, text in zip(places, written, strict=True):
                text = text.strip().strip('"')
                texts[place] = text if len(text) <= rows[place]["chars"] else ""
    return [{"generated_text": text} for text in texts]


def keeps_items(row: Row, text: str) -> bool:
    return all(any(spelling.casefold() in text.casefold() for spelling in item) for item in row["items"])


def jobs_table(rows: list[Row], results: list[Row]) -> str:
    groups = defaultdict(list)
    for row, result in zip(rows, results, strict=True):
        for name in (row["job"], "all English")[: 1 + (row["job"] != "other-language")]:
            text = result["generated_text"]
            groups[name].append((keeps_items(row, text), bool(result.get("review")), len(text) / row["chars"]))
    lines = [
        [name, str(len(group)), *(f"{100 * sum(column) / len(group):.0f}" for column in zip(*group, strict=True))]
        for name, group in sorted(groups.items())
    ]
    return markdown_table(["job", "rows", "all items kept %", "flagged %", "room used %"], lines)


def unchanged_strings(write: hf_seqctl.SeqCtlPipeline, folder: str) -> str:
    rows = datasets.load_dataset(folder, split="test")
    pairs = [(row[key], row["max_chars"]) for row in rows for key in ("source", "target", "fr", "es", "ru", "ja", "fi")]
    texts, limits = zip(*((text, limit) for text, limit in pairs if text and len(text) <= limit), strict=True)
    same = sum(map(str.__eq__, common.texts(write, texts, length_chars=limits), texts))
    return f"Strings that fit and came back unchanged: {same} of {len(texts)}"


def compression_f1(write: hf_seqctl.SeqCtlPipeline, folder: str, count: int) -> str:
    rows = datasets.load_dataset(folder, split="test").to_list()[:count]
    texts = common.texts(write, [row["source"] for row in rows], length_chars=[len(row["target"]) for row in rows])
    pairs = [(Counter(words(text)), Counter(words(row["target"]))) for text, row in zip(texts, rows, strict=True)]
    scores = [2 * (ours & theirs).total() / (ours.total() + theirs.total()) for ours, theirs in pairs]
    return f"Token F1 at the reference's length, on {len(rows)} rows: {sum(scores) / len(scores):.3f}"


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=hf_seqctl.DEFAULT_MODEL)
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="use every Nth row")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--checks", choices=("all", "none"))
    parser.add_argument("--prompted", action="store_true", help="tell a chat model the limit, and enforce nothing")
    parser.add_argument("--texts", type=Path, help="write every output to this JSON file")
    parser.add_argument("--android", help="a folder of Android strings with their limits, in place of the jobs")
    parser.add_argument("--google", help="a folder of Google's sentence compressions, in place of the jobs")
    parser.add_argument("--google-rows", type=int, default=1000)
    arguments = parser.parse_args()
    write = hf_seqctl.pipeline(arguments.model, dtype=arguments.dtype)
    if arguments.android:
        print(unchanged_strings(write, arguments.android))
    if arguments.google:
        print(compression_f1(write, arguments.google, arguments.google_rows))
    if arguments.android or arguments.google:
        return
    lines = (DATA / f"{arguments.split}.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines))[:: arguments.every]
    results = prompted(write, rows) if arguments.prompted else budgeted(write, rows, checks=arguments.checks)
    print(jobs_table(rows, results))
    if arguments.texts:
        cases = [f"{row['job']}, {row['chars']} characters" for row in rows]
        common.save_outputs(arguments.texts, common.outputs(cases, [row["source"] for row in rows], results))


if __name__ == "__main__":
    main()
