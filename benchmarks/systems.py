"""The systems that `speed.py` times. Each is built from a case, and is then a function that writes the case's texts."""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import common
import torch

import hf_seqctl
import hf_seqctl.cli

Writer = Callable[[], list[str]]


@dataclass(frozen=True)
class Case:
    dataset: str
    model: str
    systems: dict[str, Callable[["Case", list[str]], Writer]]  #: Ratios are to the first.
    rows: dict[int, int]  #: How many, for each batch size.
    ours: dict[str, Any]  #: Arguments of our `generate`.
    stock: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""
    source_tokens: int | None = None  #: Take only sources that are this long, and cut them to it.
    batch: int = 32


def _load(case: Case, **options: Any) -> hf_seqctl.SeqCtlPipeline:
    prompt = {"prompt_prefix": case.prefix} if case.prefix else {}
    return hf_seqctl.pipeline(case.model, device="cpu", batch_size=case.batch, **prompt, **options)


def _in_sorted_batches(case: Case, ids: list[list[int]], write: Callable[[list[list[int]]], list[str]]) -> Writer:
    order = sorted(range(len(ids)), key=lambda row: len(ids[row]))

    def run() -> list[str]:
        texts: dict[int, str] = {}
        for start in range(0, len(ids), case.batch):
            rows = order[start : start + case.batch]
            texts.update(zip(rows, write([ids[row] for row in rows]), strict=True))
        return [texts[row] for row in range(len(ids))]

    return run


def _prompts(case: Case, prompter: Any, sources: list[str]) -> list[list[int]]:
    return [prompter.shortened_ids(source, case.source_tokens or sys.maxsize) for source in sources]


def _generating(case: Case, sources: list[str], model: hf_seqctl.SeqCtlModel, generate: Callable[..., Any]) -> Writer:
    def write(ids: list[list[int]]) -> list[str]:
        batch = model.prompter.source_batch(ids)
        start = 0 if model.config.is_encoder_decoder else batch["input_ids"].shape[1]
        return model.tokenizer.batch_decode(generate(**batch)[:, start:], skip_special_tokens=True)

    return _in_sorted_batches(case, _prompts(case, model.prompter, sources), write)


def stock(case: Case, sources: list[str], **options: Any) -> Writer:
    model = _load(case).model
    return _generating(case, sources, model, partial(model.backbone.generate, **case.stock | options))


def ours(case: Case, sources: list[str], fast: bool = False, **options: Any) -> Writer:
    model = _load(case, fast=fast).model
    return _generating(case, sources, model, partial(model.generate, **case.ours | options))


def pipeline(case: Case, sources: list[str], fast: bool = False) -> Writer:
    return partial(common.texts, _load(case, fast=fast), sources, **case.ours)


def command_line(case: Case, sources: list[str], fast: bool = False) -> Writer:
    """From a file to a file, loading the model each time. Python's imports are not timed."""
    flags = ["--model", case.model, "--prefix", case.prefix, "--device", "cpu", *["--fast"] * fast]
    flags += ["--bytes", str(case.ours["length_bytes"]), "--num-beams", str(case.ours["num_beams"])]

    def run() -> list[str]:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            source, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
            source.write_text("".join(json.dumps({"text": text}) + "\n" for text in sources), encoding="utf-8")
            with contextlib.redirect_stderr(io.StringIO()):
                hf_seqctl.cli.main(["generate", *flags, "--input", str(source), "--output", str(output)])
            return [json.loads(line)["generated_text"] for line in output.read_bytes().splitlines()]

    return run


def converted(name: str) -> Path:
    return Path(tempfile.gettempdir(), "ctranslate2", name)


def convert(name: str) -> None:
    import ctranslate2

    if not converted(name).exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(converted(name)))


def ctranslate2(case: Case, sources: list[str], compute_type: str = "float32", **options: Any) -> Writer:
    """With stock's beams and limits, and a cut at a word."""
    import ctranslate2
    from transformers import AutoTokenizer

    tokenizer, settings = AutoTokenizer.from_pretrained(case.model), case.stock | options
    engine = ctranslate2.Translator(
        str(converted(case.model)), compute_type=compute_type, intra_threads=torch.get_num_threads()
    )
    search = {
        "beam_size": settings["num_beams"],
        "max_decoding_length": settings["max_new_tokens"],
        "min_decoding_length": settings.get("min_length", 1),
        "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
        "length_penalty": settings.get("length_penalty", 1),
        "sampling_topk": 50 if settings.get("do_sample") else 1,
    }

    def write(ids: list[list[int]]) -> list[str]:
        results = engine.translate_batch(list(map(tokenizer.convert_ids_to_tokens, ids)), **search)
        written = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        texts = tokenizer.batch_decode(written, skip_special_tokens=True)
        return [common.cut_at_word(text, case.ours["length_bytes"]) for text in texts]

    cut = {"truncation": True, "max_length": case.source_tokens} if case.source_tokens else {}
    return _in_sorted_batches(case, tokenizer([case.prefix + text for text in sources], **cut).input_ids, write)
