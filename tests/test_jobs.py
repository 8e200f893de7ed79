"""Files in, files out."""

import csv
import datetime
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
import tracemalloc

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch

import hf_seqctl
from hf_seqctl.cli import main
from hf_seqctl.data.loading import read_texts
from hf_seqctl.jobs import generate_file

TOK = tiny.tokenizer()
ROWS = [
    {"id": "007", "source": "Storm hits the coast, and the sea", "max": "12", "note": 'a "b"\nc\x0b'},
    {"id": "008", "source": " ", "max": "", "note": "NA"},
    {"id": "1e3", "source": " Café prices rise", "max": "25.0", "note": "-5"},
]


class Echo(hf_seqctl.SeqCtlPipeline):
    """Writes the start of each source, so that a text shows which row it came from. It fails after `calls` calls."""

    calls = float("inf")

    def __call__(self, sources, length_chars=99, **options):
        self.calls -= 1
        if self.calls < 0:
            raise KeyboardInterrupt
        limits = length_chars if isinstance(length_chars, list) else [length_chars] * len(sources)
        return [
            {"generated_text": source[:limit], "shortened": len(source) > limit, "review": []}
            for source, limit in zip(sources, limits, strict=True)
        ]


@pytest.fixture(scope="module")
def write():
    return hf_seqctl.pipeline(tiny.model("t5", TOK), TOK)


@pytest.fixture
def echo():
    return Echo(tiny.model("bart", TOK), TOK)


def save(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def load(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="", encoding="utf-8") as file:
        if ".json" in path.name:
            return json.load(file) if path.suffix == ".json" else list(map(json.loads, file))
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def numbered(count):
    return [{"id": f"{row:05}", "source": f"{row} the tide" + " rises" * (row % 7)} for row in range(count)]


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "json", "jsonl.gz", "parquet", "xlsx"])
def test_every_format_keeps_the_rows_and_adds_the_text(write, tmp_path, ending):
    source, output = save(tmp_path / "in.csv", ROWS), tmp_path / f"out.{ending}"
    summary = generate_file(write, source, output, budget_column="max", budget_unit="bytes")
    results = write([row["source"].strip() for row in ROWS], length_bytes=[12, 1, 25])
    texts = [result["generated_text"] for result in results]
    assert texts[0] and not texts[1] and (summary.rows, summary.empty) == (3, 1)
    expected = [
        row
        | {"generated_text": text, "generated_length": str(len(text.encode()))}
        | {"shortened": str(result["shortened"]), "review": " ".join(result["review"])}
        for row, text, result in zip(ROWS, texts, results, strict=True)
    ]
    found = [{key: "" if value is None else str(value) for key, value in row.items()} for row in load(output)]
    found[0]["note"] = found[0]["note"].replace("_x000B_", "\x0b")  # As xlsx spells it.
    assert found == expected and list(found[0]) == list(expected[0])
    assert list(read_texts(output, "generated_text")) == [text.strip() for text in texts]
    assert set(tmp_path.iterdir()) == {source, output}


def test_types_and_odd_columns_survive(echo, tmp_path):
    day = datetime.datetime(2024, 1, 2, 3, 4)
    table = pa.table({"text": ["a", None], "n": pa.array([1, None], pa.int8()), "big": [2**60, 1], "day": [day, day]})
    pq.write_table(table, tmp_path / "in.parquet")
    for name in ("a.parquet", "a.xlsx"):
        generate_file(echo, tmp_path / "in.parquet", tmp_path / name)
    assert pq.read_table(tmp_path / "a.parquet").select(range(4)).equals(table)
    assert list(load(tmp_path / "a.xlsx")[0].values()) == ["a", 1, str(2**60), day, "a", 1, False, None]

    rows = [{"text": "a", "id": 1, "tags": ["x"]}] * 1100 + [{"text": "b", "id": "007", "late": {"k": 1}}]
    for name in ("b.parquet", "b.jsonl", "b.csv", "b.txt"):
        generate_file(echo, save(tmp_path / "in.jsonl", rows), tmp_path / name)
    added = {"generated_text": "b", "generated_length": 1, "shortened": False, "review": ""}
    assert load(tmp_path / "b.jsonl")[-1] == rows[-1] | added
    assert load(tmp_path / "b.parquet")[-1] == rows[-1] | added | {"tags": None}
    assert load(tmp_path / "b.csv")[-1]["late"] == '{"k": 1}'
    assert (tmp_path / "b.txt").read_text() == "a\n" * 1100 + "b\n"


