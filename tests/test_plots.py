import numpy as np
import pytest
from matplotlib import pyplot

from fastcv import OLS, Ridge, cross_validate, make_folds, select
from tests import reference

X, y = reference.make_data()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_fold_scores():
    result, (_, own) = cross_validate(X, y), pyplot.subplots()
    assert result.plot(own) is own
    assert np.array_equal(own.lines[0].get_ydata(), result.fold_scores)


@pytest.mark.parametrize(("least", "scale"), [(0.01, "log"), (0, "symlog")])
def test_validation_curve(least, scale):
    found = select(X, y, Ridge([100, least, 1]))
    ax = found.plot()
    assert np.array_equal(ax.lines[0].get_ydata(), found.scores[[1, 2, 0]])
    assert ax.lines[-1].get_xdata() == [found.model.alpha]
    assert (ax.get_xscale(), ax.get_xlabel(), ax.get_ylabel()) == (scale, "alpha", "mse")


def test_names_are_not_read_as_formulas():
    ax = select(X, y, {r"$\nonsense{$": OLS(), "b": Ridge(1.0)}).plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\nonsense{$", "b"]


def test_splits():
    ax = make_folds(6, "timeseries", n_splits=2, gap=1).plot()
    assert ax.images[0].get_array().tolist() == [[1, 0, 2, 2, 0, 0], [1, 1, 1, 0, 2, 2]]
