"""Results, folds and models that were pickled open whole, also those that 0.2.0 wrote."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcv
from tests.results.format_1 import write

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
X, y, FRAME = write.make_data()


@pytest.fixture(scope="module")
def stored():
    path = Path(write.__file__).with_name("stored.pickle.gz")
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.fixture(scope="module")
def fresh():
    return write.make_results()


def assert_holds(found, expected, place):
    """Every value in ``expected`` is in ``found``, which may have more."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"notes"}:
            assert_holds(found[name], expected[name], f"{place}.{name}")
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_holds(ours, theirs, place)
    else:
        close = pytest.approx(expected, rel=1e-12) if isinstance(expected, float) else expected
        assert found == close, place


@pytest.mark.parametrize("when", ["unread", "read"])
def test_results_of_format_1_keep_every_value(stored, when):
    assert len(stored[when]) == 17
    for name, data in stored[when].items():
        result = pickle.loads(data)
        assert_holds(result.to_dict(), stored["dicts"][name], name)
        assert result.metric in str(result)
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert "fastcv.OLS()" in str(pickle.loads(stored[when]["cut off"]))


def test_selections_of_format_1_compare_and_plot(stored):
    selection = pickle.loads(stored["unread"]["selection"])
    assert_holds(selection.compare("ols").to_dict(), stored["comparison"].to_dict(), "comparison")
    assert "baseline" in str(stored["comparison"])
    assert [ax.get_title() for ax in selection.plot().figure.axes] == ["ols", "net", "pls"]


@pytest.mark.parametrize("name", ["plain", "frame", "columns", "loo", "classes", "selection"])
def test_results_of_format_1_predict(stored, fresh, name):
    old, rows = pickle.loads(stored["unread"][name]), FRAME if name in ("frame", "columns") else X
    method = "predict_proba" if name == "classes" else "predict"
    assert_allclose(getattr(old, method)(rows), getattr(fresh[name], method)(rows), atol=1e-9)


def test_folds_and_models_of_format_1(stored):
    today = write.make_folds_and_models()
    assert stored["others"] == today
    assert list(map(repr, stored["others"].values())) == list(map(repr, today.values()))
    assert [model.design for model in stored["others"]["models"]] == [
        model.design for model in today["models"]
    ]


def test_pickles_name_only_public_classes(fresh):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.update([name] * module.startswith("fastcv"))
            return super().find_class(module, name)

    others = write.make_folds_and_models()
    others["intervals"] = fastcv.cross_validate(FRAME, "y", intervals=True, return_train_score=True)
    results, copies = Recorder(io.BytesIO(pickle.dumps((fresh, others)))).load()
    assert {"CVResult", "Selection", "Folds"} <= named <= set(fastcv.__all__)
    for name, result in fresh.items():
        assert (results[name].to_dict(), str(results[name])) == (result.to_dict(), str(result))
    bounds = (each.pop("intervals").predict_interval(FRAME) for each in (copies, others))
    assert np.array_equal(*bounds)
    assert copies == others


def test_a_later_format_is_refused(monkeypatch):
    monkeypatch.setattr(fastcv.models.base, "FORMAT", 99)
    with pytest.raises(ValueError, match="format 99, by a later version"):
        pickle.loads(pickle.dumps(fastcv.OLS()))
