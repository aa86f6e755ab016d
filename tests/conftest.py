import matplotlib
import pytest
from hypothesis import settings

from fastcv.engines.study import Study

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cross-products", "factors"])
def route(request, monkeypatch):
    """Run a test as it comes, and again with the stable route taken from the start."""
    start = Study.__init__

    def start_with_factors(study, *arguments, **options):
        start(study, *arguments, **options)
        study.use_factors()

    if request.param == "factors":
        monkeypatch.setattr(Study, "__init__", start_with_factors)
