import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tiny
import torch
import yaml
from ports import free_port

import hf_seqctl
from hf_seqctl.cli import main
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train

TOK = tiny.word_tokenizer(["▁go", "▁home", "▁now"])
RECIPES = sorted((Path(__file__).parent.parent / "recipes").glob("[!w]*/*.yaml"))  # test_augment runs those of wu2019.


def write_rows(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def keys(tmp_path):
    """A task in which only the budget tells how long the target is."""
    rng = random.Random(0)
    for split, count in (("train", 256), ("validation", 8)):
        rows = [
            {"source": "now " * rng.randint(1, 3), "target": "go " * rng.randint(0, 7) + "home"} for _ in range(count)
        ]
        write_rows(tmp_path / "data" / f"{split}.jsonl", rows)
    return {
        "model": base(tmp_path, "t5"),
        "dataset": str(tmp_path / "data"),
        "output_dir": str(tmp_path / "out"),
        "length_method": "lenemb",
        "length_unit": "words",
        "max_trained_length": 10,
        "length_jitter": 0,
        "dropout": 0.0,
        "learning_rate": 3e-3,
        "per_device_train_batch_size": 16,
        "max_steps": 4,
        "use_cpu": True,
        "disable_tqdm": True,
    }


def base(folder, architecture):
    tiny.model(architecture, TOK).save_pretrained(folder / architecture)
    TOK.save_pretrained(folder / architecture)
    return str(folder / architecture)


def weights(folder):
    return hf_seqctl.AutoSeqCtlModel.from_pretrained(folder).state_dict()


def command(keys, folder, *flags):
    (folder / "recipe.yaml").write_text(yaml.safe_dump(keys))
    return ["train", str(folder / "recipe.yaml"), *flags]


@pytest.mark.parametrize(
    ("architecture", "method", "rank"), [("t5", "lenemb", 0), ("bart", "leninit", 0), ("llama", "lenemb", 4)]
)
def test_a_model_learns_to_plan_its_length(keys, tmp_path, architecture, method, rank):
    settings = {"model": base(tmp_path, architecture), "length_method": method, "lora_rank": rank, "max_steps": 300}
    train(Recipe.from_keys(keys | settings | {"length_learning_rate": 0.03, "learning_rate": 6e-3}))
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(keys["output_dir"])
    # The stop must be the model's own: plain greedy steps, with no search to hold the budget.
    targets = ["go " * count + "home" for count in range(8)]
    batch = model.prompter.pair_batch(model.prompter.source_ids(["now "] * 8), model.prompter.target_ids(targets))
    labels = batch.pop("labels")
    predicted = model(**batch, target_length=torch.arange(1, 9)).logits.argmax(dim=-1)
    assert ((predicted == labels) | (labels < 0)).all(dim=1).sum() >= 7
    assert hf_seqctl.pipeline(model)("now ", length_words=4, checks="none")[0]["generated_text"] == "go go go home"


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_recipe_runs_on_a_folder(path, keys, capsys):
    recipe, name = Recipe.from_file(path), f"{path.parent.name}/{path.stem}"
    flags = {"dataset": keys["dataset"], "output_dir": keys["output_dir"], "max_steps": 2, "validation_rows": 0}
    if recipe.model == "rnn":
        assert Recipe.from_file(path, small=True).rnn != recipe.rnn or "kikuchi" in name
        flags |= {"hidden_size": 8, "embedding_size": 8} | ({"features": "tf,idf"} if "feats" in name else {})
    else:
        flags["model"] = keys["model"]
    assert main(["train", name, *(f"--{key}={value}" for key, value in flags.items()), "--use_cpu"]) == 0
    assert capsys.readouterr().out == keys["output_dir"] + "\n"
    learned = {name: weight for name, weight in weights(keys["output_dir"]).items() if weight.any()}
    assert any("lora_B" in name or name.endswith("output.bias") for name in learned)  # They start at zero.


def test_validation_generates_and_training_stops_early(keys):
    settings = {"learning_rate": 0.0, "max_steps": 50, "save_steps": 2, "early_stopping_patience": 1}
    train(Recipe.from_keys(keys | settings | {"metric_for_best_model": "rouge1"}))
    log = json.loads(Path(keys["output_dir"], "training_summary.json").read_text())["log"]
    assert [entry["step"] for entry in log if "eval_slack" in entry] == [2, 4]


@pytest.mark.parametrize("streaming", [False, True])
def test_unusable_rows_are_counted(keys, tmp_path, caplog, streaming):
    rows = [("now", "go")] * 4 + [("", "go"), ("now", None), ("now " * 600, "go"), ("now", "go " * 200)]
    write_rows(tmp_path / "rows.jsonl", [{"source": source, "target": target} for source, target in rows])
    train(Recipe.from_keys(keys | {"dataset": str(tmp_path / "rows.jsonl"), "max_steps": 1, "streaming": streaming}))
    counts = json.loads(Path(keys["output_dir"], "training_summary.json").read_text())["rows"]
    assert counts == {"used": 4, "empty": 2, "source too long": 1, "target too long": 1}
    assert "2 left out (empty)" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning_rte", "1"], "Unknown recipe key 'learning_rte'. Did you mean 'learning_rate'?"),
        (["--max_steps", "many"], "'max_steps' must be of type int"),
        (["--source_column", "text"], "no column 'text'. Its columns are: source, target"),
        (["--length_method", "magic"], "not 'magic'"),
    ],
)
def test_bad_recipes_are_refused(keys, tmp_path, capsys, flags, message):
    assert main(command(keys, tmp_path, *flags)) == 2
    assert message in capsys.readouterr().err


