"""Whether budgeted texts are finished and true, by measures that the search never sees.

    python benchmarks/trust.py write DATA texts.json [--cases headline small chat negation commongen]
    python benchmarks/trust.py judge texts.json
    python benchmarks/trust.py agreement DATA

DATA holds the folders that the cases name. `agreement` compares the two judges with people's labels.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import common
import datasets
import numpy as np

import hf_seqctl
from hf_seqctl.metrics import Outputs, compute, judges
from hf_seqctl.metrics.report import markdown_table

Row = dict[str, Any]
Rows = Callable[[str], list[Row]]
NEWS_ROWS, CHAT_ROWS, NEGATED_ROWS = 300, 100, 100


def _news(write: hf_seqctl.SeqCtlPipeline, name: str, rows: list[Row], **options: Any) -> list[Row]:
    sources = [row["source"] for row in rows]
    results = write(sources, **options)
    rouge = compute(
        Outputs([result["generated_text"] for result in results], [row["target"] for row in rows]), ["rouge1"]
    )
    print(f"{name}: ROUGE-1 {rouge['rouge1']:.1f}")
    return common.outputs([name] * len(rows), sources, results)


def headline(read: Rows) -> Iterator[Row]:
    write = hf_seqctl.pipeline(hf_seqctl.HEADLINE_MODEL)
    for limit in (50, 30):
        yield from _news(write, f"headline, {limit} bytes", read("news_headlines")[:NEWS_ROWS], length_bytes=limit)


def small(read: Rows) -> Iterator[Row]:
    write = hf_seqctl.pipeline("google/flan-t5-small", prompt_prefix="Write a headline: ", num_beams=4)
    yield from _news(write, "headline by flan-t5-small, 50 bytes", read("news_headlines")[:NEWS_ROWS], length_bytes=50)


def chat(read: Rows) -> Iterator[Row]:
    prompts = [row["source"] for row in read("alpacaeval_li_rebuilt") if len(row["source"]) < 200][:CHAT_ROWS]
    results = hf_seqctl.pipeline("HuggingFaceTB/SmolLM2-135M-Instruct")(prompts, length_chars=100)
    yield from common.outputs(["chat reply, 100 characters"] * len(prompts), prompts, results)


def negation(read: Rows) -> Iterator[Row]:
    """Negated sentences, translated in 90% of the length of their own free translation."""
    lines = dict.fromkeys(row["source"] for row in read("dailydialog"))
    single = (line for line in lines if 30 <= len(line) <= 90 and len(re.findall(r"[.?!]", line)) == 1)
    sources = [line for line in single if re.search(r"\bnot\b|n't\b|\bnever\b", line)][:NEGATED_ROWS]
    for language in ("German", "French"):
        write = hf_seqctl.pipeline(
            "google-t5/t5-small", prompt_prefix=f"translate English to {language}: ", num_beams=4
        )
        free = common.texts(write, sources, length_bytes=10**6, max_new_tokens=64)
        results = write(sources, length_chars=[int(0.9 * len(text)) for text in free])
        yield from common.outputs([f"translation into {language}"] * len(sources), sources, results)


def commongen(read: Rows) -> Iterator[Row]:
    sources = [row["source"] for row in read("commongen_lite")]
    terms = [source.split(", ") for source in sources]
    write = hf_seqctl.pipeline("google/flan-t5-small", prompt_prefix="Write a sentence with the words: ", num_beams=4)
    results = write(sources, keep=terms, length_chars=100)
    texts = [result["generated_text"] for result in results]
    met = sum(
        len(text) <= 100 and {*row} <= {*re.findall(r"\w+", text)} for text, row in zip(texts, terms, strict=True)
    )
    print(f"Texts with every word, within 100 characters: {met} of {len(texts)}")
    yield from common.outputs(["sentence with given words"] * len(sources), sources, results)


CASES = {case.__name__: case for case in (headline, small, chat, negation, commongen)}


def judged(outputs: list[Row]) -> str:
    lines = []
    for case, group in groupby(outputs, lambda row: row["case"]):
        if not case.startswith(("headline", "chat")):
            continue
        sources, texts, flagged = zip(
            *((row["source"], row["text"], bool(row["review"])) for row in group), strict=True
        )
        unfinished = judges.unfinished_rate.rows(Outputs(texts, sources=sources))[:, 0] > 0
        shares = [np.mean(flagged), unfinished.mean(), (unfinished & ~np.array(flagged)).mean()]
        if case == "headline, 50 bytes":
            unsupported = judges.unsupported_rate.rows(Outputs(texts, sources=sources))[:, 0] > 0
            shares += [unsupported.mean(), (unsupported & ~np.array(flagged)).mean()]
        lines.append([case, str(len(texts)), *(f"{100 * share:.1f}" for share in shares), "", ""][:7])
    return markdown_table(
        ["case", "rows", "flagged %", "unfinished %", "unflagged", "unsupported %", "unflagged"], lines
    )


def agreement(read: Rows) -> str:
    endings, claims = read("judge_compression_errors"), read("judge_falke")
    lines = []
    for name, rows, label, score, least in (
        ("endings", endings, "complete", judges.ending_scores, judges.LEAST_ENDING),
        ("support", claims, "faithful", judges.support_scores, judges.LEAST_SUPPORT),
    ):
        scores = np.array(score([row["source"] for row in rows], [row["text"] for row in rows]))
        good, bad = (scores[[bool(row[label]) == side for row in rows]] for side in (True, False))
        area = (good[:, None] > bad).mean()
        shares = (f"{100 * (side < least).mean():.0f}" for side in (bad, good))
        lines.append([name, str(len(bad)), str(len(good)), *shares, f"{area:.2f}"])
    return markdown_table(["judge", "bad rows", "good rows", "bad ones found %", "false alarms %", "ROC area"], lines)


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("write", "judge", "agreement"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()

    def read(name: str) -> list[Row]:
        return datasets.load_dataset(str(arguments.paths[0] / name), split=arguments.split).to_list()

    if arguments.action == "agreement":
        print(agreement(read))
    elif arguments.action == "judge":
        for path in arguments.paths:
            print(f"{path.name}\n{judged(json.loads(path.read_text(encoding='utf-8')))}", flush=True)
    else:
        outputs: list[Row] = []
        for case in arguments.cases:
            start = time.perf_counter()
            outputs += CASES[case](read)
            print(f"{case}: {time.perf_counter() - start:.0f} s, with loading", flush=True)
            common.save_outputs(arguments.paths[1], outputs)


if __name__ == "__main__":
    main()
