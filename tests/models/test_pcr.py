"""Principal components regression, against scikit-learn and exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from fastcv import OLS, cross_validate, select
from fastcv.models.pcr import PCR
from tests import reference
from tests.models import exact, peers
from tests.models.hard_data import HARD, spectra, tolerance

X, y = reference.make_data(40, 6)


def pipeline(n_components):
    return make_pipeline(PCA(n_components, svd_solver="full"), LinearRegression())


@pytest.mark.parametrize("split", peers.SPLITS)
@pytest.mark.parametrize("n_columns", [6, 70])
def test_each_split(split, n_columns):
    X, y = reference.make_data(40, n_columns)
    result = cross_validate(X, y, PCR(3), **peers.SPLITS[split])
    assert_allclose(result.fold_scores, peers.mse(pipeline(3), X, y, result.folds), rtol=1e-9)
    assert_allclose(result.predict(X), pipeline(3).fit(X, y).predict(X), rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (40, 70), (200, 120)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.usefixtures("route")
def test_counts_in_the_order_given(shape, standardize):
    X, Y = reference.make_data(*shape, 2)
    model = PCR([3, 1, 4, 3], standardize=standardize)
    selection = select(X, Y, model, n_splits=3)
    for count, scores in zip(model.n_components, selection.fold_scores, strict=True):
        expected = peers.mse(pipeline(count), X, Y, selection.folds, None, standardize)
        assert_allclose(scores, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("count", [2, 12])
def test_hard_data(kind, count):
    X, y, weights = HARD[kind]
    result = cross_validate(X, y, PCR(count), n_splits=2, sample_weight=weights)
    expected = exact.mse(exact.pcr(count), X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=tolerance(kind))


@pytest.mark.parametrize("kind", HARD)
def test_hard_wide_data(kind):
    X, y, weights = (None if each is None else each[:10] for each in HARD[kind])
    X = np.c_[X, reference.make_data(len(X), 5, seed=1)[0]]
    result = cross_validate(X, y, PCR(3), n_splits=2, sample_weight=weights)
    expected = exact.mse(exact.pcr(3), X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


@pytest.mark.parametrize("n_columns", [6, 300])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("repeats", [False, True])
def test_the_ends_of_the_path_are_the_intercept_and_least_squares(
    n_columns, fit_intercept, repeats
):
    X, y = reference.make_data(40, n_columns)
    if repeats:
        X[:4], X[:, 0], X[:, 2] = X[4:8], X[:, 1], 0.1
    options = {"n_splits": 3, "sample_weight": np.arange(40) % 5}
    scores = select(X, y, PCR([0, 10**30], fit_intercept=fit_intercept), **options).scores
    ends = OLS(columns=[[], range(n_columns)], fit_intercept=fit_intercept)
    assert_allclose(scores, select(X, y, ends, **options).scores, rtol=1e-9)


def test_wide_spectra():
    X, y = spectra()
    selection = select(X, y, PCR(), n_splits=4)
    assert [model.n_components for model in selection.candidates] == list(range(40))
    for count in (3, 9, 20):
        expected = peers.mse(pipeline(count), X, y, selection.folds)
        assert_allclose(selection.fold_scores[count], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("shape", "method"), [((240, 70), "kfold"), ((60, 90), "kfold"), ((130, 110), "timeseries")]
)
def test_axes_far_below_the_first_need_no_whole_decomposition(shape, method, monkeypatch):
    monkeypatch.setattr(PCR, "solve", lambda *_: pytest.fail("All axes were found."))
    random = np.random.default_rng(0)
    X = random.standard_normal(shape).cumsum(axis=1)
    y = X[:, 10] - X[:, 30] + random.standard_normal(len(X))
    X[:, [0, 1]] *= [1e7, 1e4]  # First, where an SVD is accurate too.
    selection = select(X, y, PCR([1, 2, 3, 9]), method=method, n_splits=3)
    for model, scores in zip(selection.candidates, selection.fold_scores, strict=True):
        # Unless they are whitened, LinearRegression takes the small components for rounding.
        peer = pipeline(model.n_components).set_params(pca__whiten=True)
        assert_allclose(scores, peers.mse(peer, X, y, selection.folds), rtol=1e-9)


def test_a_tie_goes_to_fewer_components():
    assert select(X, y, PCR([9, 6, 7])).model == PCR(6)
    assert select(X, np.full(40, 0.1), PCR()).model == PCR(0)
    assert select(X, y, PCR(columns=[])).model == PCR(0, columns=[])
    assert select(np.ones((5, 9)), y[:5], PCR([2, 0]), n_splits=2).model == PCR(0)


def test_nested_equals_a_double_loop():
    result = cross_validate(X, y, PCR(), n_splits=3, inner="loo")
    for (train, test), score in zip(result.folds, result.fold_scores, strict=True):
        count = select(X[train], y[train], PCR(), method="loo").model.n_components
        assert_allclose(score, peers.mse(pipeline(count), X, y, [(train, test)]), rtol=1e-9)
