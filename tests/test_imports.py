"""Imports between packages run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import hf_seqctl

PACKAGE = Path(hf_seqctl.__file__).parent
#: Each may import only from earlier layers.
LAYERS = [
    {"length", "data"},
    {"runtime", "metrics"},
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
ON_TOP = {"__init__", "headline_model"}


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def parts_imported_by(path):
    """Also inside functions. A name taken from the top of the package counts as a part above all others."""
    package, names = ".".join(path.relative_to(PACKAGE.parent).parent.parts), []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [f"{alias.name}.*" for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("hf_seqctl.")}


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
