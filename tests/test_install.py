"""The package as a user gets it: installed elsewhere, with the checkout out of reach."""

import json
import os
import shutil
import site
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import tiny
from ports import free_port

import hf_seqctl

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def from_wheel(source):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source], check=True)
    return next((source / "dist").glob("*.whl"))


def from_git(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Add everything"]):
        subprocess.run([*git, *command], cwd=source, check=True)
    return f"git+{source.as_uri()}"


def install(requirement_of, folder):
    """Build in a copy, so that the checkout stays clean and the sources can be deleted."""
    source, target = folder / "source", folder / "installed"
    leftovers = shutil.ignore_patterns(
        ".git", ".venv", ".*_cache", "__pycache__", "*.egg-info", "build", "dist", "runs"
    )
    shutil.copytree(ROOT, source, ignore=leftovers)
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, requirement_of(source)], check=True)
    shutil.rmtree(source)
    return target


@contextmanager
def python(target, *arguments):
    """`-S` skips the .pth files through which an editable install would supply whatever the target lacks."""
    path = os.pathsep.join([str(target), *site.getsitepackages()])
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    environment["TMPDIR"] = str(target.parent)  # A killed server leaves its folder behind.
    command = [sys.executable, "-S", *map(str, arguments)]
    with subprocess.Popen(command, cwd=target.parent, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output.removesuffix("\n")


def served_config(server, port):
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/config", trust_env=False).json()
        time.sleep(0.5)
    pytest.fail("seqctl demo did not come up")


@pytest.mark.parametrize("requirement_of", [from_wheel, pytest.param(from_git, marks=pytest.mark.large)])
def test_an_installed_copy_generates_serves_and_trains(requirement_of, tmp_path):
    target, model, data, port = install(requirement_of, tmp_path), tmp_path / "model", tmp_path / "data", free_port()
    with python(target, "-c", "from importlib.util import find_spec; print(find_spec('hf_seqctl').origin)") as where:
        assert Path(output_of(where)) == target / "hf_seqctl" / "__init__.py"
    for name in (
        "headline_model/added.safetensors",
        "shortening_model/added.safetensors",
        "spaces/app.py",
        "spaces/README.md",
        "spaces/requirements.txt",
    ):
        assert (target / "hf_seqctl" / name).is_file()

    tiny.model("t5", tiny.tokenizer()).save_pretrained(model)
    tiny.tokenizer().save_pretrained(model)
    data.mkdir()
    for split in ("train", "validation", "test"):
        rows = [json.dumps({"source": text, "target": "the tide"}) for text in tiny.CORPUS]
        (data / f"{split}.jsonl").write_text("\n".join(rows))

    seqctl, recipe = target / "bin" / "seqctl", ["li2016/forward", "--output_dir", "trained", "--max_steps", 2]
    with (
        python(target, seqctl, "generate", "--model", model, "--bytes", 30, "The tide rises") as generating,
        python(target, seqctl, "train", *recipe, "--model", model, "--dataset", data) as training,
        python(target, seqctl, "demo", "--model", model, "--port", port) as server,
    ):
        expected = hf_seqctl.pipeline(model)("The tide rises", length_bytes=30)[0]["generated_text"]
        assert output_of(generating) == expected != ""
        output_of(training)
        config = served_config(server, port)
    assert config["title"] == "Make it fit"
    assert ".results" in config["css"]
    assert hf_seqctl.AutoSeqCtlModel.from_pretrained(tmp_path / "trained").config.lora["r"] == 16
