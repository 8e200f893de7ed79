"""Saving and training never leave a folder worse than it was."""

import copy
import itertools
import os
from pathlib import Path

import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl.cli import main
from hf_seqctl.jobs import generate_file

TOK = tiny.tokenizer()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.model("t5", TOK).save_pretrained("base")
    TOK.save_pretrained("base")
    for name in ("rows.csv", "other.csv"):
        Path(name).write_text("source,target\n" + "the tide rises,the tide\n" * 4)
    Path("recipe.yaml").write_text("{model: base, dataset: rows.csv, output_dir: run, max_steps: 2, save_steps: 2}")
    return lambda flags="": main(["train", "recipe.yaml", *flags.split()])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output_dir base --lora_rank 2 --overwrite_output_dir", "starts from"),
        ("--model run/checkpoint-2 --lora_rank 2 --overwrite_output_dir", "starts from"),
        ("--overwrite_output_dir --learning_rate -1", "learning_rate must be"),
        ("--overwrite_output_dir --adam_beta1 5", "beta"),
        ("--overwrite_output_dir --no_budget_rate 7", "from 0 to 1"),
        ("--overwrite_output_dir --generation {length_bytes:5}", "'length_bytes:5' is not an argument"),
        ("--overwrite_output_dir --generation 5", "must be a block"),
        ("--resume --dataset other.csv", "trained on rows.csv"),
    ],
)
def test_a_refused_run_changes_nothing(train, flags, message, capsys):
    assert train() == 0
    before = contents(".")
    assert train(flags) == 2 and message in capsys.readouterr().err
    assert contents(".") == before


def test_a_diverged_run_fails_and_leaves_the_old_model(train, capsys):
    assert train("--save_strategy no") == 0
    before = contents("run")
    assert train("--overwrite_output_dir --learning_rate 1e30 --max_steps 4 --save_strategy no") == 2
    assert "diverged" in capsys.readouterr().err and contents("run") == before
    assert train("--resume --learning_rate 0.1") == 0 and contents("run") == before


def test_a_save_that_stops_at_any_rename_leaves_the_old_model_or_the_new(tmp_path, monkeypatch):
    old, new = (hf_seqctl.control(tiny.model("t5", TOK, seed), TOK, length_bytes=9 + seed) for seed in range(2))
    seen, renames = set(), {name: getattr(os, name) for name in ("rename", "replace")}
    for stop in itertools.count():
        old.save_pretrained(folder := tmp_path / str(stop))
        calls = itertools.count()
        with monkeypatch.context() as patch:
            for name, rename in renames.items():
                patch.setattr(os, name, lambda *paths, f=rename, c=calls, n=stop: 1 / 0 if next(c) == n else f(*paths))
            try:
                new.save_pretrained(folder)
                break
            except ZeroDivisionError:
                pass
        loaded = hf_seqctl.AutoSeqCtlModel.from_pretrained(folder)
        expected = (old, new)[loaded.config.generation_defaults["length_bytes"] - 9]
        assert torch.equal(loaded.backbone.shared.weight, expected.backbone.shared.weight)
        seen.add(expected is new)
    assert seen == {False, True} and stop > 8


def test_saving_over_a_chat_model_leaves_no_template(tmp_path):
    chat = copy.deepcopy(TOK)
    chat.chat_template = "{{ messages[0].content }}"
    for tok in (chat, TOK):
        hf_seqctl.control(tiny.model("llama", TOK), tok).save_pretrained(tmp_path)
    assert hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path).tokenizer.chat_template is None


def test_a_saved_pipeline_keeps_its_budget(tmp_path):
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK, length_chars=5, truncation=True)
    write.save_pretrained(tmp_path)
    assert hf_seqctl.pipeline(tmp_path).settings()["length_chars"] == 5 and not write.model.config.generation_defaults


def test_a_replaced_output_keeps_its_permissions(tmp_path):
    (tmp_path / "in.txt").write_text("the sea\n")
    (output := tmp_path / "out.csv").touch(0o600)
    generate_file(
        hf_seqctl.pipeline(tiny.model("t5", TOK), TOK), tmp_path / "in.txt", output, overwrite=True, length_chars=5
    )
    assert output.stat().st_mode & 0o777 == 0o600 and "the sea" in output.read_text()
