"""Uploads, cards and loading by id, against the loopback stand-in for the Hub."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import datasets
import hub_stand_in
import pytest
import tiny
import torch
import transformers as hf
from hub_stand_in import TOKEN
from huggingface_hub import ModelCard, RepoCard

import hf_seqctl
from hf_seqctl.cli import main
from hf_seqctl.hub import add_custom_generate
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.run import train

TOK = tiny.tokenizer()
LORA = {"r": 2, "target_modules": "all-linear"}
PAIRS = {"source": ["The tide rises and the tide falls.", "Storm hits the coast"] * 4, "target": ["tide", "Storm"] * 4}
load = hf_seqctl.AutoSeqCtlModel.from_pretrained


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with hub_stand_in.serving(tmp_path / "home") as server:
        yield server
    for repo in server.repos.values():
        for name, content in (file for files in repo.commits.values() for file in files.items()):
            assert TOKEN.encode() not in content and str(tmp_path).encode() not in content, name
            assert not re.search(r"^checkpoint-|\.(bin|pt|pth|pkl|pyc)$", name)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def save_stock(folder, architecture="t5", seed=0):
    stock = tiny.model(architecture, TOK, seed)
    stock.save_pretrained(folder)
    TOK.save_pretrained(folder)
    return stock


def controlled(architecture="t5", **settings):
    return hf_seqctl.control(tiny.model(architecture, TOK), TOK, **settings)


def adapter(base, **settings):
    config = hf_seqctl.LengthAdapterConfig(base_model=str(base), lora=LORA, **settings)
    model = hf_seqctl.LengthAdapterModel(config, hf.AutoModelForSeq2SeqLM.from_pretrained(base), TOK).eval()
    for weight in model.added_weights().values():
        weight.normal_(std=0.3)
    return model


def publish_base(hub):
    save_stock("stock")
    hub.add("maker/base", files_in("stock"))
    return "maker/base"


def save_dataset(folder, shards=1):
    for name in (*(f"train-{shard}" for shard in range(shards)), "validation-0", "test-0"):
        Path(folder, "data").mkdir(parents=True, exist_ok=True)
        datasets.Dataset.from_dict(PAIRS).to_parquet(f"{folder}/data/{name}.parquet")
    splits = "".join(f"  - split: {name}\n    path: data/{name}-*\n" for name in ("train", "validation", "test"))
    Path(folder, "README.md").write_text(
        f"---\nconfigs:\n- config_name: default\n  data_files:\n{splits}---\n# Pairs\n"
    )
    Path(folder, "synthesis.json").write_text('{"format_version": 1, "counts": {}}')


def written(model, **options):
    return model.generate(**tiny.encode(model, TOK), **{"length_bytes": 25, **options}).tolist()


def card_of(repo):
    return ModelCard(repo.files["README.md"].decode())


def snippets(repo):
    return re.findall(r"```python\n(.*?)```", card_of(repo).text, re.DOTALL)


def refusal(capsys, *arguments):
    assert main(["push", *arguments]) == 2
    return capsys.readouterr().err


def python(code, **options):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, input="", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("architecture", ["t5", "llama"])
@pytest.mark.parametrize("settings", [{}, {"min_length_chars": 60, "length_chars": 80, "prompt_prefix": "`say`\n"}])
@pytest.mark.filterwarnings("ignore::hf_seqctl.LengthWarning")
def test_a_pushed_model_loads_by_id_and_its_snippets_run(hub, capsys, architecture, settings):
    model = controlled(architecture, **settings)
    commit = model.push_to_hub("short", token=TOKEN, max_shard_size="20KB", tags="news")
    repo = hub["tester/short"]
    assert repo.private and commit.oid == repo.sha("main") and model.name_or_path == ""
    assert written(load("tester/short"), length_bytes=90) == written(model, length_bytes=90)
    assert "news" in card_of(repo).data.tags and card_of(repo).data.base_model is None
    capsys.readouterr()
    for code in snippets(repo):
        exec(code, {})
    through_pipeline, through_auto = capsys.readouterr().out[:-1].split("\n", 1)
    assert ast.literal_eval(through_pipeline)[0]["generated_text"] == through_auto
    assert 0 < (len(through_auto) - 30 if settings else len(through_auto.encode())) <= 50


def test_an_adapter_on_a_hub_base_stays_small_and_names_it(hub):
    model = adapter(publish_base(hub), length_unit="words", max_trained_length=6)
    model.push_to_hub("tester/adapter")
    repo = hub["tester/adapter"]
    assert [name for name in repo.files if name.endswith("safetensors")] == ["added.safetensors"]
    assert (card_of(repo).data.base_model, card_of(repo).data["base_model_relation"]) == ("maker/base", "adapter")
    assert "length_words=6" in snippets(repo)[0]
    assert written(load("tester/adapter", token=TOKEN)) == written(model)
    with pytest.raises(ValueError, match="cannot replace it"):
        model.push_to_hub("maker/base", private=False)


@pytest.mark.parametrize("method", ["bidi", "antilm"])
def test_local_base_and_mmi_models_travel_with_the_upload(hub, tmp_path, method):
    save_stock("local/base")
    adapter(tmp_path / "local/base").save_pretrained("local/second")
    model, second = adapter(tmp_path / "local/base"), "local/second"
    mmi = hf_seqctl.Bidi(second, weight=9) if method == "bidi" else hf_seqctl.AntiLM(0.9, lm=second, plausibility=0)
    model.set_generation_defaults(mmi=mmi, num_beams=4)
    expected, config = written(model), model.config.to_dict()
    assert expected != written(model, mmi=None)
    model.push_to_hub("whole")
    assert model.config.to_dict() == config
    shutil.rmtree("local")
    load("tester/whole").push_to_hub("again")
    shutil.rmtree("home/hub")
    assert written(load("tester/again")) == expected
    controlled().push_to_hub("again")
    assert not [name for name in hub["tester/again"].files if name.startswith(("mmi_model", "added"))]


@pytest.mark.parametrize(("name", "message"), [("/no/such/folder", "folder is missing"), ("runs/gone", "neither")])
def test_a_missing_mmi_model_is_refused_before_anything_is_made(hub, name, message):
    with pytest.raises(ValueError, match=message):
        controlled(mmi=hf_seqctl.Bidi(name), num_beams=2).push_to_hub("broken")
    assert not hub.repos


def test_a_recipe_trains_on_hub_data_and_the_card_tells_of_it(hub, capsys):
    save_dataset("pairs")
    assert main(["push", "pairs", "tester/pairs"]) == 0
    shutil.rmtree("pairs")
    keys = {"model": publish_base(hub), "dataset": "tester/pairs", "output_dir": "run", "hub_token": TOKEN}
    model = train(Recipe.from_keys(keys | {"max_steps": 2, "save_steps": 2, "max_target_tokens": 8}))
    summary = json.loads(Path("run/training_summary.json").read_text())
    scoring = ["--dataset", "tester/pairs", "--bytes", "20", "--metrics", "mean_length", "--output", "run/scores.json"]
    assert main(["evaluate", "--model", "run", *scoring]) == 0
    score = json.loads(Path("run/scores.json").read_text())["results"]["20 bytes"]["metrics"]["mean_length"]["score"]
    capsys.readouterr()
    assert main(["push", "run", "tester/trained"]) == 0
    assert capsys.readouterr().out == f"{hub.url}/tester/trained\n"
    card = card_of(hub["tester/trained"])
    assert (card.data.base_model, card.data.datasets) == ("maker/base", ["tester/pairs"])
    [result] = card.data.eval_results
    assert (result.dataset_type, result.dataset_split, result.metric_value) == ("tester/pairs", "test", score)
    loss = next(entry["eval_loss"] for entry in summary["log"] if "eval_loss" in entry)
    assert f"{score:.2f} [" in card.text and f"{loss:.3f}" in card.text and "8 used" in card.text
    assert written(load("tester/trained")) == written(model)

    model.push_to_hub("same")
    assert card_of(hub["tester/same"]).data.eval_results == [result]
    with torch.no_grad():
        model.backbone.lm_head.weight.neg_()
    model.push_to_hub("changed")
    assert "No scores" in card_of(hub["tester/changed"]).text


def test_a_recipe_pushes_its_finished_model_and_writes_its_token_nowhere(hub, capsys, caplog, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    save_dataset("pairs")
    keys = {"model": "rnn", "dataset": "pairs", "output_dir": "run", "max_steps": 2, "save_steps": 1}
    keys |= {"hidden_size": 8, "max_target_tokens": 8, "first_phase": {"max_steps": 1}}
    Path("recipe.yaml").write_text(json.dumps(keys | {"push_to_hub": True, "hub_token": TOKEN}))
    assert main(["train", "recipe.yaml", "--hub_model_id", "tester/pushed"]) == 0
    saved = files_in("run")
    assert {"checkpoint-2/training_args.bin", "first-phase/checkpoint-1/training_args.bin"} <= saved.keys()
    assert b"per_device_train_batch_size" in saved["training_args.bin"]  # Uncompressed, so a token would show.
    assert not [name for name, content in saved.items() if TOKEN.encode() in content]
    assert TOKEN not in "".join(capsys.readouterr()) + caplog.text
    [repo] = hub.repos.values()
    assert repo is hub["tester/pushed"] and repo.private and "8 used" in card_of(repo).text
    pushed = load("tester/pushed", token=TOKEN)
    torch.testing.assert_close(pushed.state_dict(), load("run").state_dict(), rtol=0, atol=0)


def test_a_recurrent_model_is_pushed_like_any_other(hub):
    save_dataset("pairs")
    model = train(Recipe.from_keys({"model": "rnn", "dataset": "pairs", "output_dir": "run", "max_steps": 1}))
    model.push_to_hub("rnn")
    write, texts = hf_seqctl.pipeline("tester/rnn"), PAIRS["source"][:2]
    assert write(texts, length_bytes=20) == hf_seqctl.pipeline(model)(texts, length_bytes=20)
    for code in snippets(hub["tester/rnn"]):
        exec(code, {})


def test_the_card_takes_only_this_models_scores_and_no_path(hub, tmp_path):
    controlled().save_pretrained("run")
    Path("other/run").mkdir(parents=True)
    for name, model, age in (("ours", "elsewhere/run", 0), ("theirs", "other/run", 0), ("stale", "run", 60)):
        metrics = {name: {"score": 1.0, "interval": [0, 2]}}
        report = {"model": model, "dataset": str(tmp_path / "<b>rows.csv"), "split": "test", "rows": 3}
        path = Path(f"run/{name}.json")
        path.write_text(json.dumps(report | {"results": {"score": {"metrics": metrics, "texts": ["private text"]}}}))
        os.utime(path, (path.stat().st_mtime - age,) * 2)
    log = [{"step": 1, "eval_loss": 1.111}, {"step": 2, "eval_loss": 2.222}]
    summary = {"dataset": "data/news", "synthetic": ["maker/pairs"], "log": log, "saved_step": 1}
    hub.add("datasets/maker/pairs", {})
    Path("run/training_summary.json").write_text(json.dumps(summary))
    load("run").push_to_hub("scored")
    card = card_of(hub["tester/scored"])
    assert [result.metric_type for result in card.data.eval_results] == ["ours"]
    assert card.data.datasets == ["maker/pairs"]
    assert "local data set `<b>rows.csv`" in card.text and "local data set `news`" in card.text
    assert "1.111" in card.text and "2.222" not in card.text
    assert not any(b"private text" in content for content in hub["tester/scored"].files.values())


def test_a_users_readme_is_never_overwritten(hub):
    repo = hub.add("tester/m", {"README.md": b"---\nlicense: mit\n---\n"}, private=True)
    model = controlled()
    for limit in (11, 22):
        model.set_generation_defaults(length_bytes=limit)
        model.push_to_hub("m")
        assert f"length_bytes={limit}" in card_of(repo).text and card_of(repo).data.license == "mit"
    model.save_pretrained("mine")
    for text in ("My words.", "My better words."):
        Path("mine/README.md").write_text(text)
        model.save_pretrained("mine")
        model.push_to_hub("m")
        assert text in card_of(repo).text and Path("mine/README.md").read_text() == text
    controlled().push_to_hub("m")
    assert "My better words." in card_of(repo).text
    edited = repo.files["README.md"].replace(b"better", b"best")
    repo.commit(repo.files | {"README.md": edited})
    model.push_to_hub("m")
    assert repo.files["README.md"] == edited


def test_nothing_becomes_public_unasked(hub, capsys):
    save_stock("stock")
    assert main(["push", "stock", "tester/open", "--public"]) == 0
    before = hub["tester/open"].sha("main")
    assert not hub["tester/open"].private and "is public" in refusal(capsys, "stock", "tester/open")
    assert hub["tester/open"].sha("main") == before


def test_branches_and_pull_requests_leave_main_alone(hub):
    first, second = controlled(), controlled("bart")
    first.push_to_hub("m")
    second.push_to_hub("m", revision="next")
    assert second.push_to_hub("m", create_pr=True).pr_revision == "refs/pr/1"
    for revision, model in (("main", first), ("next", second), ("refs/pr/1", second)):
        assert written(load("tester/m", revision=revision)) == written(model)


def test_bad_requests_are_refused_plainly(hub, capsys, monkeypatch):
    controlled().save_pretrained("model")
    assert "not the folder of a model" in refusal(capsys, ".", "tester/x")
    assert "Repo id" in refusal(capsys, "model", "a/b/c")
    Path("model/README.md").write_text(f"Load it with token={TOKEN}")
    message = refusal(capsys, "model", "tester/x")
    assert "README.md contains your Hub token" in message and TOKEN not in message
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    assert "hf auth login" in refusal(capsys, "model", "tester/x")
    assert not hub.repos


def test_a_data_set_is_uploaded_whole_and_alone(hub, capsys):
    for shards in (2, 1):
        shutil.rmtree("pairs", ignore_errors=True)
        save_dataset("pairs", shards)
        expected = files_in("pairs")
        Path("pairs/data/notes.txt").write_text("not for the Hub")
        assert main(["push", "pairs", "pairs"]) == 0
        repo = hub["datasets/tester/pairs"]
        assert repo.private and repo.files.keys() == {".gitattributes", *expected}
        assert all(repo.files[name].startswith(content) for name, content in expected.items())
    hub.add("datasets/tester/other", {"data/theirs.parquet": b"rows"}, private=True)
    assert "would be lost" in refusal(capsys, "pairs", "other")
    Path("pairs/synthesis.json").unlink()
    assert "not a finished run" in refusal(capsys, "pairs", "unfinished")


_RUN_SPACE = """
import json, runpy, sys
import hf_seqctl, hf_seqctl.demo

