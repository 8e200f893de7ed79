"""The flags, which are read without the library."""

import subprocess
import sys

import pytest

from hf_seqctl import extras
from hf_seqctl.cli import main
from hf_seqctl.length.units import UNITS, Chars

PROGRAM = """
import sys, hf_seqctl.cli
try:
    sys.exit(hf_seqctl.cli.main())
finally:
    assert not {"torch", "transformers"} & set(sys.modules)
"""


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("--help", 0, "tune-mmi"),
        ("generate --help", 0, "--min-graphemes"),
        ("generate --bites 5 x", 2, "unrecognized arguments: --bites"),
        ("generate --bytes 0 x", 2, "--bytes must be at least 1, not 0"),
        ("generate --bytes 30,-1 x", 2, "not -1"),
        ("generate --min-chars 9 --chars 8 x", 2, "--min-chars 9 is above --chars 8"),
        ("generate --bytes 5 --encoding klingon x", 2, "unknown encoding: klingon"),
        ("generate --input absent.csv", 2, "absent.csv does not exist"),
        ("generate --input a/b", 2, "--input needs --output"),
        ("generate --output out.csv x", 2, "--output needs --input"),
        ("evaluate --dataset a/b --metrics rogue1", 2, "Unknown metric"),
        ("evaluate --dataset a/b --words 5 0", 2, "not 0"),
        ("train a.yaml b.yaml", 2, "follows no flag"),
    ],
)
def test_help_and_argument_errors_need_no_torch(command, status, message):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *command.split()], capture_output=True, text=True)
    assert done.returncode == status and message in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("metrics", "evaluate --dataset a/b"),
        ("plots", "evaluate --dataset a/b --bytes 9 --plot a.png"),
        ("demo", "demo"),
    ],
)
def test_a_missing_extra_is_one_line_with_its_command(extra, command, monkeypatch, capsys):
    monkeypatch.setattr(extras, "is_installed", lambda name: name != extra)
    monkeypatch.delitem(sys.modules, "hf_seqctl.demo", raising=False)
    assert main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith(f'pip install ".[{extra}]"')


def test_a_registered_unit_gets_flags(monkeypatch, capsys):
    monkeypatch.setitem(UNITS, "runes", Chars())
    assert main(["generate", "--min-runes", "3", "--runes", "2", "x"]) == 2
    assert "--min-runes 3 is above --runes 2" in capsys.readouterr().err
