"""The lasso and the elastic net, against converged scikit-learn fits and exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

from fastcv import OLS, ElasticNet, Lasso, Ridge, cross_validate, select
from fastcv.models.solvers import descent
from tests import reference
from tests.models import exact, peers
from tests.models.hard_data import HARD, spectra, tolerance

X, y = reference.make_data(40, 6)


def converged(alpha, l1_ratio, fit_intercept=True):
    settings = {"fit_intercept": fit_intercept, "tol": 1e-13, "max_iter": 100_000}
    return linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **settings)


@pytest.mark.parametrize("split", peers.SPLITS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_each_split(split, l1_ratio):
    result = cross_validate(X, y, ElasticNet(0.2, l1_ratio), **peers.SPLITS[split])
    expected = peers.mse(converged(0.2, l1_ratio), X, y, result.folds)
    assert_allclose(result.fold_scores, expected, rtol=1e-8)
    assert result.engine == "summaries"


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.usefixtures("route")
def test_settings_with_weights_and_targets(standardize, fit_intercept):
    X, Y = reference.make_data(40, 6, n_targets=3)
    weights, columns = np.random.default_rng(0).uniform(0.1, 9, 40), [0, 2, 3]
    settings = {"fit_intercept": fit_intercept, "standardize": standardize, "columns": columns}
    selection = select(X, Y, ElasticNet([0.1, 0.5, 0.1], **settings), sample_weight=weights)
    for alpha, scores in zip([0.1, 0.5, 0.1], selection.fold_scores, strict=True):
        peer = converged(alpha, 0.5, fit_intercept)
        expected = peers.mse(peer, X[:, columns], Y, selection.folds, weights, standardize)
        assert_allclose(scores, expected, rtol=1e-7)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_hard_data(kind, l1_ratio):
    X, y, weights = HARD[kind]
    for alphas in ([0.1], [1e-3, 1e-12]):
        selection = select(X, y, ElasticNet(alphas, l1_ratio), n_splits=2, sample_weight=weights)
        expected = exact.mse(
            exact.elastic_net(alphas[-1], l1_ratio), X, y, selection.folds, weights
        )
        assert_allclose(selection.fold_scores[-1], expected, rtol=tolerance(kind))


@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
def test_the_duality_gap_closes_on_wide_spectra(alpha, l1_ratio):
    X, y = spectra()
    coef = cross_validate(X, y, ElasticNet(alpha, l1_ratio), n_splits=2).coef
    l1, l2 = len(y) * alpha * l1_ratio, len(y) * alpha * (1 - l1_ratio)
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(l2) * np.eye(len(coef))])
    targets = np.append(y - y.mean(), np.zeros(len(coef)))
    residuals = targets - rows @ coef
    dual = residuals * min(1, l1 / np.abs(rows.T @ residuals).max())
    objective = residuals @ residuals / 2 + l1 * np.abs(coef).sum()
    assert objective - (targets @ dual - dual @ dual / 2) < 1e-7 * objective


def test_no_penalty_is_least_squares_with_minimum_norm():
    doubled = np.column_stack([X, X[:, 0]])
    selection, plain = select(doubled, y, Lasso([0, 9, 0.1])), cross_validate(doubled, y, OLS())
    assert_allclose(selection.fold_scores[0], plain.fold_scores, rtol=1e-10)
    assert_allclose(cross_validate(doubled, y, Lasso(0)).coef, plain.coef, rtol=1e-10)


def test_no_l1_share_is_ridge():
    weights = np.full(40, 50.0)
    ours = cross_validate(X, y, ElasticNet(0.5, 0), sample_weight=weights)
    assert_allclose(ours.fold_scores, cross_validate(X, y, Ridge(0.5 * 36)).fold_scores)
    selection = select(X, y, ElasticNet(l1_ratio=0), sample_weight=weights)
    assert 0 < selection.best_index < len(selection.scores) - 1


def test_the_grid_starts_where_the_first_column_joins():
    first, second = select(X, y, Lasso()).candidates[:2]
    assert not cross_validate(X, y, first).coef.any()
    assert np.count_nonzero(cross_validate(X, y, second).coef) == 1


def test_the_grid_reaches_columns_in_small_units():
    X, y, _ = HARD["units from 1e-8 to 1e8"]
    assert select(X, y, Lasso()).scores.min() < 1.01 * cross_validate(X, y).score


def test_with_nothing_to_fit_the_intercept_remains():
    mean = cross_validate(X, y, OLS(columns=[])).score
    assert_allclose(select(X, y, Lasso(columns=[])).scores, mean)
    assert select(X, np.full(40, 0.1), Lasso()).scores.max() == 0
    assert select(X, y, Lasso([1e3, 1e300, 1e4])).model == Lasso(1e300)


def test_nested_equals_a_double_loop():
    result = cross_validate(X, y, Lasso(), n_splits=3, inner="loo")
    for (train, test), score in zip(result.folds, result.fold_scores, strict=True):
        alpha = select(X[train], y[train], Lasso(), method="loo").model.alpha
        assert_allclose(score, peers.mse(converged(alpha, 1.0), X, y, [(train, test)]), rtol=1e-8)


def test_work_that_spans_many_kernel_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(descent, "checkpoint", lambda: calls.append(1))
    X, y = reference.make_data(1500, 600)
    result = cross_validate(X, y, Lasso(1e-3), method="holdout", n_jobs=1)
    assert_allclose(result.coef, converged(1e-3, 1.0).fit(X, y).coef_, atol=1e-9)
    assert calls


def test_a_search_that_fails_by_both_routes_raises(monkeypatch):
    monkeypatch.setattr(descent, "_descend", lambda *arguments: descent._FAILED)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        cross_validate(X, y, Lasso(0.1))


def test_refusals():
    with pytest.raises(ValueError, match=r"l1_ratio=1.5 must be a finite number from 0 to 1"):
        ElasticNet(1, 1.5)
    with pytest.raises(ValueError, match="alpha=-1"):
        Lasso(-1)
