"""The manual's commands and snippets run, on tiny models served by the stand-in Hub, and its links lead somewhere."""

import io
import json
import re
import runpy
import shlex
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import hub_stand_in
import openpyxl
import pytest
import tiny
import yaml
from accelerate.commands.launch import launch_command_parser
from transformers import Seq2SeqTrainingArguments

import hf_seqctl
import hf_seqctl.demo
from hf_seqctl.augment.recipe import AugmentRecipe
from hf_seqctl.augment.settings import SynthesisSettings
from hf_seqctl.augment.synthesis import Synthesis, synthesize
from hf_seqctl.cli import main
from hf_seqctl.cli.arguments import overrides
from hf_seqctl.length.units import UNITS
from hf_seqctl.training.recipe import Recipe
from hf_seqctl.training.recipe_files import find_recipe

pytestmark = pytest.mark.filterwarnings("ignore::hf_seqctl.LengthWarning")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = {"train": Recipe, "augment": AugmentRecipe}
TOK = tiny.tokenizer()
TEXTS = ["The tide rises", "Storm hits the coast", "The moon pulls the sea", "Rescue teams arrive"]
STAND_INS = {
    "google/flan-t5-small": "t5",
    "google/flan-t5-base": "t5",
    "google-t5/t5-small": "t5",
    "facebook/bart-large-cnn": "t5",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
}
#: Every other command is run, or fails the test.
NOT_RUN = {
    r"pip |python3? -m (venv|pip|spacy|nltk) |git clone |cd |\. |source ": "installs; test_install.py covers that",
    r"(python -m )?pytest\b|\.ci/run": "runs these tests",
    r"python3? (benchmarks|recipes/headline|recipes/shortening)/": "takes minutes on real data; the script must exist",
    r"accelerate launch ": "starts processes, which test_training.py covers; its flags and recipe must parse",
}
#: Added to each command that trains.
QUICK = {"max_steps": 1, "per_device_train_batch_size": 4, "validation_rows": 0, "use_cpu": True}
QUICK_RNN = {"embedding_size": 8, "hidden_size": 8, "attention_size": 8}
#: After one step of training, only samples differ enough to pass the filters.
QUICK_SYNTHESIS = {"sample": True, "max_size_factor": "null", "synthesis_options": "{max_new_tokens: 6}"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def commands(page):
    for language, code in blocks(page):
        lines = code.replace("\\\n", " ").splitlines()
        if language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        for line in lines if language in ("bash", "console") else ():
            for command in line.replace(".venv/bin/", "").replace("NAME/", f"{hub_stand_in.USER}/").split(" && "):
                if words := shlex.split(command, comments=True):
                    yield words


def write_rows(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """The files of a tiny stock model of each kind."""
    files = {}
    for architecture in set(STAND_INS.values()):
        folder = tmp_path_factory.mktemp(architecture)
        tiny.model(architecture, TOK).save_pretrained(folder)
        TOK.save_pretrained(folder)
        files[architecture] = {path.name: path.read_bytes() for path in folder.iterdir()}
    return files


@pytest.fixture
def reader(checkpoints, tmp_path, monkeypatch):
    """A folder with the files that the manual names, a Hub with its models, and no web server."""
    monkeypatch.chdir(tmp_path)
    tags = [" ".join("X" for _ in text.split()) for text in TEXTS]
    pairs = [{"source": s, "target": s.split()[1], "pos": t, "ner": t} for s, t in zip(TEXTS, tags, strict=True)]
    for split in ("train", "validation", "test"):
        write_rows(f"FOLDER/{split}.jsonl", pairs)
        write_rows(f"FOLDER_OR_HUB_ID/{split}.jsonl", pairs)
        write_rows(f"li2017dailydialog/daily_dialog/{split}.jsonl", [{"dialog": TEXTS[:3]}])
    for name in ("leads.txt", "article.txt", "en.txt", "de.txt"):
        Path(name).write_text("\n".join(TEXTS) + "\n")
    Path("rows.csv").write_text("source,limit\n" + "".join(f"{text},20\n" for text in TEXTS))
    book = openpyxl.Workbook()
    for text in ("lead", *TEXTS):
        book.active.append([text])
    book.save("articles.xlsx")

    load = hf_seqctl.AutoSeqCtlModel.from_pretrained

    def load_tiny(name, **options):
        return load(
            "google/flan-t5-base" if name in (hf_seqctl.DEFAULT_MODEL, hf_seqctl.HEADLINE_MODEL) else name, **options
        )

    monkeypatch.setattr(hf_seqctl.AutoSeqCtlModel, "from_pretrained", load_tiny)
    monkeypatch.setattr(hf_seqctl.demo, "launch", mock.create_autospec(hf_seqctl.demo.launch))
    with hub_stand_in.serving(tmp_path / "home") as hub, mock.patch.dict(UNITS):
        for name, architecture in STAND_INS.items():
            hub.add(name, checkpoints[architecture])
        yield


def given_to(page):
    """Make what a page takes its reader to have already, and return the variables among it."""
    stock = tiny.model("t5", TOK)
    if page.name == "publishing.md":
        hf_seqctl.control(stock, TOK).save_pretrained("runs/headline")
        settings = SynthesisSettings(budget_range=[9, 20])
        synthesize(Synthesis(model="runs/headline", texts="en.txt", settings=settings), "synthetic")
    if page.name == "README.md":
        return {"stock_model": stock, "tokenizer": TOK, "inputs": tiny.encode(stock, TOK), "texts": TEXTS}
    return {}


def recipe_of(words):
    return RECIPES[words[0]].from_file(words[1], **overrides(words[2:]))


def quick_flags(words):
    recipe, keys = recipe_of(words), QUICK
    if isinstance(recipe, AugmentRecipe):
        keys = keys if recipe.has_budgets else keys | QUICK_SYNTHESIS
        recipe = recipe.training_recipe({})
    return [f"--{key}={value}" for key, value in (keys | QUICK_RNN if recipe.rnn else keys).items()]


def check_without_running(words):
    if words[0] == "accelerate":
        launch = launch_command_parser().parse_args(words[2:])
        assert launch.module and launch.training_script == "hf_seqctl.cli"
        recipe_of(launch.training_script_args)
    elif words[0].startswith("python") and words[1].endswith(".py"):
        assert (ROOT / words[1]).is_file()


def run(words, monkeypatch):
    if any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN):
        check_without_running(words)
    elif words[0] == "python":
        monkeypatch.setattr(sys, "argv", words[1:])
        runpy.run_path(str(ROOT / words[1]), run_name="__main__")
    else:
        assert words[0] == "seqctl", f"Neither run nor in NOT_RUN: {shlex.join(words)}"
        if words[-2:-1] == ["<"]:
            monkeypatch.setattr(sys, "stdin", io.StringIO(Path(words[-1]).read_text()))
            words = words[:-2]
        assert main([*words[1:], *(quick_flags(words[1:]) if words[1] in RECIPES else [])]) == 0, shlex.join(words)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_commands_and_snippets_run(page, reader, monkeypatch):
    """Commands run first, as snippets load what they train. A block of `text` or `json` shows output."""
    assert {language for language, _ in blocks(page)} <= {"bash", "console", "python", "yaml", "text", "json"}
    variables = given_to(page)
    for words in commands(page):
        run(words, monkeypatch)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, f"a snippet of {page.name}", "exec"), variables)
        elif language == "yaml":
            Path("recipe.yaml").write_text(code)
            assert Recipe.from_file("recipe.yaml").dataset == yaml.safe_load(code)["dataset"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def quoted_in(name):
    return set(re.findall(r"`([^`\n]+)`", prose(ROOT / "docs" / name)))


def test_every_recipe_key_and_unit_is_documented():
    training = Recipe.known_keys().keys() - Seq2SeqTrainingArguments.__dataclass_fields__.keys()
    assert not training - quoted_in("training.md")
    assert not AugmentRecipe.__dataclass_fields__.keys() - {"training"} - quoted_in("augmentation.md")
    assert not {f"length_{name}" for name in UNITS} - quoted_in("budgets.md")


def test_the_table_of_methods_names_real_classes_and_recipes():
    quoted = quoted_in("recurrent-models.md")
    classes = [name.split(".") for name in quoted if re.fullmatch(r"(?!hf_seqctl)[a-z_]+\.[A-Z]\w+", name)]
    assert classes and all(hasattr(import_module(f"hf_seqctl.models.rnn.{module}"), name) for module, name in classes)
    named = {find_recipe(name).resolve() for name in quoted if re.fullmatch(r"[a-z]+20\d\d/\w+", name)}
    assert named == {path.resolve() for path in ROOT.glob("recipes/*20*/*.yaml") if is_recurrent(path)}


def is_recurrent(recipe):
    return recipe.parent.name != "wu2019" and Recipe.from_file(recipe).model == "rnn"