def test_a_csv_keeps_its_header_separator_and_mark(echo, tmp_path):
    (tmp_path / "in.csv").write_bytes("\ufeff;x;x;Source ;generated_text\n0;1;2;é;old\n".encode())
    generate_file(echo, tmp_path / "in.csv", tmp_path / "out.csv")
    expected = "\ufeff;x;x;Source ;generated_text;generated_text_2;generated_length_2;shortened_2;review_2\r\n"
    expected += "0;1;2;é;old;é;1;False;\r\n"
    assert (tmp_path / "out.csv").read_bytes().decode() == expected


def test_a_text_is_never_a_formula_and_still_fits(echo, tmp_path):
    texts = ["=1+1", "@SUM(A1:A9)", "-cmd|' /C calc'!A0", "+1.5", "=5"]
    source = save(tmp_path / "in.jsonl", [{"source": text} for text in texts])
    for name in ("out.csv", "out.xlsx"):
        generate_file(echo, source, tmp_path / name, length_chars=8)
    rows = load(tmp_path / "out.csv")
    assert [row["generated_text"] for row in rows] == ["'=1+1", "'@SUM(A1", "'-cmd|' ", "+1.5", "'=5"]
    assert (rows[0]["source"], rows[0]["generated_length"]) == ("'=1+1", "5")
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows)[1:]
    assert [(row[1].value, row[1].data_type, row[0].data_type) for row in cells] == [(t[:8], "s", "s") for t in texts]


