import errno
import json
import multiprocessing
import random
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import datasets
import pytest
import tiny
import torch
from ports import free_port

import hf_seqctl
from hf_seqctl.augment import synthesis as synthesis_module
from hf_seqctl.augment.recipe import AugmentRecipe
from hf_seqctl.augment.settings import SynthesisSettings
from hf_seqctl.augment.strategy import augment
from hf_seqctl.augment.synthesis import Synthesis, synthesize
from hf_seqctl.augment.writer import PairWriter, relative_bounds
from hf_seqctl.cli import main
from hf_seqctl.data.synthetic import load_synthetic
from hf_seqctl.training import collating

WORDS = ["go", "home", "now", "then"]
TOK = tiny.word_tokenizer([f"▁{word}" for word in WORDS])
SETTINGS = SynthesisSettings(sample=True, shard_rows=8, max_size_factor=None)


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(2, 6))) for _ in range(count)]


def translate(text):
    return " ".join(word.upper() + "X" for word in text.split())


def rows_of(folder):
    return datasets.load_dataset(str(folder), split="train").to_list()


@pytest.fixture
def job(tmp_path):
    hf_seqctl.control(tiny.model("t5", TOK), TOK).save_pretrained(tmp_path / "model")
    (tmp_path / "texts.txt").write_text("\n".join(sentences(40)) + "\n")
    return Synthesis(model=str(tmp_path / "model"), texts=str(tmp_path / "texts.txt"), settings=SETTINGS, use_cpu=True)


@pytest.mark.parametrize(("origin", "real"), [("forward", "source"), ("backward", "target")])
def test_the_real_side_is_kept_and_every_line_is_counted(job, tmp_path, origin, real):
    manifest = synthesize(replace(job, origin=origin), tmp_path / "out")
    rows = rows_of(tmp_path / "out")
    assert rows and all(row[real] == sentences(40)[row["line"]] and row["origin"] == origin for row in rows)
    assert manifest["counts"]["kept"] == len(rows) and sum(manifest["counts"].values()) == manifest["lines"] == 40
    assert str(tmp_path) not in (tmp_path / "out" / "README.md").read_text() + json.dumps(manifest)


def test_faulty_outputs_are_filtered_and_counted(job):
    outputs = {"go home": "", "now then": "Now  then", "go now": "then " * 20, "then go": "now go", "home go": "go go"}

    def write(texts, *args, **options):
        return [{"generated_text": outputs[text]} for text in texts]

    write.model = hf_seqctl.AutoSeqCtlModel.from_pretrained(job.model)
    rows, counts = PairWriter(write, SynthesisSettings(), "forward", 9, 99).pairs([*outputs, " ", "go " * 9], 0, 0)
    assert [row["line"] for row in rows] == [3, 4]
    assert counts == {"kept": 2, "empty": 1, "copied": 1, "mis-sized": 1, "empty input": 1, "input too long": 1}


def test_budgets_hold_in_synthesis(job, tmp_path):
    synthesize(replace(job, settings=SynthesisSettings(budget_range=[4, 25], budgets_per_text=2)), tmp_path / "a")
    rows = rows_of(tmp_path / "a")
    assert len({row["budget"] for row in rows}) > 9 and all(len(row["target"]) <= row["budget"] for row in rows)
    settings = SynthesisSettings(relative_range=[0.9, 1.1], budget_unit="nonspace")
    synthesize(replace(job, settings=settings), tmp_path / "b")
    sizes = [[len(row[side].replace(" ", "")) for side in ("source", "target")] for row in rows_of(tmp_path / "b")]
    assert len(sizes) > 25 and all(9 * source <= 10 * target <= 11 * source for source, target in sizes)
    assert [relative_bounds(n, 0.9, 1.1) for n in (0, 10, 15, 30)] == [(0, 1), (9, 11), (14, 16), (27, 33)]


