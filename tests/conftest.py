import matplotlib
import pytest
from hypothesis import settings

import fastcv
from fastcv.engines.study import Study

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def no_short_cut(monkeypatch):
    """Send small jobs through the engines that large ones take."""
    monkeypatch.setattr(fastcv.api, "score_short", lambda *_: None)


@pytest.fixture(params=["short", "general"])
def either_engine(request):
    if request.param == "general":
        request.getfixturevalue("no_short_cut")


@pytest.fixture(params=["cross-products", "factors"])
def route(request, monkeypatch, no_short_cut):
    """Run a test as it comes, and again with the stable route taken from the start."""
    start = Study.__init__

    def start_with_factors(study, *arguments, **options):
        start(study, *arguments, **options)
        study.use_factors()

    if request.param == "factors":
        monkeypatch.setattr(Study, "__init__", start_with_factors)
