"""What the benchmarks share."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers

import hf_seqctl
from hf_seqctl.data.loading import DataSource
from hf_seqctl.runtime.teacher_forcing import to_device


def quiet() -> None:
    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()


def parser(description: str | None, model: str = "google/flan-t5-small") -> argparse.ArgumentParser:
    quiet()
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("data", help="a folder with source and target columns")
    result.add_argument("--split", default="test")
    result.add_argument("--rows", type=int, help="use only the first rows")
    result.add_argument("--model", default=model)
    result.add_argument("--prefix", help="default: the model's own, or a headline prompt for a stock model")
    result.add_argument("--device", default="cpu")
    result.add_argument("--dtype", default="float32")
    return result


def read(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    return DataSource(dataset=arguments.data).rows(arguments.split, arguments.rows)


def load(arguments: argparse.Namespace, name: str | None = None) -> hf_seqctl.SeqCtlPipeline:
    write = hf_seqctl.pipeline(name or arguments.model, device=arguments.device, dtype=getattr(torch, arguments.dtype))
    config = write.model.config
    config.prompt_prefix = (
        (config.prompt_prefix or "Write a headline: ") if arguments.prefix is None else arguments.prefix
    )
    return write


def texts(write: hf_seqctl.SeqCtlPipeline, sources: Sequence[str], **options: Any) -> list[str]:
    return [result["generated_text"] for result in write(sources, **options)]


def uncut(write: hf_seqctl.SeqCtlPipeline, sources: Sequence[str], **options: Any) -> list[str]:
    """Stock `generate`'s texts. A budget that cannot bind gives them sooner, which the first rows confirm."""
    options = {"max_new_tokens": 32, **options}
    result = texts(write, sources, length_bytes=10**6, **options)
    batch = write.model.prompter.source_batch(write.model.prompter.source_ids(sources[:8]))
    ids = write.model.backbone.generate(**to_device(batch, write.model.device), **options)
    start = 0 if write.model.config.is_encoder_decoder else batch["input_ids"].shape[1]
    if result[:8] != write.tokenizer.batch_decode(ids[:, start:], skip_special_tokens=True):
        raise RuntimeError("A loose budget did not give stock's texts.")
    return result


def cut_at_word(text: str, limit: int) -> str:
    if len(text.encode()) <= limit:
        return text
    head = text.encode()[: limit + 1].decode(errors="ignore")
    return head.rpartition(" ")[0] or text.encode()[:limit].decode(errors="ignore")


def outputs(cases: Sequence[str], sources: Sequence[str], results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The pipeline's results as the rows that reading.py takes."""
    return [
        {"case": case, "source": source, "text": result["generated_text"], "review": result.get("review", [])}
        for case, source, result in zip(cases, sources, results, strict=True)
    ]


def save_outputs(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    path.write_text(json.dumps(rows, ensure_ascii=False, indent=1), encoding="utf-8")
