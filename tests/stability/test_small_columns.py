"""Columns that vary by no more than their rounding, or by too little to square."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastcv import LDA, OLS, PLS, KFold, Lasso, Ridge, Stream, cross_validate
from tests import reference

SPLITS = [{"cv": KFold(4)}, {"method": "loo"}, {"method": "timeseries"}]


def with_total(X, odd_row, size=1.0):
    """X with a column of shares that sum to 1 but in one row: as rounded, and as meant."""
    shares = np.random.default_rng(0).random((len(X), 7))
    rounded = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(np.unique(rounded)) > 1
    is_odd = np.arange(len(X)) == odd_row
    return (np.c_[X, size * np.where(is_odd, 0.9, total)] for total in (rounded, 1.0))


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("options", SPLITS, ids=["k-fold", "loo", "time series"])
@pytest.mark.parametrize("shape", [(60, 3), (24, 40)], ids=["tall", "wide"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("kind", "setting"), [(Ridge, 0.0), (Ridge, 1.0), (Lasso, 0.1), (PLS, 2)])
def test_rounding_in_a_constant_column_changes_no_score(kind, setting, standardize, shape, options):
    (X, y), model = reference.make_data(*shape), kind(setting, standardize=standardize)
    scores = [cross_validate(each, y, model, **options).fold_scores for each in with_total(X, 20)]
    assert_allclose(*scores, rtol=1e-7)


@pytest.mark.usefixtures("route")
def test_nor_does_it_change_a_probability():
    X, y = reference.make_data(60, 3)
    model, options = LDA(standardize=True), {"metric": "log_loss", "cv": KFold(4)}
    scores = [
        cross_validate(each, y > np.median(y), model, **options).fold_scores
        for each in with_total(X, 20)
    ]
    assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("options", SPLITS, ids=["k-fold", "loo", "time series"])
@pytest.mark.parametrize("size", [1.0, 1e18])
def test_least_squares_counts_such_a_column_as_the_intercept(size, options):
    X, y = reference.make_data(60, 3)
    result = cross_validate(next(with_total(X, None, size)), y, OLS(), **options)
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds), rtol=1e-9)
    assert (result.rank, result.coef[-1]) == (3, 0)


@pytest.mark.parametrize("jitter", [0, 2e-15])
@pytest.mark.parametrize("last", [linear_model.Ridge(), linear_model.Lasso(0.01, tol=1e-12)])
def test_a_scaler_leaves_such_a_column_alone(last, jitter):
    X, y = reference.make_data(60, 3)
    X, pipeline = next(with_total(X, 20)), make_pipeline(StandardScaler(), last)
    X[::2, -1] += jitter
    result = cross_validate(X, y, pipeline, cv=KFold(5), metric="r2")
    assert result.engine == "summaries"
    assert_allclose(result.fold_scores, cross_val_score(pipeline, X, y, cv=5), rtol=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_gaussian_bumps_that_are_tiny_in_most_rows(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(size=2000)
    X = np.exp(-(((x[:, None] - np.linspace(0, 1, 100)) / 0.01) ** 2) / 2)
    y = np.sin(9 * x) + random.normal(size=2000)
    result = cross_validate(X, y, Ridge(1.0), n_splits=2)
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds, alpha=1.0), 1e-9)


@pytest.mark.parametrize("size", [1e-125, 1e-155, 1e-200])
@pytest.mark.parametrize("shape", [(60, 3), (24, 40)], ids=["tall", "wide"])
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_column_that_is_tiny_in_every_row_is_named(is_stream, shape, size):
    X, y = reference.make_data(*shape)
    X[:, 1] *= size
    given = (Stream(lambda: [(X[:9], y[:9]), (X[9:], y[9:])]), None) if is_stream else (X, y)
    with pytest.raises(ValueError, match="Column 1 of X varies by less than 1e-120"):
        cross_validate(*given, Ridge(1.0, standardize=True))
