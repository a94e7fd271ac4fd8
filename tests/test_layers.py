"""Imports point only down this list."""

import ast
from pathlib import Path

import pytest

import autodo

LAYERS = [
    *("__main__", "cli", "serve", "__init__", "api", "tournament", "collecting"),
    *("report", "export", "search", "training", "agents"),
    *("evaluation", "dynamics", "learning", "problems", "policy", "tabular", "envs"),
    *("storage", "clock", "lazy", "errors"),
]
PACKAGE = Path(autodo.__file__).parent


def _layer(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def _imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", sorted({_layer(file) for file in PACKAGE.rglob("*.py")}))
def test_imports_point_down(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"}
    upward = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in PACKAGE.rglob("*.py")
        if _layer(file) == layer
        for name in _imported(file)
        if name.startswith("autodo.") and name.split(".")[1] not in allowed
    ]
    assert not upward
