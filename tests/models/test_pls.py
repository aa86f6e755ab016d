"""PLS, against scikit-learn and exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

from fastcv import OLS, PLS, cross_validate, select
from tests import reference
from tests.models import exact, peers
from tests.models.hard_data import HARD, spectra, tolerance

X, y = reference.make_data(40, 6)


def converged(n_components):
    return PLSRegression(n_components, scale=False, tol=1e-26, max_iter=10_000)


@pytest.mark.parametrize("split", peers.SPLITS)
def test_each_split(split):
    result = cross_validate(X, y, PLS(2), **peers.SPLITS[split])
    assert_allclose(result.fold_scores, peers.mse(converged(2), X, y, result.folds), rtol=1e-9)
    assert_allclose(result.coef, converged(2).fit(X, y).coef_[0], rtol=1e-9)


@pytest.mark.parametrize("n_targets", [None, 3, 9])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.usefixtures("route")
def test_counts_in_the_order_given(n_targets, standardize):
    X, Y = reference.make_data(40, 6, n_targets)
    model = PLS([3, 1, 4, 3], standardize=standardize, columns=[0, 1, 3, 5])
    selection = select(X, Y, model, n_splits=3)
    for count, scores in zip(model.n_components, selection.fold_scores, strict=True):
        used = X[:, model.columns]
        expected = peers.mse(converged(count), used, Y, selection.folds, None, standardize)
        assert_allclose(scores, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("count", [2, 4, 12])
def test_hard_data(kind, count):
    X, y, weights = HARD[kind]
    result = cross_validate(X, y, PLS(count), n_splits=2, sample_weight=weights)
    expected = exact.mse(exact.pls(count), X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=tolerance(kind))


@pytest.mark.parametrize("split", peers.SPLITS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n_targets", [None, 3])
def test_each_split_of_wide_data(split, standardize, n_targets):
    X, Y = reference.make_data(40, 70, n_targets)
    options = {"stratify": np.arange(40) % 2} if "strat" in split else {}
    result = cross_validate(X, Y, PLS(3, standardize=standardize), **options, **peers.SPLITS[split])
    expected = peers.mse(converged(3), X, Y, result.folds, None, standardize)
    assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("repeats_rows", [False, True])
def test_many_components_of_wide_data_are_least_squares(fit_intercept, standardize, repeats_rows):
    X, y = reference.make_data(50, 4000)
    X[:6] = X[6:12] if repeats_rows else X[:6]
    settings, weights = (
        {"fit_intercept": fit_intercept, "standardize": standardize},
        np.arange(50) % 5,
    )
    found, expected = (
        cross_validate(X, y, model, n_splits=3, sample_weight=weights, return_predictions=True)
        for model in (PLS(10**30, **settings), OLS(**settings))
    )
    for name in ("fold_scores", "predictions", "coef", "intercept"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("count", [3, 12])
def test_hard_wide_data(kind, count):
    X, y, weights = (None if each is None else each[:14] for each in HARD[kind])
    X = np.c_[X, reference.make_data(len(X), 12, seed=1)[0]]
    result = cross_validate(X, y, PLS(count), n_splits=3, sample_weight=weights)
    expected = exact.mse(exact.pls(count), X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


def test_wide_spectra():
    X, y = spectra()
    selection = select(X, y, PLS(), n_splits=4)
    assert [model.n_components for model in selection.candidates] == list(range(40))
    for count in (3, 9, 20):
        expected = peers.mse(converged(count), X, y, selection.folds)
        assert_allclose(selection.fold_scores[count], expected, rtol=1e-8)
    assert_allclose(selection.scores[-1], cross_validate(X, y, n_splits=4).score, rtol=1e-8)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.usefixtures("route")
def test_the_ends_of_the_path_are_the_intercept_and_least_squares(fit_intercept):
    scores = select(X, y, PLS([0, 6, 10**30], fit_intercept=fit_intercept)).scores
    ends = select(X, y, OLS(columns=[[], range(6), range(6)], fit_intercept=fit_intercept)).scores
    assert_allclose(scores, ends, rtol=1e-10)


@pytest.mark.usefixtures("route")
def test_a_tie_goes_to_fewer_components():
    assert select(X, y, PLS([9, 6, 7])).model == PLS(6)
    assert select(X, np.full(40, 0.1), PLS()).model == PLS(0)
    assert select(X, y, PLS(columns=[])).model == PLS(0, columns=[])


def test_nested_equals_a_double_loop():
    result = cross_validate(X, y, PLS(), n_splits=3, inner="loo")
    for (train, test), score in zip(result.folds, result.fold_scores, strict=True):
        count = select(X[train], y[train], PLS(), method="loo").model.n_components
        assert_allclose(score, peers.mse(converged(count), X, y, [(train, test)]), rtol=1e-9)


def test_counts_are_whole():
    with pytest.raises(ValueError, match=r"n_components=1.5 must be a whole number"):
        PLS(1.5)
