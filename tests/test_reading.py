"""Files as people save them give the clean file's rows, or a message that names the cause."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import random
import time
import zipfile

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_seqctl.data.errors import MissingSplitError
from hf_seqctl.data.loading import DataSource, read_texts
from hf_seqctl.data.locations import open_table

HEADER = ["id", "source", "target"]
ROWS = [["007", 'Café owner says "non", again; twice', "NA"], ["008", "Storm hits\nthe coast", "1.50"]]
TEXTS = [row[1] for row in ROWS]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in content.items() if isinstance(content, dict) else [("Sheet", content)]:
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


GRIDS = {
    "clean": [HEADER, *ROWS],
    "header case and spaces": [["ID", " Source ", "TARGET "], *ROWS],
    "blank rows": [[], HEADER, ROWS[0], [], ["", "", ""], ROWS[1], [" "]],
    "a title": [["Articles, May; all"], HEADER, *ROWS],
    "a padded title": [["Articles", "", ""], ["", "", ""], HEADER, *ROWS],
    "a note that names the column": [["Source", "Reuters"], ["Exported", "May"], [], HEADER, *ROWS],
    "a trailing separator": [[*row, ""] for row in (HEADER, *ROWS)],
    "decomposed accents and margins": [HEADER, ["007", " " + TEXTS[0].replace("é", "e\u0301"), "NA"], ROWS[1]],
}
CLEAN = delimited([HEADER, *ROWS])
JSON_LINES = [json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS]
FILES = {
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "tabs.csv": delimited([HEADER, *ROWS], delimiter="\t"),
    "tabs.txt": delimited([HEADER, *ROWS], delimiter="\t"),
    "sep-line.csv": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "bom-quoted.CSV": "\ufeff" + delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "spaced.csv": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "rows.csv.gz": gzip.compress(CLEAN.encode()),
    "rows.csv.bz2": bz2.compress(CLEAN.encode()),
    "rows.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "rows.jsonl.xz": lzma.compress("\n".join(JSON_LINES).encode()),
    "bom-crlf-blank.jsonl": "\ufeff" + "\r\n \r\n".join(JSON_LINES) + "\r\n\r\n",
    "key-case.jsonl": JSON_LINES[0] + "\n" + JSON_LINES[1].replace('"source"', '"Source "'),
    "array.json": "\ufeff[\n" + ",\n".join(JSON_LINES) + "]",
    "notes-first.xlsx": {"Notes": [["Read me"]], "Data": [HEADER, *ROWS]},
    **{f"{name}.csv": delimited(grid) for name, grid in GRIDS.items()},
    **{f"{name}.tsv": delimited(grid, delimiter="\t") for name, grid in GRIDS.items()},
    **{f"{name}.xlsx": grid for name, grid in GRIDS.items()},
}


@pytest.mark.parametrize("name", FILES)
def test_variants_give_the_clean_rows(tmp_path, name):
    path = saved(tmp_path / name, FILES[name])
    assert list(read_texts(path)) == TEXTS
    assert list(read_texts(path, "id")) == ["007", "008"]
    assert [row["target"] for row in DataSource(dataset=str(path)).rows("test")] == ["NA", "1.50"]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("one.csv", 'source\nRain, then sun; later\n\n""\n"a, b"\n', ["Rain, then sun; later", "", "a, b"]),
        ("titled.csv", "Leads, May\nsource\nRain\n", ["Rain"]),
        ("other-name.csv", 'lead\nRain\n"a, b"\n', ["Rain", "a, b"]),
        ("name-as-value.csv", "type,text\ntext,Rain\nvideo,Sun\n", ["Rain", "Sun"]),
        ("short-row.csv", "source,note\nRain\n#N/A,x\n", ["Rain", ""]),
        ("unquoted.tsv", 'id\tsource\n1\t"No," he said\n2\t"Yes\n', ['"No," he said', '"Yes']),
        ("quotes-meet.tsv", 'id\tsource\n1\t"Rain\n2\tSun\n3\tHail"\n', ['"Rain', "Sun", 'Hail"']),
        ("corpus.de", "eins, zwei\r\n\r\ndrei\u2028vier\rfünf", ["eins, zwei", "", "drei\u2028vier\rfünf"]),
        ("values.jsonl", '{"text": null}\n{"id": 1}\n{"text": 0}\n{"text": ["A.", "B."]}', ["", "", "0", "A. B."]),
    ],
)
def test_awkward_files_are_read_as_meant(tmp_path, name, content, texts):
    assert list(read_texts(saved(tmp_path / name, content))) == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,source\n1,Rain, then sun\n", "Row 2 of .* has 3 cells, and the header has 2"),
        ("a.csv", "id,source\n1,Rain\nthen sun\n", "Row 3 of .* has 1 cells"),
        ("a.csv", 'id,source\n1,"Rain\n2,Sun\n', "line 2 of .* quotes are closed"),
        ("a.csv", "source,source\nRain,Sun\n", "2 columns named 'source'"),
        ("a.csv", "Title\n\nid;body\n1;Rain\n", "Its columns are: id, body"),
        ("a.csv", "id,type,body\n1,text,Rain\n", "Its columns are: id, type, body"),
        ("a.csv", ",type,body\n0,text,Rain\n", "Its columns are: type, body"),
        ("a.csv", "id,type,body\r\r\n1,text,Rain\r\r\n", "Its columns are: id, type, body"),
        ("a.csv", "Source,Reuters\n\nid,source\n1,Rain\n", "Row 1 or row 3"),
        ("a.csv", "The storm hit the coast.\nThe tide rose.\n", "may not be a column name"),
        ("a.csv", "", "is empty"),
        ("a.csv", "source\nCafé\n".encode("cp1252"), r"a\.csv is not utf-8 text.*--file-encoding"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], r"Cannot read .*a\.csv\.gz"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 of .* not valid JSON"),
        ("a.jsonl", '"Rain"\n', "where an object"),
        ("a.xlsx", {"May": [HEADER], "June": [HEADER]}, "several sheets .*: May, June"),
        ("a.xlsx", CLEAN, r"Cannot read .*a\.xlsx"),
        ("a.parquet", CLEAN, r"Cannot read .*a\.parquet"),
        ("a.xls", CLEAN, "the file types that work"),
    ],
)
def test_ambiguous_and_broken_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        list(read_texts(saved(tmp_path / name, content)))


def test_what_the_csv_module_writes_is_read_back(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        header = rng.sample(["id", "source", "note"], 3)
        rows = [["".join(rng.choices('ab ,;\t|"\n', k=rng.randint(0, 6))) + "x" for _ in header] for _ in range(4)]
        path = saved(tmp_path / "a.csv", delimited([header, *rows], delimiter=rng.choice(",;\t|")))
        assert [list(row.values()) for row in open_table(path)] == rows


def test_the_sheet_and_the_encoding_can_be_named(tmp_path):
    book = saved(tmp_path / "a.xlsx", {"May": [HEADER, ROWS[0]], "June": [HEADER, ROWS[1]]})
    assert list(read_texts(book, config="June")) == TEXTS[1:]
    assert list(read_texts(saved(tmp_path / "a.csv", CLEAN.encode("utf-16")), encoding="utf-16")) == TEXTS


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    book, day = openpyxl.Workbook(), datetime.date(2024, 1, 2)
    book.active.append(["id", "source", "day"])
    book.active.append([7, "=not worked out", day, "unnamed"])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    expected = {"id": "007", "source": "=not worked out", "day": day, "column_4": "unnamed"}
    assert list(open_table(tmp_path / "a.xlsx")) == [expected]


def test_an_archive_must_hold_one_file(tmp_path):
    for count in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{count}.csv.zip", "w") as archive:
            for number in range(count):
                archive.writestr(f"{number}.csv", CLEAN)
    assert list(read_texts(tmp_path / "1.csv.zip")) == TEXTS
    with pytest.raises(ValueError, match="holds 2 files"):
        read_texts(tmp_path / "2.csv.zip")


@pytest.mark.parametrize(("name", "start"), [("a.csv", "source\n"), ("a.jsonl", '{"source": "'), ("a.txt", "")])
def test_a_huge_row_is_refused_without_being_read(tmp_path, name, start):
    path = saved(tmp_path / f"{name}.gz", gzip.compress(start.encode()) + gzip.compress(b"a" * 10**7) * 1000)
    began = time.process_time()
    with pytest.raises(ValueError, match="more than 1,000,000 characters"):
        list(read_texts(path))
    assert time.process_time() - began < 2


@pytest.mark.parametrize("streaming", [False, True])
def test_a_folder_may_mix_formats_and_shards(tmp_path, streaming):
    folder = tmp_path / "my data [2]"
    saved(folder / "dev.xlsx", [HEADER, *ROWS])
    for shard, text in enumerate(TEXTS):
        columns = {"source": [text], "target": [["a", "b"]], "tags": [[shard]]}
        pq.write_table(pa.table(columns), folder / f"train-{shard}.parquet")
    source = DataSource(dataset=str(folder), streaming=streaming)
    assert list(source.load("train", extra_columns=["tags"])) == [
        {"source": text, "target": "a", "references": ["a", "b"], "tags": [shard]} for shard, text in enumerate(TEXTS)
    ]
    assert [row["source"] for row in source.load("validation")] == TEXTS
    with pytest.raises(MissingSplitError, match="Its splits are: train, validation"):
        source.load("test")


def test_a_card_names_the_files_of_a_configuration(tmp_path):
    saved(tmp_path / "data" / "a.csv", CLEAN)
    saved(tmp_path / "data" / "b.csv", "source,target\nRain,Sun\n")
    configs = "".join(f"- config_name: {name}\n  data_files: {name}.csv\n" for name in "ab")
    saved(tmp_path / "data" / "README.md", f"---\nconfigs:\n{configs}---\n")
    assert list(read_texts(tmp_path / "data", config="b")) == ["Rain"]


@pytest.mark.parametrize("streaming", [False, True])
def test_what_only_datasets_reads_gives_the_same_pairs(tmp_path, streaming):
    (tmp_path / "data").mkdir()
    rows = pa.table({"Text": TEXTS, "target": ["a", None], "n": [1, 2]})
    with pa.ipc.new_stream(tmp_path / "data" / "train.arrow", rows.schema) as writer:
        writer.write_table(rows)
    source = DataSource(dataset=str(tmp_path / "data"), source_column="text", streaming=streaming)
    assert list(source.load("train", ["n"]))[1] == {"source": TEXTS[1], "target": "", "references": [""], "n": 2}
    assert list(read_texts(tmp_path / "data")) == TEXTS


def test_the_cache_follows_the_content_of_a_file(tmp_path):
    for word in ("Rain", "Hail"):
        path = saved(tmp_path / "a.csv", f"source,target\n{word},x\n")
        os.utime(path, (0, 0))
        rows = DataSource(dataset=str(path)).load("train")
        assert rows.cache_files and list(rows["source"]) == [word]
    assert list(DataSource(dataset=str(path), swap_columns=True).load("train")["target"]) == ["Hail"]
    with pytest.raises(ValueError, match="Row 3 of"):
        DataSource(dataset=str(saved(path, "source,target\na,b\na,b,c\n"))).load("train")


def test_aligned_files_must_have_as_many_lines(tmp_path):
    files = {"dataset": str(saved(tmp_path / "a.en", "one\n\nthree\n")), "target_file": str(tmp_path / "a.de")}
    saved(tmp_path / "a.de", "eins\nzwei\ndrei")
    pairs = [(row["source"], row["target"]) for row in DataSource(**files).load("train")]
    assert pairs == [("one", "eins"), ("", "zwei"), ("three", "drei")]
    saved(tmp_path / "a.de", "eins\nzwei\n")
    with pytest.raises(ValueError, match=r"a\.en has 3 lines and .*a\.de has 2"):
        DataSource(**files, streaming=True).load("train")
