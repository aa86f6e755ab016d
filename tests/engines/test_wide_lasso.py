"""The lasso by working sets, against converged scikit-learn fits and exact arithmetic."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from fastcv import OLS, ElasticNet, Lasso, Ridge, Stream, cross_validate, select
from fastcv.engines.wide import lasso as wide_lasso
from fastcv.models.solvers import iterative_descent, working_sets
from tests import reference
from tests.models import exact, peers
from tests.models.hard_data import HARD, spectra, tolerance


def converged(alpha, l1_ratio, fit_intercept=True):
    settings = {"fit_intercept": fit_intercept, "tol": 1e-13, "max_iter": 100_000}
    return linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, **settings)


def wide(n_rows=40, n_columns=520):
    random = np.random.default_rng(0)
    X = random.normal(3, 1, (n_rows, n_columns))
    return X, X[:, -4:] @ [1, -2, 3, 1] + random.normal(size=n_rows)


def mostly_empty(n_rows=200, n_columns=60):
    """With a full column far from zero, a constant one, and an empty one."""
    random = np.random.default_rng(0)
    X = random.uniform(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.06)
    X[:, 0], X[:, 1], X[:, 2] = random.normal(3, 1, n_rows), 0.1, 0
    return X, X @ random.normal(size=n_columns) + random.normal(0, 0.1, n_rows)


@pytest.fixture
def small_sets(monkeypatch):
    """Small problems take the engine, and need many working sets."""
    monkeypatch.setattr(wide_lasso, "_FEW_COLUMNS", 0)
    monkeypatch.setattr(wide_lasso, "MAX_COLUMNS", 0)
    monkeypatch.setattr(working_sets, "_NEWCOMERS", 2)


@pytest.fixture(params=["direct", "iterative"])
def solver(request, monkeypatch, small_sets):
    if request.param == "iterative":
        monkeypatch.setattr(iterative_descent, "_FEW_COLUMNS", 0)
        monkeypatch.setattr(iterative_descent, "_SQUARE_PER_ENTRY", 0)


@pytest.mark.parametrize("split", peers.SPLITS)
def test_each_split(split):
    X, y = wide()
    result = cross_validate(X, y, Lasso(0.4), **peers.SPLITS[split])
    assert result.engine == "working sets"
    assert_allclose(result.fold_scores, peers.mse(converged(0.4, 1), X, y, result.folds), rtol=1e-8)
    assert_allclose(result.coef, converged(0.4, 1).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("solver")
def test_settings_with_weights_and_targets(standardize, fit_intercept, form):
    X, y = mostly_empty()
    Y, weights = np.c_[y, y[::-1] + 5], np.arange(200) % 7 * 1.5
    X[:, 1] *= fit_intercept
    model = ElasticNet(
        [0.01, 0.5, 0.003], 0.8, fit_intercept=fit_intercept, standardize=standardize
    )
    selection = select(form(X), Y, model, n_splits=2, sample_weight=weights)
    for alpha, scores in zip(model.alpha, selection.fold_scores, strict=True):
        peer = converged(alpha, 0.8, fit_intercept)
        expected = peers.mse(peer, X, Y, selection.folds, weights, standardize)
        assert_allclose(scores, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.usefixtures("small_sets")
def test_hard_data(kind):
    X, y, weights = HARD[kind]
    selection = select(X, y, Lasso([0.1, 1e-12]), n_splits=2, sample_weight=weights)
    for alpha, scores in zip([0.1, 1e-12], selection.fold_scores, strict=True):
        expected = exact.mse(exact.elastic_net(alpha, 1), X, y, selection.folds, weights)
        assert_allclose(scores, expected, rtol=tolerance(kind))


@pytest.mark.parametrize("data", [spectra, mostly_empty])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_grid_and_all_results_equal_those_from_summaries(data, l1_ratio, request):
    X, y = data()
    model, options = ElasticNet(l1_ratio=l1_ratio), {"n_splits": 2, "sample_weight": 9 + y**2}
    expected = select(X, y, model, **options)
    request.getfixturevalue("small_sets")
    found = select(sparse.csr_array(X) if data is mostly_empty else X, y, model, **options)
    assert (found.engine, expected.engine) == ("working sets", "summaries")
    assert_allclose(*([each.alpha for each in own.candidates] for own in (found, expected)))
    for name in ("fold_scores", "coef", "intercept", "fold_coefs"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-9)


def test_past_the_width_of_summaries():
    X, y = wide(20, 3100)
    selection = select(X, y, Lasso([0, 1e300, 0.5]), n_splits=2)
    ends = select(X, y, OLS(columns=[range(3100), []]), n_splits=2)
    assert_allclose(selection.scores[:2], ends.scores, rtol=1e-9)
    chunks = Stream(lambda: [(X[:9], y[:9]), (X[9:], y[9:])], n_rows=20)
    streamed = cross_validate(chunks, model=Lasso(0.5), n_splits=2)
    assert_allclose(streamed.fold_scores, peers.mse(converged(0.5, 1), X, y, streamed.folds))
    ridge = cross_validate(X, y, Ridge(10 * 0.5), n_splits=2)
    assert_allclose(cross_validate(X, y, ElasticNet(0.5, 0), n_splits=2).score, ridge.score)
    assert_allclose(select(np.ones((20, 3100)), y, Lasso(), n_splits=2).scores, ends.scores[1])


def test_many_levels_are_neither_dense_nor_squared():
    random = np.random.default_rng(0)
    codes, x = random.permutation(20_000) % 4000, random.normal(size=20_000)
    y = x + random.normal(size=4000)[codes] + random.normal(size=20_000)
    frame = pd.DataFrame({"x": x, "shop": pd.Categorical(codes)})
    model, options = ElasticNet(2e-5, 0.9), {"method": "holdout", "n_jobs": 1}
    result = cross_validate(frame, y, model, **options)
    tracemalloc.start()
    cross_validate(frame, y, model, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 4
    residuals = y - result.predict(frame)
    gradient = np.append(x @ residuals, np.bincount(codes, residuals)) / 20_000 - 2e-6 * result.coef
    is_in = result.coef != 0
    assert is_in.sum() > 3000
    assert np.abs(gradient[~is_in]).max() <= 1.8e-5
    assert_allclose(gradient[is_in], 1.8e-5 * np.sign(result.coef[is_in]), rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bad_rows_are_named(form):
    X, y = mostly_empty(60, 600)
    X[:, 3:5] = reference.make_data(60, 2)[0]
    X[7, 9] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7, column 9"):
        cross_validate(form(X), y, Lasso(0.01))
    X[7, 9], X[[7, 20, 33], 3:5] = 0, 1e30
    with pytest.raises(ValueError, match="Row 7 is so large"):
        cross_validate(form(X), y, Lasso(0.01))


@pytest.mark.usefixtures("small_sets")
def test_an_iteration_that_stops_short_raises(monkeypatch):
    for name, value in [("_FEW_COLUMNS", 0), ("_SQUARE_PER_ENTRY", 0), ("_MAX_ROUNDS", 1)]:
        monkeypatch.setattr(iterative_descent, name, value)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        cross_validate(*mostly_empty(), Lasso(1e-3))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("solver")
def test_training_rows_that_repeat_and_columns_that_only_they_fill(form):
    X, y = mostly_empty()
    X[:40, 3] = 1e6 + np.arange(40) % 7
    X[5, 3] = 0
    pairs = [(np.r_[39:5:-1, 10:20, 10:15], np.r_[0:5]), (np.r_[0:60, 0:30], np.r_[100:200])]
    result = cross_validate(form(X), y, ElasticNet(0.01, 0.8), cv=pairs)
    assert result.engine == "working sets"
    assert_allclose(result.fold_scores, peers.mse(converged(0.01, 0.8), X, y, pairs), rtol=1e-7)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_one_penalty_on_a_few_hundred_columns_needs_no_summaries(fit_intercept):
    X, y = wide(40, 300)
    result = cross_validate(X, y, Lasso(0.4, fit_intercept=fit_intercept), n_splits=3)
    assert result.engine == "working sets"
    expected = peers.mse(converged(0.4, 1, fit_intercept), X, y, result.folds)
    assert_allclose(result.fold_scores, expected, rtol=1e-8)
    assert select(X, y, Lasso(), n_splits=3).engine == "summaries"


@pytest.mark.usefixtures("small_sets")
@pytest.mark.parametrize("seed", range(3))
def test_direct_solves_can_follow_an_iteration_on_dependent_columns(seed, monkeypatch):
    turns = itertools.cycle([True, False])
    monkeypatch.setattr(working_sets, "suits_iteration", lambda *_: next(turns))
    monkeypatch.setattr(working_sets, "_NEWCOMERS", 150)
    monkeypatch.setattr(working_sets, "_BATCH", 1)
    random = np.random.default_rng(seed)
    codes = [(n_levels * random.random(200) ** 2).astype(int) for n_levels in (1200, 120)]
    X = np.hstack([each[:, None] == np.unique(each) for each in codes]) * 1.0
    y = random.normal(size=200)
    alphas, rows = np.geomspace(1e-2, 1e-3, 12), np.arange(200)
    found = select(sparse.csr_array(X), y, Lasso(alphas), cv=[(rows, rows)])
    # The slopes are not unique, but the outputs on the training rows are.
    expected = [np.mean((y - converged(a, 1).fit(X, y).predict(X)) ** 2) for a in alphas]
    assert_allclose(found.scores, expected, rtol=1e-8)