def launch(model, *others, **options):
    text = hf_seqctl.pipeline(model)("The tide rises", length_bytes=25)
    print(json.dumps([text, [module.__file__ for name, module in sys.modules.items() if name.startswith("hf_seqctl")]]))

hf_seqctl.demo.launch = launch
runpy.run_path("app.py", run_name="__main__")
"""


def test_a_pushed_space_runs_on_what_it_carries(hub, tmp_path):
    controlled().save_pretrained("mine")
    assert main(["push", "--space", "tester/app", "--model", "mine"]) == 0
    repo = hub["spaces/tester/app"]
    front = RepoCard(repo.files["README.md"].decode()).data
    assert repo.private and front["sdk"] == "gradio" and front["app_file"] in repo.files
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert set(project["dependencies"]) <= set(repo.files["requirements.txt"].decode().splitlines())
    shutil.rmtree("mine")
    for name, content in repo.files.items():
        Path("space", name).parent.mkdir(parents=True, exist_ok=True)
        Path("space", name).write_bytes(content)
    text, used = json.loads(python(_RUN_SPACE, cwd="space", env=os.environ | repo.variables))
    assert text == hf_seqctl.pipeline(controlled())("The tide rises", length_bytes=25)
    assert used and all(Path(path).is_relative_to(tmp_path / "space") for path in used)

    assert main(["push", "--space", "tester/app"]) == 0
    assert "model/config.json" in repo.files and repo.variables == {"SEQCTL_MODEL": "model"}
    assert main(["push", "--space", "tester/app", "--model", publish_base(hub)]) == 0
    assert "model/config.json" not in repo.files and repo.variables == {"SEQCTL_MODEL": "maker/base"}


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_a_stock_model_takes_budgets_through_custom_generate(hub, architecture):
    stock = save_stock("stock", architecture)
    expected, inputs = written(hf_seqctl.control(stock, TOK), num_beams=2), tiny.encode(stock, TOK)
    add_custom_generate("stock")
    loaded = type(stock).from_pretrained("stock", trust_remote_code=True)
    assert type(loaded) is type(stock) and written(loaded, num_beams=2) == expected
    ids = inputs["input_ids"][1:2]
    assert torch.equal(loaded.generate(ids, max_new_tokens=5), stock.generate(ids, max_new_tokens=5))
    controlled().push_to_hub("any")
    for source in ("stock", "tester/any"):
        assert written(stock, num_beams=2, custom_generate=source, trust_remote_code=True, tokenizer=TOK) == expected
    with pytest.raises(ValueError, match="length_bytes"):
        written(type(stock).from_pretrained("stock"))


def test_another_custom_generate_is_left_alone():
    path = Path("model/custom_generate/generate.py")
    path.parent.mkdir(parents=True)
    path.write_text("def generate(): ...")
    controlled().save_pretrained("model")
    with pytest.raises(FileExistsError):
        add_custom_generate("model")
    assert path.read_text() == "def generate(): ..."


@pytest.mark.parametrize("folder", [hf_seqctl.DEFAULT_MODEL, hf_seqctl.HEADLINE_MODEL], ids=["default", "headline"])
def test_the_shipped_model_has_the_remote_code_that_saving_writes(hub, folder):
    adapter(publish_base(hub)).save_pretrained("saved")
    saved, shipped = files_in("saved"), files_in(folder)
    assert saved.keys() <= shipped.keys()
    assert all(shipped[name] == saved[name] for name in ("modeling_seqctl.py", "custom_generate/generate.py"))
    assert json.loads(shipped["config.json"])["auto_map"] == json.loads(saved["config.json"])["auto_map"]


_WITHOUT_IMPORT = """
import json, sys, torch
from transformers import AutoModelForSeq2SeqLM

