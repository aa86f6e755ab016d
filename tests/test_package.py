"""The shape of the package."""

import ast
import sys
from pathlib import Path

import pytest

import fastcv
from tests import reference

PACKAGE = Path(fastcv.__file__).parent
LAYERS = [
    "errors",
    "storage",
    "runtime",
    "plots",
    "folds",
    "data",
    "design",
    "summaries",
    "models",
    "stability",
    "preprocessing",
    "scoring",
    "results",
    "engines",
    "api",
]
COVERS = ["sklearn", "cli", "__init__", "__main__"]


def test_imports_point_one_way():
    order = LAYERS + COVERS
    for path in PACKAGE.rglob("*.py"):
        own = order.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fastcv."):
                assert order.index(node.module.split(".")[1]) <= own, (path, node.module)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'needs matplotlib.*pip install "\.\[plot\]"'):
        fastcv.cross_validate(*reference.make_data()).plot()
