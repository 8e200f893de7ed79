"""A corpus of any size to a synthetic data set, in shards that survive a stop and split over processes."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from accelerate import PartialState
from huggingface_hub import DatasetCard, DatasetCardData
from tqdm.auto import tqdm

from ..data.atomic import whole_file, write_json
from ..data.loading import read_texts
from ..data.noise import SYNTHETIC_ORIGINS
from ..data.synthetic import FORMAT_VERSION, MANIFEST, SCHEMA, read_manifest
from ..metrics.report import markdown_table
from ..models.fingerprints import digest, model_digest
from ..pipelines import pipeline
from .settings import SynthesisSettings
from .writer import PairWriter

#: Holds the run's key, and the counts of each finished shard.
_PROGRESS = ".progress"


@dataclass(kw_only=True)
class Synthesis:
    """`model` writes the other side of each of `texts`, which is any file, folder or Hub data set that we can read."""

    model: str
    texts: str
    column: str | None = None
    config: str | None = None
    origin: str = "forward"
    settings: SynthesisSettings = field(default_factory=SynthesisSettings)
    prompt: dict[str, str] = field(default_factory=dict)  #: `prompt_prefix` and `prompt_suffix`, if not the model's.
    max_input_tokens: int = 512
    max_output_tokens: int = 128
    seed: int = 42
    use_cpu: bool = field(default_factory=lambda: not torch.accelerator.is_available())
    trust_remote_code: bool = False

    def lines(self) -> Iterator[str]:
        return islice(read_texts(self.texts, self.column, config=self.config), self.settings.max_lines)

    @cached_property
    def key(self) -> str:
        """Changes with anything that changes the rows. Reading the input also finds a bad one before any work."""
        if self.origin not in SYNTHETIC_ORIGINS:
            raise ValueError(f"origin must be one of {', '.join(SYNTHETIC_ORIGINS)}, not {self.origin!r}.")
        settings: dict[str, Any] = asdict(self) | {"model": model_digest(self.model), "texts": None, "use_cpu": None}
        for name in ("budget_share", "drop_flagged"):  # Unset, they leave the keys of saved data sets as they are.
            if not settings["settings"][name]:
                del settings["settings"][name]
        return digest(chain([settings], self.lines()))


def synthesize(synthesis: Synthesis, output_dir: str | Path) -> dict[str, Any]:
    """Write the data set, or what a stopped run left of it, and return its manifest."""
    folder, state = Path(output_dir), PartialState(cpu=synthesis.use_cpu)
    with state.main_process_first():
        _claim(folder, synthesis.key)
    lines, size = sum(1 for _ in synthesis.lines()), synthesis.settings.shard_rows
    if not lines:
        raise ValueError(f"{synthesis.texts} holds no texts.")
    shards = range(-(-lines // size))
    finished = (folder / MANIFEST).exists()
    pending = [] if finished else [shard for shard in shards if not _counts_file(folder, shard).exists()]
    state.wait_for_everyone()  # All have seen the same shards before any writes one.
    if mine := pending[state.process_index :: state.num_processes]:
        _write_shards(synthesis, folder, set(mine), lines, state)
    state.wait_for_everyone()
    if state.is_main_process and not finished:
        counts = sum((Counter(json.loads(_counts_file(folder, shard).read_text())) for shard in shards), Counter())
        _finish(synthesis, folder, lines, counts)
    state.wait_for_everyone()
    return read_manifest(folder)


def _counts_file(folder: Path, shard: int) -> Path:
    return folder / _PROGRESS / f"{shard:06d}.json"


def _claim(folder: Path, key: str) -> None:
    if (folder / _PROGRESS / key).exists() or ((folder / MANIFEST).exists() and read_manifest(folder)["key"] == key):
        return
    if any(path.is_file() for path in folder.rglob("*")):
        raise FileExistsError(
            f"{folder} holds other files, or rows from another model, input or setting; use a new one."
        )
    (folder / _PROGRESS / key).mkdir(parents=True)


def _write_shards(synthesis: Synthesis, folder: Path, mine: set[int], lines: int, state: PartialState) -> None:
    write = pipeline(
        synthesis.model, device=state.device, trust_remote_code=synthesis.trust_remote_code, **synthesis.prompt
    )
    writer = PairWriter(
        write, synthesis.settings, synthesis.origin, synthesis.max_input_tokens, synthesis.max_output_tokens
    )
    stream, size = synthesis.lines(), synthesis.settings.shard_rows
    total = sum(min(size, lines - shard * size) for shard in mine)
    with tqdm(total=total, unit="line", desc=folder.name, smoothing=0, disable=not state.is_main_process) as bar:
        for shard in range(max(mine) + 1):
            texts = list(islice(stream, size))
            if shard in mine:
                rows, counts = writer.pairs(texts, shard * size, (synthesis.seed * 1_000_003 + shard) % 2**32)
                if rows:
                    with whole_file(folder / "data" / f"train-{synthesis.key}-{shard:06d}.parquet") as file:
                        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), file)
                write_json(_counts_file(folder, shard), counts)
                bar.update(len(texts))


def _finish(synthesis: Synthesis, folder: Path, lines: int, counts: Counter[str]) -> None:
    # A local path would mean nothing to whoever the data set is shared with.
    model, texts = (Path(name).name if Path(name).exists() else name for name in (synthesis.model, synthesis.texts))
    real, written = ("source", "target") if synthesis.origin == "forward" else ("target", "source")
    # `datasets` caches a folder by its name and this pattern, so the key in it keeps an earlier run's rows away.
    files = {"split": "train", "path": f"data/train-{synthesis.key}-*.parquet"}
    metadata = DatasetCardData(
        tags=["synthetic", "hf_seqctl"],
        configs=[{"config_name": "default", "data_files": [files]}],
    )
    table = markdown_table(["outcome", "rows"], [[name, str(count)] for name, count in counts.most_common()])
    card = DatasetCard(
        f"---\n{metadata.to_yaml()}\n---\n\n# Synthetic pairs\n\n"
        f"Each `{real}` is one of the {lines} texts of `{texts}`, whose licence applies to it. Each `{written}` was "
        f"written by the model `{model}`, and may be wrong.\n\n"
        f"`origin` is `{synthesis.origin}`, `line` is the text's place in the input from 0, and `budget` is the length "
        f"limit, if there was one. `{MANIFEST}` holds the settings. The format version is {FORMAT_VERSION}.\n\n"
        f"{table}\n"
    )
    with whole_file(folder / "README.md") as file:
        file.write(str(card).encode())
    manifest = {"format_version": FORMAT_VERSION, "key": synthesis.key, "model": model, "texts": texts, "lines": lines}
    details = {"origin": synthesis.origin, "seed": synthesis.seed, "settings": asdict(synthesis.settings)}
    write_json(folder / MANIFEST, manifest | details | {"counts": counts})
    shutil.rmtree(folder / _PROGRESS)
