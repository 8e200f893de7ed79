"""The web app, in headless Chromium and over HTTP. Each result is checked against a direct call of the model."""

import csv
import io
import os
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openpyxl
import pytest
import tiny
from gradio_client import Client, handle_file
from playwright.sync_api import expect, sync_playwright

import hf_seqctl
from hf_seqctl.demo import cards, examples, files, inputs, launch, replying
from hf_seqctl.demo.limits import budget_limit

#: With no full stop to end on, a model that avoids EOS fills its budget, so each budget has its own result.
WORDS = "Storm hits the coast and tide rises plan fails in Zürich rescue teams arrive at <b>once</b>"
TOK = tiny.word_tokenizer([f"▁{word}" for word in WORDS.split()])
STORY = "Storm hits the coast and the tide rises; the mayor's plan fails in Zürich and rescue teams arrive at once."
MARKUP = '<img src=x onerror="window.ran=1"> {{value}} ${7*7} **b** @children'
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 750}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {}
    for seed, name in enumerate(("main", "reply", "reverse")):
        folders[name] = str(tmp_path_factory.mktemp(name))
        stock = tiny.model("t5", TOK, seed=seed, eos_bias=-20)
        hf_seqctl.control(stock, TOK, checks="none").save_pretrained(folders[name])  # Or few lengths would differ.
    return folders


@pytest.fixture(scope="module")
def write(models):
    pipeline = hf_seqctl.pipeline(models["main"])
    return lambda text, **limit: pipeline(text, **limit)[0]["generated_text"]


@pytest.fixture(scope="module")
def url(models):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", "")  # So that the one which the app sets is undone.
        patch.setattr(replying, "DEFAULT_REPLY_MODEL", models["reply"])
        app = launch(models["main"], block=False)
        assert app.local_url.startswith("http://127.0.0.1:") and app.share_url is None and not app.analytics_enabled
        yield app.local_url
        app.close()


@pytest.fixture(scope="module")
def client(url):
    client = Client(url, verbose=False, analytics_enabled=False, download_files=False)
    yield client
    client.close()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic", offline])


