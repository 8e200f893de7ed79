"""Synthesis: throughput beside a batched `dataset.map` over stock `generate`, or peak memory as the input grows.

    python benchmarks/synthesis.py DATA --rows 256
    python benchmarks/synthesis.py DATA --memory 20000 200000

Both timings include loading the model, reading the input and writing Parquet. Memory is that of a fresh process with a
tiny untrained model, on the sources of DATA, repeated and numbered.
"""

import argparse
import resource
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import common
import datasets
import transformers
from timing import in_fresh_process, median_seconds

import hf_seqctl
from hf_seqctl.augment.settings import SynthesisSettings
from hf_seqctl.augment.synthesis import Synthesis, synthesize
from hf_seqctl.metrics.report import markdown_table
from hf_seqctl.models.rnn.vocabulary import train_tokenizer


def ours(synthesis: Synthesis, written: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        synthesize(synthesis, folder)
        rows = datasets.Dataset.from_parquet(f"{folder}/data/*.parquet", cache_dir=folder)
        written.update(zip(rows["source"], rows["target"], strict=True))


def stock(synthesis: Synthesis, written: dict[str, str]) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(synthesis.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(synthesis.model)
    options = {"num_beams": synthesis.settings.synthesis_beams, "max_new_tokens": synthesis.max_output_tokens}

    def write(batch: dict[str, list[str]]) -> dict[str, Any]:
        prompts = [synthesis.prompt["prompt_prefix"] + text for text in batch["source"]]
        ids = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), **options)
        return {"target": tokenizer.batch_decode(ids, skip_special_tokens=True)}

    rows = datasets.Dataset.from_dict({"source": Path(synthesis.texts).read_text(encoding="utf-8").splitlines()})
    size = synthesis.settings.synthesis_batch_size
    rows = rows.map(write, batched=True, batch_size=size, new_fingerprint="stock")  # Spares it hashing the model.
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(f"{folder}/rows.parquet")
    written.update(zip(rows["source"], rows["target"], strict=True))


def throughput(arguments: argparse.Namespace, sources: list[str], folder: Path) -> None:
    (folder / "texts.txt").write_text("\n".join(sources), encoding="utf-8")
    synthesis = Synthesis(
        model=arguments.model,
        texts=str(folder / "texts.txt"),
        prompt={"prompt_prefix": arguments.prefix},
        settings=SynthesisSettings(synthesis_beams=arguments.beams),
        use_cpu=True,
    )
    theirs: dict[str, str] = {}
    mine: dict[str, str] = {}
    seconds = median_seconds(
        {"dataset.map": partial(stock, synthesis, theirs), "synthesize": partial(ours, synthesis, mine)},
        arguments.repeats,
    )
    table = [[name, f"{len(sources) / s:.1f}", f"{seconds['dataset.map'] / s:.2f}"] for name, s in seconds.items()]
    print(markdown_table(["system", "lines/s", "x stock"], table))
    same = sum(theirs[source].strip() == target for source, target in mine.items())
    print(f"{len(sources)} lines; {same} of the {len(mine)} kept have stock's text")


def peak_megabytes(synthesis: Synthesis, output: Path) -> float:
    common.quiet()
    print(synthesize(synthesis, output)["counts"])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def memory(sizes: list[int], sources: list[str], folder: Path) -> None:
    transformers.set_seed(0)
    tokenizer, layout = train_tokenizer(sources, [], "subword", 1000)
    config = hf_seqctl.RnnSeq2SeqConfig(embedding_size=8, hidden_size=8, **layout)
    hf_seqctl.control(hf_seqctl.RnnSeq2SeqForConditionalGeneration(config), tokenizer).save_pretrained(folder / "model")
    # An untrained model never stops, so without a budget every row would be filtered and no shard written.
    settings = SynthesisSettings(synthesis_beams=1, synthesis_batch_size=256, budget_range=[8, 12])
    for size in sizes:
        with (texts := folder / f"{size}.txt").open("w", encoding="utf-8") as file:
            file.writelines(f"{line} {text}\n" for line, text in enumerate(islice(cycle(sources), size)))
        synthesis = Synthesis(model=str(folder / "model"), texts=str(texts), settings=settings, use_cpu=True)
        print(f"{size} lines: {in_fresh_process(peak_megabytes, synthesis, folder / str(size)):.0f} MB", flush=True)


def main() -> None:
    parser = common.parser(__doc__, model="google-t5/t5-small")
    parser.add_argument("--memory", type=int, nargs="+", metavar="LINES")
    parser.add_argument("--beams", type=int, default=SynthesisSettings.synthesis_beams)
    parser.add_argument("--repeats", type=int, default=3)
    parser.set_defaults(prefix="translate English to German: ")
    arguments = parser.parse_args()
    sources = [row["source"] for row in common.read(arguments)]
    with tempfile.TemporaryDirectory() as folder:
        if arguments.memory:
            memory(arguments.memory, sources, Path(folder))
        else:
            throughput(arguments, sources, Path(folder))


if __name__ == "__main__":
    main()