def test_a_full_disk_leaves_nothing_that_is_trusted(job, tmp_path, monkeypatch):
    write_table, calls = synthesis_module.pq.write_table, []

    def fill_up(table, file):
        calls.append(table)
        if len(calls) == 3:
            file.write(b"PAR1 half")
            raise OSError(errno.ENOSPC, "No space left on device")
        write_table(table, file)

    monkeypatch.setattr(synthesis_module.pq, "write_table", fill_up)
    with pytest.raises(OSError, match="No space"):
        synthesize(job, tmp_path / "out")
    assert len(list((tmp_path / "out" / "data").iterdir())) == 2
    with pytest.raises(FileNotFoundError, match="not a finished"):
        load_synthetic(str(tmp_path / "out"))
    synthesize(job, tmp_path / "out")
    assert len(calls) == 3 + 3
    synthesize(job, tmp_path / "whole")
    assert rows_of(tmp_path / "out") == rows_of(tmp_path / "whole")


def test_rows_from_another_input_or_setting_are_never_reused(job, tmp_path):
    synthesize(job, tmp_path / "out")
    with pytest.raises(FileExistsError, match="another model, input or setting"):
        synthesize(replace(job, seed=1), tmp_path / "out")
    Path(job.texts).write_text("go home\n")
    with pytest.raises(FileExistsError):
        synthesize(replace(job), tmp_path / "out")
    Path(job.texts).write_bytes(b"go home\ncaf\xe9\n")
    with pytest.raises(ValueError, match=r"texts\.txt"):
        synthesize(replace(job), tmp_path / "new")


def test_format_1_opens():
    rows = load_synthetic(str(Path(__file__).parent / "formats" / "synthetic-1"))
    assert rows.to_list() == [{"source": "go home", "target": "now then go", "origin": "forward"}]