def test_a_flag_bounds_the_budget_column_and_fills_its_gaps(echo, tmp_path):
    rows = [{"source": "abcdefghij", "max": limit} for limit in (3, None, 9)]
    options = {"budget_column": "Max", "length_chars": 5, "min_length_words": 2}
    summary = generate_file(echo, save(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl", **options)
    found = [(row["generated_length"], row["below_minimum"]) for row in load(tmp_path / "out.jsonl")]
    assert found == [(3, True), (5, True), (5, True)] and summary.below_minimum == 3


@pytest.mark.parametrize(
    ("last", "ending", "message"),
    [
        *(({"max": bad}, "csv", f"row 201 .*'max' must be .* not '{bad}'") for bad in ("", "0", "1.000", "2.5", "x")),
        ({"max": 1}, "csv", "row 201 .*min_length_chars=2 is above length_chars=1"),
        ({"source": "the sea " * 200}, "csv", r"row 201 .*Its text has \d+ tokens.*--truncate"),
        ({"note": "a" * 40_000}, "xlsx", "row 201 .* does not fit in xlsx"),
        ({}, "docx", "the file types that work"),
    ],
)
def test_a_bad_row_is_refused_before_any_text_is_made(echo, tmp_path, last, ending, message):
    good = {"source": "the sea", "max": 5}
    source, echo.calls = save(tmp_path / "in.jsonl", [good] * 200 + [good | last]), 0
    with pytest.raises(ValueError, match=message):
        generate_file(echo, source, tmp_path / f"out.{ending}", budget_column="max", min_length_chars=2)
    assert list(tmp_path.iterdir()) == [source]


def test_nothing_is_overwritten_unasked(echo, tmp_path):
    source = save(tmp_path / "in.partial.csv", ROWS)
    before = source.read_bytes()
    os.link(source, tmp_path / "link.csv")
    for name in (source.name, "link.csv", "in.csv"):
        with pytest.raises(ValueError, match="would replace the input"):
            generate_file(echo, source, tmp_path / name, overwrite=True)
    output = save(tmp_path / "out.csv", [{"old": "1"}])
    with pytest.raises(FileExistsError):
        generate_file(echo, source, output)
    echo.calls = 0
    with pytest.raises(KeyboardInterrupt):
        generate_file(echo, source, output, overwrite=True)
    assert load(output) == [{"old": "1"}]
    echo.calls = 1
    generate_file(echo, source, output, overwrite=True)
    assert len(load(output)) == 3 and source.read_bytes() == before


@pytest.mark.parametrize(("change", "resumed"), [("nothing", 1152), ("a row", 1151), ("budget", 0), ("weights", 0)])
def test_a_resumed_job_reuses_only_what_is_still_true(echo, tmp_path, change, resumed):
    rows, limit, output, echo.calls = numbered(1300), 12, tmp_path / "out.xlsx", 9
    with pytest.raises(KeyboardInterrupt):
        generate_file(echo, save(tmp_path / "in.csv", rows), output, length_chars=limit)
    assert not output.exists()
    rows[5]["source"] = "the moon" if change == "a row" else rows[5]["source"]
    limit, echo.calls = 7 if change == "budget" else limit, 99
    with torch.no_grad():
        next(echo.model.parameters())[3, 1] += 1e-4 * (change == "weights")
    assert generate_file(echo, save(tmp_path / "in.csv", rows), output, length_chars=limit).resumed == resumed
    assert [row["generated_text"] for row in load(output)] == [row["source"][:limit] for row in rows]


def test_a_running_job_notices_a_second_one_and_a_changed_input(echo, tmp_path, monkeypatch):
    source, output = save(tmp_path / "in.csv", ROWS), tmp_path / "out.csv"

    def meanwhile(self, sources, **options):
        with pytest.raises(OSError, match="still running"):
            generate_file(echo, source, output)
        save(source, ROWS[:1])
        return [{"generated_text": "", "shortened": False, "review": []} for _ in sources]

    monkeypatch.setattr(Echo, "__call__", meanwhile)
    with pytest.raises(ValueError, match="changed during the job"):
        generate_file(echo, source, output)
    assert not output.exists()


def test_memory_does_not_grow_with_the_rows(echo, tmp_path):
    peaks = []
    for count in (2_100, 6_300):
        source = save(tmp_path / "in.csv", [row | {"note": "x" * 1000} for row in numbered(count)])
        tracemalloc.start()
        generate_file(echo, source, tmp_path / f"{count}.csv", truncation=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_killed_job_resumes_with_no_row_lost_or_doubled(write, tmp_path, capsys):
    write.save_pretrained(tmp_path / "model")
    rows = numbered(5000)
    command = ["generate", "--model", str(tmp_path / "model"), "--input", str(save(tmp_path / "in.csv", rows))]
    command += ["--chars", "8", "--sample", "--seed", "1", "--checks", "none", "--batch-size", "64", "--output"]
    output, partial = tmp_path / "out.jsonl", tmp_path / "out.partial.jsonl"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, "-m", "hf_seqctl.cli", *command, str(output)], env=environment) as job:
        while job.poll() is None and not (partial.exists() and partial.read_bytes().count(b"\n") >= 2048):
            time.sleep(0.02)
        job.kill()
    assert job.returncode == -signal.SIGKILL and not output.exists()
    assert main([*command, str(output)]) == 0
    out, err = capsys.readouterr()
    assert out == f"{output}\n" and 2048 <= int(re.search(r"([\d,]+) resumed", err)[1].replace(",", "")) < 5000
    assert [{key: row[key] for key in ("id", "source")} for row in load(output)] == rows
    assert main([*command, str(tmp_path / "unbroken.jsonl")]) == 0
    assert output.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()
    assert len({row["generated_text"] for row in load(output)}) > 100


def test_each_row_keeps_its_terms_and_the_summary_counts_the_rows_to_review(tmp_path, capsys):
    hf_seqctl.control(tiny.model("t5", TOK), TOK).save_pretrained(tmp_path / "model")
    rows = [{"source": "the sea", "terms": terms} for terms in ("tide; moon", "", "the moon pulls the sea")]
    files = [
        "--model",
        tmp_path / "model",
        "--input",
        save(tmp_path / "in.csv", rows),
        "--output",
        tmp_path / "out.csv",
    ]
    flags = "--chars 16 --keep sea --keep-column terms --checks none --num-beams 2 --alternatives 2"
    assert main(["generate", *map(str, files), *flags.split()]) == 0
    first, second, third = load(tmp_path / "out.csv")
    assert all(term in first["generated_text"] for term in ("sea", "tide", "moon")) and not first["review"]
    assert "sea" in second["generated_text"] and "sea" in second["alternative_1"] != second["generated_text"]
    assert "'the moon pulls the sea' in keep" in third["review"] and "1 to review" in capsys.readouterr().err
