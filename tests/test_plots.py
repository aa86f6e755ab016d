import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

from fastcv import LDA, OLS, ElasticNet, Ridge, cross_validate, make_folds, select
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


def texts(labels):
    return [label.get_text() for label in labels]


def test_a_panel_per_family_and_a_curve_per_l1_ratio():
    found = select(X, y, {"ols": OLS(columns=[0]), "net": ElasticNet(l1_ratio=[0.2, 1])})
    ax = found.plot()
    assert [each.get_title() for each in ax.figure.axes] == ["ols", "net"]
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert np.array_equal(curves["l1_ratio=1"], found.scores[101:][::-1])
    assert np.array_equal(curves["l1_ratio=0.2"], found.scores[1:101][::-1])
    own = found.plot(pyplot.subplots()[1])
    assert [text.partition(",")[0] for text in texts(own.get_yticklabels())] == ["ols", "net"]


def test_the_coefficient_path():
    frame = pd.DataFrame(X[:, :2], columns=["_a", r"$\nonsense{$"])
    ax = select(frame, y, Ridge([1, 100])).plot_path()
    ax.figure.canvas.draw()
    paths = {line.get_label().strip(): line.get_ydata() for line in ax.lines}
    expected = [reference.fit_ridge(X[:, :2], y, alpha=alpha)[0] for alpha in (1, 100)]
    assert_allclose([paths[name] for name in frame], np.transpose(expected))
    assert len(ax.get_legend().get_texts()) == 3
    with pytest.raises(ValueError, match="several values"):
        select(X, y, [OLS()]).plot_path()


def test_predictions_against_the_truth():
    result = cross_validate(X, y, method="holdout", return_predictions=True)
    tested = ~np.isnan(result.predictions)
    points = result.plot_predictions().lines[0].get_xydata()
    assert np.array_equal(points, np.c_[y, result.predictions][tested])
    labels = np.where(y > 2, "high", "low")
    result = cross_validate(X, labels, LDA(), return_predictions=True)
    expected = confusion_matrix(labels, result.predictions).ravel()
    assert texts(result.plot_predictions().texts) == list(map(str, expected))


def test_groups_and_dates_are_named():
    days = np.datetime64("2024-03-01") + np.arange(60)[::-1] % 6
    result = cross_validate(X, y, method="timeseries", n_splits=2, times=days)
    assert texts(result.plot().get_xticklabels()) == ["2024-03-03", "2024-03-05"]
    ax = result.folds.plot()
    assert texts(ax.get_xticklabels()) == [f"2024-03-0{day}" for day in range(1, 7)]
    assert ax.images[0].get_array()[0].tolist() == [1] * 20 + [2] * 20 + [0] * 20
    result = cross_validate(X, y, method="loo", groups=["b", r"$\nonsense{$", "a"] * 20)
    for ax in (result.plot(), result.folds.plot()):
        ax.figure.canvas.draw()
        assert texts(ax.get_xticklabels()) == [r"$\nonsense{$", "a", "b"]
