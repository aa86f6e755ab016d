import matplotlib
import pytest
from hypothesis import settings

from fastcv.summaries.store import SummaryStore

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cross-products", "factors"])
def route(request, monkeypatch):
    """Run a test as it comes, and again with the stable route taken from the start."""
    start = SummaryStore.__init__

    def start_with_factors(store, *arguments, **options):
        start(store, *arguments, **options)
        store.use_factors()

    if request.param == "factors":
        monkeypatch.setattr(SummaryStore, "__init__", start_with_factors)