def run(name):
    model = AutoModelForSeq2SeqLM.from_pretrained(name, trust_remote_code=True)
    return model, model.generate(torch.tensor([[4, 5, 6, 1]]), length_bytes=50).tolist()

class Uninstalled:
    def find_spec(name, path=None, target=None):
        if name == "hf_seqctl":
            raise ModuleNotFoundError("No module named 'hf_seqctl'", name=name)

results = {"errors": []}
sys.meta_path.insert(0, Uninstalled)
for name in (NAME, "stock"):
    try:
        run(name)
    except ImportError as error:
        results["errors"].append(str(error))
sys.meta_path.remove(Uninstalled)
assert "hf_seqctl" not in sys.modules
model, results["ids"] = run(NAME)
model.save_pretrained("resaved")
print(json.dumps(results))
"""


def test_the_stock_auto_class_loads_it_without_our_import_also_after_a_resave(hub):
    model = adapter(publish_base(hub))
    model.push_to_hub("adapter")
    add_custom_generate("stock")
    expected = model.generate(torch.tensor([[4, 5, 6, 1]]), length_bytes=50).tolist()
    for name in ("tester/adapter", "resaved"):
        results = json.loads(python(_WITHOUT_IMPORT.replace("NAME", repr(name))))
        assert results["ids"] == expected and len(TOK.decode(expected[0], skip_special_tokens=True).encode()) <= 50
        assert ["needs the Python package hf_seqctl" in error for error in results["errors"]] == [True, True]
        assert [path.name for path in Path("resaved").glob("*.py")] == ["modeling_seqctl.py"]
