"""Our `generate` beside stock `generate` and CTranslate2, in alternating runs in one process.

    python benchmarks/speed.py DATA --rows 64

Peak memory is measured in a fresh process for each system, since freed memory is not always returned.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import common
import torch
import transformers

import hf_seqctl
from hf_seqctl.length.meter import meter_for
from hf_seqctl.metrics.report import markdown_table

STOCK = {"num_beams": 4, "max_new_tokens": 16, "early_stopping": True}
OURS = {"num_beams": 4, "length_bytes": 50}
STEPS = {"min_new_tokens": 16, "max_new_tokens": 16}


def median_seconds(runs: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            if torch.accelerator.is_available():
                torch.accelerator.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def batches(model: hf_seqctl.SeqCtlModel, sources: list[str], size: int) -> list[dict[str, torch.Tensor]]:
    """Sorted by length, for every system alike."""
    ids = sorted(model.prompter.source_ids(sources), key=len)
    encoded = [model.prompter.source_batch(ids[start : start + size]) for start in range(0, len(ids), size)]
    return [{key: value.to(model.device) for key, value in batch.items()} for batch in encoded]


def run_all(model: Any, inputs: list[dict[str, torch.Tensor]], **options: Any) -> None:
    for batch in inputs:
        model.generate(**batch, **options)


def ctranslate2_runner(model: hf_seqctl.SeqCtlModel, name: str) -> Callable[[list[dict[str, torch.Tensor]]], None]:
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        translator = ctranslate2.Translator(folder, model.device.type, intra_threads=torch.get_num_threads())

    def run(inputs: list[dict[str, torch.Tensor]]) -> None:
        for batch in inputs:
            rows = [
                ids[mask == 1].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
            ]
            translator.translate_batch(
                list(map(model.tokenizer.convert_ids_to_tokens, rows)), beam_size=4, max_decoding_length=16
            )

    return run


def peak_megabytes(arguments: argparse.Namespace, sources: list[str], size: int, ours: bool) -> float:
    common.parser(None)
    model = common.load(arguments).model
    run_all(model if ours else model.backbone, batches(model, sources, size), **(OURS if ours else STOCK))
    if model.device.type != "cpu":
        return torch.accelerator.max_memory_allocated() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def in_fresh_process(function: Callable[..., float], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def table_seconds(name: str) -> float:
    """What the first budgeted call adds, for all three units."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    start = time.perf_counter()
    meter = meter_for(tokenizer, len(tokenizer))
    meter.tally(torch.ones(1, 1, dtype=torch.long), list(hf_seqctl.length.units.UNITS.values()))
    meter.tables(hf_seqctl.length.endings.ending_tokens, torch.device("cpu"))
    return time.perf_counter() - start


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--large-vocabulary", default="FacebookAI/xlm-roberta-base")
    parser.set_defaults(rows=64)
    arguments = parser.parse_args()
    sources = [row["source"] for row in common.read(arguments)]
    memory = {
        (size, ours): in_fresh_process(peak_megabytes, arguments, sources[: max(size, 2)], size, ours)
        for size in (32, 1)
        for ours in (False, True)
    }
    write = common.load(arguments)
    model, peer = write.model, ctranslate2_runner(write.model, arguments.model)
    table = []
    for size, texts in ((32, sources), (1, sources[:12])):
        inputs = batches(model, texts, size)
        run_all(model, inputs[:1], **OURS)
        runs = {
            "stock generate": partial(run_all, model.backbone, inputs, **STOCK),
            "our generate": partial(run_all, model, inputs, **OURS),
            "our generate, early_stopping": partial(run_all, model, inputs, **OURS, early_stopping=True),
            "our pipeline": partial(write, texts, batch_size=size, **OURS),
            "CTranslate2": partial(peer, inputs),
        }
        seconds = median_seconds(runs, arguments.repeats)
        peaks = {"stock generate": f"{memory[size, False]:.0f}", "our generate": f"{memory[size, True]:.0f}"}
        for name, value in seconds.items():
            speed = seconds["stock generate"] / value
            table.append([str(size), name, f"{len(texts) / value:.1f}", f"{speed:.2f}", peaks.get(name, "")])
    print(markdown_table(["batch", "system", "texts/s", "x stock", "peak MB"], table), end="\n\n")
    table = []
    for size, count in ((32, 32), (1, 4)):
        inputs = batches(model, sources[:count], size)
        for mode, options in (("greedy", STEPS), ("sampling", STEPS | {"do_sample": True})):
            runs = {
                "stock": partial(run_all, model.backbone, inputs, **options),
                "ours": partial(run_all, model, inputs, length_bytes=1000, **options),
            }
            seconds = median_seconds(runs, arguments.repeats)
            table.append([str(size), mode, f"{seconds['ours'] / seconds['stock']:.2f}"])
    print(markdown_table(["batch", "16 steps of", "time / stock's"], table), end="\n\n")
    print(f"Cost tables for {arguments.large_vocabulary}: {table_seconds(arguments.large_vocabulary):.2f} s")


if __name__ == "__main__":
    main()
