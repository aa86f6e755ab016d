"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot
from sklearn.datasets import load_diabetes
from sklearn.model_selection import LeaveOneOut

import fastcv
from docs.render import PAGES, rendered
from tests import reference

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rendered(page) == page.read_text("utf-8")
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "docs" / "demo.py"))
    X, y = load_diabetes(return_X_y=True)
    expected = reference.fold_scores(X, y, LeaveOneOut().split(X)).mean()
    assert f"loo  mse {expected:.0f} ±" in capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.rst"))
    listed = re.findall(r"auto(?:class|exception|function):: (\w+)", pages)
    assert sorted(listed) == sorted(fastcv.__all__)