@pytest.fixture
def visit(browser, url):
    """Opens the page as a new visitor. A script error or a request for another site fails the test."""
    pages, faults = [], []

    def open_page(tab="Fit", viewport=DESKTOP):
        page = browser.new_page(viewport=viewport, permissions=["clipboard-read", "clipboard-write"])
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("request", lambda request: url[:-1] in request.url or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(url)
        expect(page.locator("#fit-result .card")).to_have_count(3)
        page.get_by_role("tab", name=tab).click()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def control(page, role, name):
    """The one on the open tab."""
    return page.get_by_role(role, name=name).locator("visible=true")


def shows(page, selector, texts):
    """Exactly, where a plain string would match whatever the spacing."""
    expect(page.locator(selector)).to_have_text([re.compile(f"^{re.escape(text)}$") for text in texts])


def check_layout(page, name):
    """Nothing sticks out at either width. Set SEQCTL_SCREENSHOTS to a folder to see the pages."""
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")
        box = page.locator(".block.results:visible").bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= viewport["width"]
        if folder := os.getenv("SEQCTL_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{viewport['width']}.png", full_page=True)


def test_the_fit_tab_follows_the_text_the_slider_the_unit_and_the_presets(visit, write):
    page = visit()
    control(page, "textbox", "Text").fill(STORY)
    control(page, "button", "Fit it").click()
    texts = [write(STORY, length_chars=50), write(STORY, max_new_tokens=96)[:50], STORY[:50]]
    shows(page, "#fit-result .text", texts)
    shows(page, "#fit-result .count", [f"{len(text)} / 50 characters" for text in texts])
    assert page.locator("#fit-result meter").evaluate_all("m => m.map(e => e.value)") == list(map(len, texts))
    control(page, "button", "Copy").click()
    expect(control(page, "button", "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == texts[0]
    check_layout(page, "fit")

    slider = control(page, "slider", "At most")
    slider.drag_to(slider, source_position={"x": 60, "y": 3}, target_position={"x": 140, "y": 3})
    size = int(slider.input_value())
    assert size > 60
    shows(page, "#fit-result .ours .text", [write(STORY, length_chars=size)])

    control(page, "combobox", "Counted in").click()
    page.get_by_role("option", name="words").click()
    shows(page, "#fit-result .ours .text", [write(STORY, length_words=8)])

    page.get_by_label("SEO title").first.click()
    control(page, "button", "Storm").click()
    story = examples.STORIES["Storm"]
    shows(page, "#fit-result .ours .text", [write(story, length_chars=60)])
    shows(page, "#fit-result .card:last-child .text", [story[:60]])

    page.get_by_label("SMS").first.click()
    control(page, "textbox", "Text").fill(MARKUP)
    control(page, "button", "Fit it").click()
    shows(page, "#fit-result .card:last-child .text", [MARKUP])
    assert page.locator("#fit-result img").count() == 0 and page.evaluate("window.ran") is None


def test_the_ladder_tab_writes_the_first_tabs_text_at_each_length(visit, write):
    page = visit()
    control(page, "textbox", "Text").fill(STORY)
    page.get_by_role("tab", name="Ladder").click()
    control(page, "textbox", "Lengths").fill("45 12, 30")
    control(page, "button", "Write every length").click()
    texts = [write(STORY, length_chars=size) for size in (12, 30, 45)]
    assert len(set(texts)) == 3
    shows(page, "#ladder-result .text", texts)
    check_layout(page, "ladder")
    control(page, "textbox", "Lengths").fill("short")
    control(page, "button", "Write every length").click()
    expect(page.locator("#ladder-result .problem")).to_contain_text("whole numbers")


def log_prob(folder, source, target, tokens=None):
    model = hf_seqctl.AutoSeqCtlModel.from_pretrained(folder).backbone
    return tiny.log_prob(model, TOK(source).input_ids or [TOK.bos_token_id], [*TOK(target).input_ids, 1][:tokens])


def replies(models, method):
    write = hf_seqctl.pipeline(models["reply"], num_beams=4, length_chars=100)
    texts = [write(STORY, mmi=mmi)[0]["generated_text"] for mmi in (None, method)]
    assert texts[0] != texts[1]
    return texts


def test_the_replies_tab_shows_both_replies_with_their_scores(visit, models):
    texts = replies(models, hf_seqctl.AntiLM(weight=0.4))  # First: transformers cannot load two models at once.
    page = visit("Replies")
    control(page, "textbox", "Message").fill(STORY)
    control(page, "button", "Compare replies").click()
    shows(page, "#reply-result .text", texts)
    terms = [(log_prob(models["reply"], STORY, text), log_prob(models["reply"], "", text, 5)) for text in texts]
    expected = [score for forward, generic in terms for score in (forward, generic, forward - 0.4 * generic)]
    assert list(map(float, page.locator("#reply-result dd").all_inner_texts())) == pytest.approx(expected, abs=0.06)
    check_layout(page, "replies")


def test_a_reverse_model_makes_the_replies_bidi(models):
    shown = replying.Replier(models["reply"], models["reverse"]).reply(STORY, 2.0)
    text = replies(models, hf_seqctl.Bidi(models["reverse"], weight=2.0, max_candidates=24))[1]
    forward, reverse = log_prob(models["reply"], STORY, text), log_prob(models["reverse"], text.strip(), STORY)
    scores = {"log p(reply | message)": forward, "log p(message | reply)": reverse, "MMI score": forward + 2 * reverse}
    assert cards.card("MMI reply (Bidi)", text, cards.scores(scores), ours=True) in shown


def test_the_file_tab_gives_the_file_back_with_its_texts(visit, write, tmp_path):
    rows = [["id", "<b>story</b>"], ["007", STORY], ["008", ""], ["009", MARKUP]]
    with (tmp_path / "news.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    page = visit("File")
    page.locator("#upload input[type=file]").set_input_files(tmp_path / "news.csv")
    expect(page.locator("#file-result")).to_contain_text("Pick the column")
    control(page, "combobox", "Column").click()
    page.get_by_role("option", name="<b>story</b>").click()
    control(page, "spinbutton", "At most").fill("24")
    control(page, "button", "Fit every row").click()
    with page.expect_download() as download:
        page.get_by_text("Download the result").click()
    assert download.value.suggested_filename == "news-fitted.csv"
    result = list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig"))))
    assert [[row[name] for name in rows[0]] for row in result] == rows[1:]
    assert [row["generated_text"] for row in result] == [write(text, length_chars=24) for _, text in rows[1:]]
    expect(page.locator("#file-result")).to_contain_text("3 rows, 1 of them empty")
    expect(page.locator("#file-result")).to_contain_text(MARKUP)
    assert page.locator("#file-result :is(img, b)").count() == 0
    check_layout(page, "file")


def test_eight_simultaneous_visitors_each_get_their_own_result(visit, write):
    asks = [(f"{STORY[4 * visitor :].strip()} {STORY}", 15 + 15 * visitor) for visitor in range(8)]
    expected = [write(text, length_chars=size) for text, size in asks]
    assert len(set(expected)) == 8
    pages = [visit() for _ in asks]
    for page, (text, size) in zip(pages, asks, strict=True):
        control(page, "textbox", "Text").fill(text)
        control(page, "spinbutton", "At most").fill(str(size))
    start = pages[0].evaluate("Date.now() + 1500")
    for page in pages:
        control(page, "button", "Fit it").evaluate(
            "(button, start) => { setTimeout(() => button.click(), start - Date.now()) }", start
        )
    for page, (text, size), written in zip(pages, asks, expected, strict=True):
        shows(page, "#fit-result .card:is(:first-child, :last-child) .text", [written, text[:size]])
        shows(page, "#fit-result .ours .count", [f"{len(written)} / {size} characters"])


def fit_file(client, path, size=20):
    shown, button = client.predict(handle_file(path), "source", "custom", size, "chars", api_name="/fit_file")
    return shown, button.get("value")


def test_files_of_one_name_are_kept_apart_and_cannot_be_fetched_by_name(url, client, write, tmp_path):
    def job(visitor):
        (path := tmp_path / str(visitor) / "news.csv").parent.mkdir()
        path.write_text(f"source\n{STORY[visitor:40]}\n")
        return fit_file(client, path, 20 + visitor)[1]

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(job, range(3)))
    for visitor, result in enumerate(results):
        (row,) = csv.DictReader(io.StringIO(httpx.get(result["url"]).content.decode("utf-8-sig")))
        assert row["generated_text"] == write(STORY[visitor:40], length_chars=20 + visitor)
    stored = Path(results[0]["path"])
    assert len(stored.parent.name) == 64 and stored.parent.parent.stat().st_mode & 0o077 == 0
    for guess in (stored.name, stored.parent, stored.parent.parent / stored.name, tmp_path / "0" / "news.csv"):
        assert httpx.get(f"{url}gradio_api/file={guess}").status_code == 403


def test_a_path_or_an_address_is_no_upload(url, client, tmp_path):
    (private := tmp_path / "private.csv").write_text("source\nnot for visitors\n")
    data = [{"path": str(private), "meta": {"_type": "gradio.FileData"}}]
    event = httpx.post(f"{url}gradio_api/call/look_at", json={"data": data}).json()["event_id"]
    answer = httpx.get(f"{url}gradio_api/call/look_at/{event}", timeout=60).text
    assert "event: error" in answer and "not for visitors" not in answer
    data[0]["path"] = f"{url}config"
    for response in (
        httpx.post(f"{url}gradio_api/call/look_at", json={"data": data}),
        httpx.get(f"{url}gradio_api/file={url}config"),
    ):
        assert response.status_code == 403 and "fetches no addresses" in response.text


def test_the_server_enforces_the_input_limits(url, client, tmp_path):
    long = "a" * (inputs.MOST_TEXT_CHARS + 1)
    assert "the most is 5,000" in client.predict(long, "custom", 50, "chars", api_name="/fit")
    assert "the most is 5,000" in client.predict(long, "30", "chars", api_name="/ladder")
    assert "the most is 500" in client.predict("a" * 501, 0.4, api_name="/reply")
    assert "Paste some text" in client.predict(" ", "custom", 50, "chars", api_name="/fit")
    assert "1 to 40 words" in client.predict("a", "custom", 41, "words", api_name="/fit")
    assert "1 to 200 bytes" in client.predict("a", "30, 9999", "bytes", api_name="/ladder")
    assert "1 to 8 whole numbers" in client.predict("a", "1 2 3 4 5 6 7 8 9", "chars", api_name="/ladder")
    assert httpx.post(f"{url}gradio_api/upload", files={"files": ("a.csv", b"a" * (2 * 2**20 + 1))}).status_code == 413
    assert httpx.post(f"{url}gradio_api/call/fit", json={"data": ["a" * 4 * 2**20]}).status_code == 413

    (tmp_path / "rows.csv").write_text("source\n" + "the sea\n" * 501)
    (tmp_path / "cell.csv").write_text(f"source\nthe sea\n{long}\n")
    (tmp_path / "column.csv").write_text("a,b\nthe,sea\n")
    (tmp_path / "broken.xlsx").write_text("no workbook")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", " " * 21 * 2**20)
    for name, reason in (
        ("rows.csv", "more than 500 rows"),
        ("cell.csv", "Row 2 has 5,001 characters"),
        ("column.csv", "source"),
        ("broken.xlsx", "broken.xlsx"),
        ("packed.xlsx", "more than 20 MB"),
    ):
        shown, result = fit_file(client, tmp_path / name)
        assert 'class="problem"' in shown and reason in shown and result is None
        assert os.environ["GRADIO_TEMP_DIR"] not in shown


def test_a_visitor_gets_the_real_column_names_and_hears_of_no_flags(tmp_path):
    names = ["id", "story, in full " + "x" * 60]
    (tmp_path / "named.csv").write_text(f'id,"{names[1]}"\n1,the sea\n')
    shown, column, _ = files.look_at(str(tmp_path / "named.csv"))
    assert "Pick the column" in shown and column["choices"] == names

    (tmp_path / "latin.csv").write_bytes("source\nCafé\n".encode("cp1252"))
    (tmp_path / "headless.csv").write_text(f"{STORY.replace(';', '')}\nthe sea\n")
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet()):
        sheet.append(["source"])
    book.save(tmp_path / "sheets.xlsx")
    for name, advice in (("latin.csv", "as UTF-8"), ("headless.csv", "above the texts"), ("sheets.xlsx", "Save one")):
        shown = files.look_at(str(tmp_path / name))[0]
        assert advice in shown and "--" not in shown


def test_truncation_keeps_whole_graphemes():
    text = "aé👨‍👩‍👧b"
    assert [budget_limit(size, "bytes").cut(text) for size in (2, 20, 21, 22)] == ["a", "aé", text[:-1], text]