def test_an_output_folder_is_not_overwritten_unasked(keys):
    write_rows(Path(keys["output_dir"], "notes.jsonl"), ["mine"])
    with pytest.raises(FileExistsError, match="not empty"):
        train(Recipe.from_keys(keys))
    train(Recipe.from_keys(keys | {"overwrite_output_dir": True}))
    assert Path(keys["output_dir"], "notes.jsonl").exists()


def test_two_processes_and_accumulation_reach_the_weights_of_one(keys, tmp_path):
    keys |= {"optim": "sgd", "learning_rate": 0.1, "save_steps": 4}
    expected = train(Recipe.from_keys(keys)).state_dict()
    assert (expected["backbone.lm_head.weight"] - weights(keys["model"])["backbone.lm_head.weight"]).abs().max() > 1e-3
    halves = keys | {"per_device_train_batch_size": 8}
    accumulated = train(
        Recipe.from_keys(halves | {"gradient_accumulation_steps": 2, "output_dir": str(tmp_path / "acc")})
    )
    torch.testing.assert_close(accumulated.state_dict(), expected, atol=1e-5, rtol=0)
    port = free_port()
    # --multi_gpu is accelerate's name for a torch.distributed launch; with use_cpu it runs over gloo.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "hf_seqctl.cli"]
    two = command(halves, tmp_path, "--output_dir", str(tmp_path / "two"))
    done = subprocess.run([*launch, *two], check=True, timeout=300, stdout=subprocess.PIPE, text=True)
    assert done.stdout.count(str(tmp_path / "two")) == 1
    torch.testing.assert_close(weights(tmp_path / "two"), expected, atol=1e-5, rtol=0)


def test_a_killed_run_resumes_to_the_same_weights(keys, tmp_path):
    keys |= {"max_steps": 60, "save_steps": 7, "save_total_limit": 20, "dropout": 0.1, "validation_rows": 0}
    expected = train(Recipe.from_keys(keys | {"output_dir": str(tmp_path / "whole")})).state_dict()
    run = subprocess.Popen(
        [sys.executable, "-m", "hf_seqctl.cli", *command(keys, tmp_path)], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    while run.poll() is None and not Path(keys["output_dir"], "checkpoint-21").exists():
        time.sleep(0.002)
    run.kill()
    assert run.wait() == -signal.SIGKILL
    assert main(command(keys, tmp_path, "--resume")) == 0
    torch.testing.assert_close(weights(keys["output_dir"]), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_bf16_training_with_checkpointed_activations_lowers_the_loss(keys, tmp_path, device):
    """In its own process, as Accelerate fixes the device and precision for a process's life."""
    settings = {
        "bf16": True,
        "use_cpu": device == "cpu",
        "activation_checkpointing": True,
        "max_steps": 20,
        "logging_steps": 10,
    }
    subprocess.run(
        [sys.executable, "-m", "hf_seqctl.cli", *command(keys | settings, tmp_path)], check=True, timeout=300
    )
    log = json.loads(Path(keys["output_dir"], "training_summary.json").read_text())["log"]
    assert log[1]["loss"] < log[0]["loss"] and weights(keys["output_dir"])["length_input.weight"].any()