def test_synthesis_killed_and_resumed_on_one_process_or_two_gives_the_same_rows(job, tmp_path, monkeypatch):
    Path(job.texts).write_text("\n".join(sentences(400)) + "\n")
    keys = {"forward_model": job.model, "source_texts": job.texts, "stage": "forward_synthesis", "sample": True}
    keys |= {"shard_rows": 8, "max_target_tokens": 16, "use_cpu": True}
    (tmp_path / "recipe.yaml").write_text(json.dumps(keys))
    expected = rows_of(augment(AugmentRecipe.from_file(tmp_path / "recipe.yaml", output_dir=str(tmp_path / "whole"))))
    command = ["augment", str(tmp_path / "recipe.yaml"), "--output_dir", str(tmp_path / "out")]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    forks, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    forks.set_forkserver_preload(["hf_seqctl.cli.augment", "transformers.models.t5.modeling_t5"])  # Imported once.
    for shards in sorted(rng.sample(range(1, 30), 5)):
        (process := forks.Process(target=main, args=[command])).start()
        while len(list(tmp_path.glob("out/stages/*/data/*.parquet"))) < shards and process.is_alive():
            time.sleep(0.001)
        time.sleep(rng.choice([0, rng.uniform(0, 0.03)]))  # As a shard lands, or while the next is made.
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL and not list(tmp_path.glob("out/stages/*/synthesis.json"))
    two = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-port", free_port(), "-m", "hf_seqctl.cli"]
    folder = subprocess.run([sys.executable, *two, *command], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert rows_of(folder.strip()) == expected and len(expected) > 100


@pytest.fixture
def keys(tmp_path):
    """Flags for wu2019/full with a tiny model."""
    (tmp_path / "data").mkdir()
    rows = [{"source": text, "target": translate(text)} for text in dict.fromkeys(sentences(300))]
    (tmp_path / "data" / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {
        "dataset": str(tmp_path / "data"),
        "output_dir": str(tmp_path / "out"),
        **{"embedding_size": 16, "hidden_size": 16, "attention_size": 8, "vocabulary": "word", "dropout": 0.0},
        **{"max_steps": 25, "learning_rate": 0.02, "warmup_steps": 0, "per_device_train_batch_size": 32},
        **{"synthesis_beams": 1, "clean_rows": 10, "use_cpu": True, "disable_tqdm": True},
    }


def test_the_whole_strategy(keys, tmp_path, monkeypatch, capsys):
    seen, collate = {}, collating.Collator._sources

    def record(self, rows):
        sources = collate(self, rows)
        stage = seen.setdefault(Path(self.recipe.output_dir).name.split("-")[0], {"model": self.recipe.model})
        for row, ids in zip(rows, sources, strict=True):
            stage.setdefault((row.get("origin"), row["source"], row["target"]), set()).add(
                ids != row["source_ids"] and tuple(ids)
            )
        return sources

    monkeypatch.setattr(collating.Collator, "_sources", record)
    flags = ["augment", "wu2019/full", *(f"--{key}={value}" for key, value in keys.items())]
    assert main(flags) == 0 and capsys.readouterr().out == keys["output_dir"] + "\n"
    out = Path(keys["output_dir"])
    folders = {
        name: out / "stages" / folder for name, folder in json.loads((out / "augmentation.json").read_text()).items()
    }
    assert len(folders) == 9 and seen["clean_model"].pop("model") == str(folders["noised_model"])
    assert seen["noised_model"].pop("model") == "rnn"
    for (origin, _, _), versions in seen["noised_model"].items():
        assert origin is not None or versions == {False}
    assert any(len(versions - {False}) > 1 for versions in seen["noised_model"].values())  # Afresh each epoch.
    assert all(versions == {False} for versions in seen["clean_model"].values())
    assert {origin for origin, _, _ in seen["clean_model"]} == {None, "forward", "backward"}
    assert sum(origin is not None for origin, _, _ in seen["clean_model"]) <= 20
    assert all(row[1].isupper() for row in seen["second_backward_model"] if row[0] == "backward")
    real = [{translate(row[1]) for row in seen["forward_model"] if row != "model"}]
    real += [{translate(row["source"]) for row in rows_of(folders["forward_synthesis"])}]
    real += [{row["target"] for row in rows_of(folders["backward_synthesis"])}]
    assert len(set.union(*real)) == sum(map(len, real))
    assert hf_seqctl.pipeline(out)("go home now")[0]["generated_text"].endswith("X")

    seen.clear()
    assert main(flags) == 0 and not seen
    assert main([*flags, "--same_models", "--clean_rows=5"]) == 0 and list(seen) == ["clean_model"]


def test_a_length_adapter_learns_from_sources_alone(job, tmp_path):
    keys = {"model": job.model, "source_texts": job.texts, "prompt_prefix": "go ", "max_steps": 2, "use_cpu": True}
    for recipe in ("label_free_length", "isometric"):
        out = augment(AugmentRecipe.from_file(f"wu2019/{recipe}", output_dir=str(tmp_path / recipe), **keys))
        assert hf_seqctl.AutoSeqCtlModel.from_pretrained(out).length_input.weight.any()


def test_a_pretrained_model_is_tuned_from_the_noised_weights(job, keys):
    keys = {key: keys[key] for key in ("dataset", "output_dir", "use_cpu")} | {"model": job.model, "max_steps": 2}
    keys |= {"sides": "source", "same_models": True, "sample": True, "max_lines": 20, "max_target_tokens": 40}
    out = Path(augment(AugmentRecipe.from_file("wu2019/pretrained", **keys, clean_training={"learning_rate": 0.0})))
    [noised] = out.glob("stages/noised_model-*")
    final, before = (hf_seqctl.AutoSeqCtlModel.from_pretrained(folder).added_weights() for folder in (out, noised))
    assert final and all(torch.equal(weight, before[name]) for name, weight in final.items())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sides": "left"}, "sides must be"),
        ({"genuine_share": None}, "needs source_texts"),
        ({"source_texts": "missing.txt", "sides": "source"}, "missing.txt"),
        ({"clean_training": {"lerning_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"stage": "third"}, "stage must be"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_training(keys, change, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        augment(AugmentRecipe.from_file("wu2019/full", **keys | change))
    assert not list(Path(keys["output_dir"]).glob("stages/*_model-*"))
