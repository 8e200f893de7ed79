import copy
import io
import json

import pytest
import tiny
import transformers as hf
from counters import sms_room, utf16

import hf_seqctl
from hf_seqctl.cli import main

TOK = tiny.tokenizer()
SOURCES = ["Storm hits the coast and the sea", "the moon", "  ", "The tide rises"]


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_results_are_in_order_with_their_own_budgets(architecture):
    stock = tiny.model(architecture, TOK)
    model = hf_seqctl.control(stock, TOK, prompt_prefix="say ")
    write, limits = hf_seqctl.pipeline(model), [8, 30, 5, 17]
    assert isinstance(write, hf.Pipeline)
    for source, limit, result in zip(SOURCES, limits, write(SOURCES, length_bytes=limits, batch_size=2), strict=True):
        inputs = tiny.encode(stock, TOK, ["say " + source])
        expected = tiny.texts(stock, TOK, inputs, model.generate(**inputs, length_bytes=limit))[0]
        assert result["generated_text"] == (expected if source.strip() else "")
        assert result.keys() == {"generated_text", "shortened", "review"}


def test_short_rows_are_flagged_and_sequences_are_grouped():
    write = hf_seqctl.pipeline(tiny.model("t5", TOK), TOK, num_beams=2)
    with pytest.warns(hf_seqctl.LengthWarning) as caught:
        results = write(SOURCES[:2], min_length_chars=[50, 1], length_bytes=10, num_return_sequences=2)
    assert [[result["below_minimum"] for result in group] for group in results] == [[True, True], [False, False]]
    assert [item.message.rows for item in caught] == [[0]]


def test_a_long_source_is_shortened_only_when_asked():
    write = hf_seqctl.pipeline(tiny.model("bart", TOK), TOK)
    with pytest.raises(ValueError, match=r"Input 1 has \d+ tokens, more than the model's window of 128"):
        write(["the sea", "the sea " * 200], length_bytes=10)
    assert write("the sea " * 200, length_bytes=10, truncation=True)[0]["generated_text"]


def test_a_chat_template_is_applied():
    tok = copy.deepcopy(TOK)
    tok.chat_template = "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %} the"
    stock = tiny.model("llama", tok)
    model = hf_seqctl.control(stock, tok)
    inputs = tiny.encode(stock, tok, ["<s>the moon</s> the"])
    expected = hf_seqctl.pipeline(model)("the moon", length_bytes=20)
    assert [expected[0]["generated_text"]] == tiny.texts(stock, tok, inputs, model.generate(**inputs, length_bytes=20))
    assert hf_seqctl.pipeline(model)([{"role": "user", "content": "the moon"}], length_bytes=20) == expected
    assert model.prompter.source_texts(inputs["input_ids"].tolist()) == ["the moon"]


@pytest.fixture
def folder(tmp_path):
    hf_seqctl.control(tiny.model("t5", TOK), TOK).save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def test_the_task_is_registered(folder):
    write = hf.pipeline("controlled-generation", model=folder)
    assert write("the sea", length_bytes=9) == hf_seqctl.pipeline(folder)("the sea", length_bytes=9)


def test_the_command_prints_only_the_text(folder, capsys, monkeypatch):
    expected = [result["generated_text"] for result in hf_seqctl.pipeline(folder)(SOURCES, length_chars=15)]
    command = ["generate", "--model", folder, "--chars", "15"]
    assert main([*command, SOURCES[0]]) == 0
    assert capsys.readouterr().out == expected[0] + "\n"
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeff" + "\r\n".join(SOURCES) + "\r\n"))
    assert main([*command, "--lines"]) == 0
    assert capsys.readouterr().out == "\n".join(expected) + "\n"


def test_the_command_prints_a_ladder_and_passes_on_every_kind_of_budget(folder, capsys):
    write, command = hf_seqctl.pipeline(folder), ["generate", "--model", folder, SOURCES[0]]
    for flags, budgets in (
        ("--bytes 8,30", [{"length_bytes": 8}, {"length_bytes": 30}]),
        ("--bytes 20 --encoding utf-16-le", [{"length_bytes": 20, "length_encoding": "utf-16-le"}]),
        ("--preset seo-title --min-width 50", [{"length_preset": "seo-title", "min_length_width": 50}]),
    ):
        assert main(command + flags.split()) == 0
        expected = [write(SOURCES[0], **budget)[0]["generated_text"] for budget in budgets]
        lines = [text.replace("\n", " ") for text in expected] if len(budgets) > 1 else expected
        assert capsys.readouterr().out == "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--bytes", "0", "x"], "not 0"), ([" "], "empty"), (["--mmi", "bidi", "x"], "--reverse-model")],
)
def test_the_command_reports_errors_in_a_line(folder, capsys, flags, message):
    assert main(["generate", "--model", folder, *flags]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err


def test_evaluate_prints_a_table_and_writes_json_and_a_picture(folder, tmp_path, capsys):
    data, report = tmp_path / "rows.csv", tmp_path / "report.json"
    data.write_text("\ufeffsource,target\nthe tide rises,the tide\nthe moon,NA\n", encoding="utf-8")
    command = ["evaluate", "--model", folder, "--baseline", folder, "--dataset", str(data), "--output", str(report)]
    assert main([*command, "--bytes", "10", "20"]) == 0
    assert "| 10 bytes" in capsys.readouterr().out
    result = json.loads(report.read_text())["results"]["20 bytes"]
    assert result["metrics"]["slack"]["score"] == 20 - sum(len(text.encode()) for text in result["texts"]) / 2
    assert result["metrics"]["rouge1"]["p_value"] == 1
    assert report.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert main(command) == 2 and "exists" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "name", "slack"),
    [
        ("--preset seo-title", "seo-title", lambda text: 60 - len(text)),
        ("--preset sms --max-new-tokens 5", "sms", sms_room),
        ("--preset sms --encoding ascii --max-new-tokens 5", "sms", sms_room),
        ("--preset subtitle --max-new-tokens 5", "subtitle", lambda text: 84 - len(text)),
        ("--bytes 20 --encoding utf-16-le", "20 bytes", lambda text: 20 - 2 * utf16(text)),
    ],
)
def test_evaluate_scores_slack_in_the_unit_of_the_limit(folder, tmp_path, flags, name, slack):
    (tmp_path / "a.en").write_text("the tide rises\n")
    (tmp_path / "a.de").write_text("the tide\n")
    files = ["--dataset", tmp_path / "a.en", "--target-file", tmp_path / "a.de", "--output", tmp_path / "a.json"]
    assert main(["evaluate", "--model", folder, *map(str, files), *flags.split()]) == 0
    result = json.loads((tmp_path / "a.json").read_text())["results"][name]
    [text], scores = result["texts"], result["metrics"]
    assert text and scores["slack"]["score"] == slack(text) and scores["overrun_rate"]["score"] == 0
    assert (tmp_path / "a.png").is_file()


def test_a_budget_on_a_generation_config_reaches_generate(folder):
    write = hf_seqctl.pipeline(folder)
    expected = write(SOURCES, length_bytes=9)
    assert write(SOURCES, generation_config=hf.GenerationConfig(length_bytes=9)) == expected != write(SOURCES)


def test_tuning_never_writes_into_the_package(capsys):
    assert main(["tune-mmi", "--mmi", "antilm", "--dataset", "unread"]) == 2
    assert "--output-dir" in capsys.readouterr().err
