"""Imports between packages run one way."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest
import tiny

import hf_seqctl

PACKAGE = Path(hf_seqctl.__file__).parent
#: Each may import only from earlier layers.
LAYERS = [
    {"extras", "shipped", "content"},
    {"length", "data"},
    {"runtime"},
    {"backends", "constraints"},
    {"checks", "metrics"},
    {"mmi", "search", "hub"},
    {"generation"},
    {"models"},
    {"pipelines", "reranking"},
    {"training", "jobs"},
    {"augment", "demo"},
    {"cli"},
]
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer}
#: The public names, and the remote code in the shipped checkpoint that imports them.
ON_TOP = {"__init__", "public", "registration", "headline_model", "shortening_model"}


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def names_imported_by(path):
    """Also inside functions."""
    package, names = ".".join(path.relative_to(PACKAGE.parent).parent.parts), []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [f"{alias.name}.*" for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def parts_imported_by(path):
    """A name taken from the top of the package counts as a part above all others."""
    return {name.split(".")[1] for name in names_imported_by(path) if name.startswith("hf_seqctl.")}


def test_each_package_imports_only_from_earlier_layers():
    paths = [path for path in PACKAGE.rglob("*.py") if part_of(path) not in ON_TOP]
    assert set(map(part_of, paths)) == LEVELS.keys()
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in paths
        for part in parts_imported_by(path) - {part_of(path)}
        if LEVELS.get(part, len(LAYERS)) >= LEVELS[part_of(path)]
    ]
    assert not wrong
    assert {"generation", "hub"} <= parts_imported_by(PACKAGE / "models" / "modeling_seqctl.py")


def test_the_modules_of_models_import_no_circle():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.glob("models/**/*.py")
    }
    needs = {
        name: {
            other for imported in names_imported_by(path) for other in modules if f"{imported}.".startswith(f"{other}.")
        }
        for name, path in modules.items()
    }
    order = list(TopologicalSorter(needs).static_order())
    assert order.index("hf_seqctl.models.modeling_seqctl") < order.index("hf_seqctl.models.auto")


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    requirements = [
        *project["dependencies"],
        *(one for extra in project["optional-dependencies"].values() for one in extra),
    ]
    declared = {re.match(r"[\w-]+", one)[0].lower().replace("-", "_") for one in requirements}
    libraries = {name.split(".")[0] for path in PACKAGE.rglob("*.py") for name in names_imported_by(path)}
    providers = packages_distributions()
    for library in libraries - sys.stdlib_module_names - {"hf_seqctl"}:
        assert declared & {one.lower().replace("-", "_") for one in providers.get(library, [library])}, library


def test_private_names_of_torch_and_transformers_are_used_in_one_module():
    private = re.compile(
        r"\._(modules|parameters|buffers|version|forward_\w*hooks\w*|attn_\w+)\b|_compiled_call|ops\.mkldnn|_for_generation\("
    )
    users = {
        path.name
        for path in PACKAGE.rglob("*.py")
        if private.search(path.read_text().replace("prepare_inputs_for_generation", ""))
    }
    assert users == {"internals.py"}


@pytest.mark.parametrize(
    "imports", ["import hf_seqctl; {light}; import transformers", "import transformers, hf_seqctl"]
)
def test_importing_is_light_and_the_stock_classes_still_find_our_models(imports, tmp_path):
    hf_seqctl.control(tiny.model("t5", tiny.tokenizer()), tiny.tokenizer()).save_pretrained(tmp_path)
    program = (
        imports.format(light="assert 'torch' not in sys.modules")
        + f"""
model = transformers.AutoModelForSeq2SeqLM.from_pretrained({str(tmp_path)!r})
assert type(model) is hf_seqctl.SeqCtlModel and hf_seqctl.hub.push_space
write = transformers.pipeline("controlled-generation", model=model, tokenizer=model.tokenizer)
assert write("the sea", min_length_bytes=3, length_bytes=9)[0]["generated_text"]
"""
    )
    subprocess.run([sys.executable, "-c", "import sys; " + program], check=True)
