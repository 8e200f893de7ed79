"""Each way of generating beside its peers: medians of alternating runs, with peak memory and quality.

    python benchmarks/speed.py DATA --cases headlines interfaces

DATA holds the folders news_headlines and cnn_highlights. Each system has a process of its own, so that thread pools do
not meet, and one run before it is timed. Memory is the peak beyond that of the imports, so it includes the weights.
"""

import argparse
import multiprocessing
import re
import resource
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import common
import psutil
import systems
from systems import Case, command_line, ctranslate2, ours, pipeline, stock
from transformers import AutoTokenizer

import hf_seqctl
from hf_seqctl.data.loading import DataSource
from hf_seqctl.metrics import Outputs, metric_named
from hf_seqctl.metrics.report import markdown_table

OURS = {"ours": ours, "ours, fast": partial(ours, fast=True)}
PEERS = {"CTranslate2 fp32": ctranslate2, "CTranslate2 int8": partial(ctranslate2, compute_type="int8")}
HEADLINES = Case(
    "news_headlines",
    "google/flan-t5-small",
    {"stock": stock} | PEERS | OURS,
    rows={32: 256, 1: 24},
    ours={"num_beams": 4, "length_bytes": 50},
    stock={"num_beams": 4, "max_new_tokens": 16, "early_stopping": True},
    prefix="Write a headline: ",
)
FEATURES = {
    "words": {"length_bytes": None, "length_words": 8},
    "graphemes": {"length_bytes": None, "length_graphemes": 50},
    "Shift_JIS bytes": {"length_encoding": "shift_jis"},
    "subtitle": {"length_bytes": None, "length_preset": "subtitle"},
    "40 to 50 bytes": {"min_length_bytes": 40},
    "fixlen": {"length_strategy": "fixlen"},
    "fixrng": {"length_strategy": "fixrng"},
    "antiLM": {"mmi": hf_seqctl.AntiLM()},
    "bidi": {"mmi": hf_seqctl.Bidi(HEADLINES.model)},
}
SUMMARIES = replace(HEADLINES, dataset="cnn_highlights", source_tokens=800, prefix="Summarize: ")
BART = {"num_beams": 4, "max_new_tokens": 141, "min_length": 56, "no_repeat_ngram_size": 3, "length_penalty": 2.0}
CHAT = replace(
    SUMMARIES,
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    systems={"stock": stock} | OURS,
    rows={8: 8, 1: 3},
    ours={"num_beams": 4, "length_bytes": 100},
    stock={"num_beams": 4, "max_new_tokens": 24},
    source_tokens=300,
)


def single_path(**mode: Any) -> Case:
    mode["num_beams"] = 1
    return replace(HEADLINES, rows={32: 64, 1: 8}, ours=HEADLINES.ours | mode, stock=HEADLINES.stock | mode)


CASES = {
    "headlines": HEADLINES,
    "interfaces": replace(
        HEADLINES, systems={"generate": ours, "pipeline": pipeline, "command line": command_line}, rows={32: 1000}
    ),
    "fast-interfaces": replace(
        HEADLINES,
        systems={run.__name__: partial(run, fast=True) for run in (ours, pipeline, command_line)},
        rows={32: 1000},
    ),
    "greedy": single_path(),
    "sampling": single_path(do_sample=True),
    "features": replace(
        HEADLINES,
        systems={"bytes": ours} | {name: partial(ours, **options) for name, options in FEATURES.items()},
        rows={32: 32, 1: 4},
    ),
    "learned": replace(HEADLINES, model=hf_seqctl.HEADLINE_MODEL, systems={"stock": stock} | OURS, rows={32: 32, 1: 4}),
    "t5-articles": replace(SUMMARIES, rows={32: 32, 1: 3}),
    "bart": replace(
        SUMMARIES,
        model="facebook/bart-large-cnn",
        rows={4: 4, 1: 2},
        ours={"length_bytes": 400},
        stock=BART,
        prefix="",
    ),
    "causal": CHAT,
    "causal-short": replace(CHAT, dataset="news_headlines", source_tokens=None, rows={32: 32}),
}

_worker: dict[str, Any] = {}


def start(case: Case, name: str, sources: list[str]) -> None:
    common.quiet()
    _worker["imports"] = psutil.Process().memory_info().rss
    _worker["write"] = case.systems[name](case, sources)


def run_once() -> tuple[float, float, list[str]]:
    """Seconds, megabytes and texts."""
    begun = perf_counter()
    texts = _worker["write"]()
    seconds, peak = perf_counter() - begun, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 2**10
    return seconds, (peak - _worker["imports"]) / 2**20, texts


def read(case: Case, data: Path, split: str, count: int) -> list[dict[str, Any]]:
    rows = DataSource(dataset=str(data / case.dataset)).rows(split, None)
    if case.source_tokens:
        tokenizer = AutoTokenizer.from_pretrained(case.model)
        rows = [row for row in rows[:200] if len(tokenizer.tokenize(row["source"])) >= case.source_tokens]
    return list(islice(cycle(rows), count))


def race(case: Case, rows: list[dict[str, Any]], repeats: int, warm_up: bool) -> list[list[str]]:
    sources, references = [row["source"] for row in rows], [row["references"] for row in rows]
    context = multiprocessing.get_context("forkserver")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in case.systems}
        for name, pool in pools.items():
            pool.submit(start, case, name, sources).result()
        rounds = [[pool.submit(run_once).result() for pool in pools.values()] for _ in range(warm_up + repeats)]
    table, first = [], statistics.median(runs[0][0] for runs in rounds[warm_up:])
    for name, runs in zip(case.systems, zip(*rounds[warm_up:], strict=True), strict=True):
        seconds, (_, megabytes, texts) = statistics.median(run[0] for run in runs), runs[-1]
        scores = (metric_named(metric).score(Outputs(texts, references)) for metric in ("rouge1",))
        figures = f"{len(rows) / seconds:.3g}", f"{first / seconds:.2f}", f"{megabytes:.0f}"
        table.append([str(case.batch), str(len(rows)), name, *figures, *(f"{score:.1f}" for score in scores)])
    return table


def main() -> None:
    common.quiet()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--systems", default="", help="a regular expression for the systems to run")
    parser.add_argument("--batch", type=int, help="only this size; default: the case's own")
    parser.add_argument("--rows", type=int, help="default: the case's own")
    parser.add_argument("--split", default="test")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="time the first run too")
    arguments = parser.parse_args()
    multiprocessing.set_forkserver_preload([])  # Inherited imports would be counted as they were touched.
    for name in arguments.cases:
        case, table = CASES[name], []
        chosen = {key: system for key, system in case.systems.items() if re.search(arguments.systems, key)}
        if chosen.keys() & PEERS.keys():
            systems.convert(case.model)
        for batch in [arguments.batch] if arguments.batch else case.rows:
            rows = read(case, arguments.data, arguments.split, arguments.rows or case.rows.get(batch, batch))
            table += race(replace(case, systems=chosen, batch=batch), rows, arguments.repeats, not arguments.cold)
        header = ["batch", "rows", "system", "texts/s", "x first", "MB", "ROUGE-1"]
        print(f"{name}\n{markdown_table(header, table)}\n", flush=True)


if __name__ == "__main__":
    main()
