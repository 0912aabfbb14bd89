"""Each layer imports only lower layers."""

import ast
import sys
from pathlib import Path

import pytest

import crossblock

ROOT = Path(crossblock.__file__).parent
LAYERS = ["errors", "core", "parallel", "data", "models", "validation", "io", "datasets"]
LAYERS += ["plot", "reporting", "analysis", "cli"]


def list_imports(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_layer_imports_only_lower_layers(layer):
    names = set(list_imports(layer))
    used = {name.split(".")[1] for name in names if name.startswith("crossblock.")}
    assert used - {"__version__"} <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_core_imports_only_array_libraries():
    used = {name.split(".")[0] for name in list_imports("core")}
    assert used - sys.stdlib_module_names == {
        "array_api_compat",
        "array_api_extra",
        "crossblock",
        "numpy",
        "pybaselines",
        "scipy",
    }
