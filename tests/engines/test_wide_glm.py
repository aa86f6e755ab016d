"""Logistic and Poisson regression on many dense columns, against converged refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastcv
from fastcv import Logistic, Poisson, cross_validate, select
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.engines import candidates, table
from fastcv.engines.newton import rotated, without_hessians
from fastcv.engines.newton.rotated import RotatedEngine
from fastcv.engines.newton.without_hessians import DenseNewtonEngine
from fastcv.engines.sparse import factors, paths
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.summaries.store import SummaryStore
from tests.models import glm_reference as reference

KINDS = ["binary", "softmax", "poisson"]


def problem(kind, n_rows=45, n_columns=70):
    X, y = reference.make_data(kind, n_rows)
    others = np.random.default_rng(3).normal(2, 1, (n_rows, n_columns - X.shape[1]))
    return np.c_[X, others], y, Poisson if kind == "poisson" else Logistic


@pytest.fixture(params=[RotatedEngine, DenseNewtonEngine], ids=["rotated", "iterative"])
def forced(request, monkeypatch):
    """These sizes keep the references quick, and would otherwise get plain Newton steps."""
    costs = without_hessians.dense_costs
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: request.param)
    monkeypatch.setattr(without_hessians, "dense_costs", lambda *a: costs(*a)._replace(direct=1e12))


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"columns": range(2, 66)}])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_and_fits_match_refits(kind, settings, forced):
    X, y, family = problem(kind)
    X[:, 5], X[:, 6], X[:, 7] = 1e6 * X[:, 5], 1e-6 * X[:, 6], 3.0
    weights, model = np.arange(len(y)) % 5 * 1.5, family(4.0, **settings)
    result = cross_validate(X, y, model, sample_weight=weights, n_splits=3)
    expected = reference.fold_scores(model, X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)
    outputs = X @ np.atleast_2d(result.coef).T + result.intercept
    expected = reference.refit(model, X, y, weights)(X)
    assert_allclose(outputs.reshape(expected.shape), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "poisson"])
@pytest.mark.parametrize(
    "options",
    [{"method": "loo"}, {"method": "timeseries", "n_splits": 2}, {"return_train_score": True}],
    ids=str,
)
def test_other_requests_match_plain_newton_steps(kind, options, forced, monkeypatch):
    X, y, family = problem(kind, 30, 52)
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=list("abc") * 10)
    found = select(frame, y, family([0.5, 20]), **options)
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: table.NewtonEngine)
    expected = select(frame, y, family([0.5, 20]), **options)
    assert_allclose(found.scores, expected.scores, rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(found)).coef, expected.coef, atol=1e-6)
    assert found.intercept == pytest.approx(expected.intercept, abs=1e-5)
    if expected.fold_coefs is not None:
        assert_allclose(found.fold_coefs, expected.fold_coefs, atol=1e-6)
    if expected.train_scores is not None:
        assert_allclose(found.train_scores, expected.train_scores, rtol=1e-6)


def test_a_nested_choice_from_the_default_grid(monkeypatch):
    X, y, _ = problem("binary", 30, 120)
    found = cross_validate(X, y, Logistic(None), n_splits=2, inner=2)
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: table.NewtonEngine)
    expected = cross_validate(X, y, Logistic(None), n_splits=2, inner=2)
    assert found.selection.names == expected.selection.names
    assert_allclose(found.fold_scores, expected.fold_scores, rtol=1e-7)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_columns_past_any_hessian(kind, standardize):
    """With each column in 64 copies, the penalty on their sum is a 64th."""
    (X, y, family), folds = problem(kind, 37, 50), fastcv.make_folds(37, n_splits=3)
    found = cross_validate(np.tile(X, 64), y, family(64.0, standardize=standardize), cv=folds)
    expected = reference.fold_scores(family(1.0, standardize=standardize), X, y, folds)
    assert_allclose(found.fold_scores, expected, rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_columns_in_each_of_several_units_are_rotated_apart(kind, monkeypatch):
    X, y, family = problem(kind, 30, 150)
    X[:, 10:50], X[:, 50:85], X[:, 85:88] = (
        1e3 * X[:, 10:50],
        1e-3 * X[:, 50:85],
        1e-8 * X[:, 85:88],
    )
    shapes, rotation = [], rotated.Rotation
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: RotatedEngine)
    monkeypatch.setattr(rotated, "Rotation", lambda M: shapes.append(M.shape) or rotation(M))
    model = family(1e4)
    result = cross_validate(X, y, model, n_splits=3)
    assert sorted(shapes) == [(30, 35), (30, 40), (30, 72)]
    assert_allclose(result.fold_scores, reference.fold_scores(model, X, y, result.folds), rtol=1e-7)
    outputs = X @ np.atleast_2d(result.coef).T + result.intercept
    expected = reference.refit(model, X, y, np.ones(30))(X)
    assert_allclose(outputs.reshape(expected.shape), expected, atol=1e-6)


@pytest.mark.usefixtures("forced")
def test_wide_columns_that_are_all_constant():
    _, y, _ = problem("poisson", 30)
    result = cross_validate(np.ones((30, 90)), y, Poisson(1.0), n_splits=3)
    assert not result.coef.any()
    assert result.intercept == pytest.approx(np.log(y.mean()))


def test_bad_values_are_located(forced):
    X, y, _ = problem("poisson")
    with pytest.raises(ValueError, match="y has -1 in row 4"):
        cross_validate(X, np.where(np.arange(len(y)) == 4, -1, y), Poisson())
    X[7, 60] = np.inf
    with pytest.raises(ValueError, match="X has inf in row 7, column 60"):
        cross_validate(X, y, Poisson())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [1e-3, 3.0])
def test_costly_hessians_are_kept_without_losing_digits(kind, alpha, monkeypatch):
    X, y, family = problem(kind, 90, 70)
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: table.NewtonEngine)
    result = cross_validate(X, y, family(alpha), n_splits=3)
    expected = reference.fold_scores(family(alpha), X, y, result.folds)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


def test_rotated_rows_in_order_or_repeated_need_no_stable_route(monkeypatch):
    X, y, _ = problem("binary", 40, 300)
    X[[7, 20]] = X[[6, 3]]
    monkeypatch.setattr(SummaryStore, "use_factors", lambda _: pytest.fail("It took that route."))
    result = cross_validate(X, y, Logistic(1.0), method="timeseries", n_splits=3)
    expected = reference.fold_scores(Logistic(1.0), X, y, result.folds)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


@pytest.fixture
def few_steps(monkeypatch):
    """Conjugate gradients must finish within 400 steps, with no other engine to fall back on."""
    costs = without_hessians.dense_costs
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: DenseNewtonEngine)
    monkeypatch.setattr(without_hessians, "dense_costs", lambda *a: costs(*a)._replace(direct=1e30))
    monkeypatch.setattr(paths, "MOST_STEPS", 400)
    monkeypatch.setattr(paths, "_MOST_EXTENSION", 1)


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_correlated_columns_take_few_steps(kind, settings):
    X, y, family = problem(kind, 400, 60)
    X = (X - X.mean(axis=0)).cumsum(axis=1).cumsum(axis=1) / 10
    X[:, 9] = 0
    model, weights = family(0.1, **settings), np.arange(400) % 5 * 0.5
    result = cross_validate(X, y, model, sample_weight=weights, n_splits=3)
    expected = reference.fold_scores(model, X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


@pytest.mark.usefixtures("few_steps")
def test_correlated_columns_and_a_class_that_one_training_set_lacks():
    X, y, _ = problem("softmax", 400, 60)
    X = (X - X.mean(axis=0)).cumsum(axis=1).cumsum(axis=1) / 10
    folds = fastcv.make_folds(400, n_splits=3)
    ((train, test), *_), y = folds, y.copy()
    y[test[:9]] = y.max() + 1
    result = cross_validate(X, y, Logistic(0.1), cv=folds, metric="accuracy")
    alone = cross_validate(X[train], y[train], Logistic(0.1), n_splits=3)
    assert_allclose(result.fold_coefs[0, :-1], alone.coef, atol=1e-6)


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_wide_correlated_columns_in_two_units_take_few_steps(kind, settings):
    X, y, family = problem(kind, 60, 90)
    X = (X - X.mean(axis=0)).cumsum(axis=1)
    X[:, 10:18] *= 3e3
    model, weights = family(0.05, **settings), np.arange(60) % 5 * 0.5
    result = cross_validate(X, y, model, sample_weight=weights, n_splits=2)
    expected = reference.fold_scores(model, X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("kind", KINDS)
def test_factors_serve_a_whole_path(kind):
    X, y, family = problem(kind, 60, 90)
    X, alphas = (X - X.mean(axis=0)).cumsum(axis=1), [0.02, 0.3, 5, 80]
    result = select(X, y, family(alphas), n_splits=7)
    expected = reference.fold_scores(family(alphas[0]), X, y, result.folds)
    assert_allclose(result.fold_scores[0], expected, rtol=1e-7)


@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize("n_columns", [5, 30])
def test_factors_invert_each_lanes_hessian(n_columns, n_classes):
    random, n_lanes, n_terms = np.random.default_rng(0), factors.LANES, 1 + n_columns
    source = Table([X := random.normal(size=(12, n_columns))], np.zeros((12, 1)))
    rows = without_hessians.DenseRows(source, origin := Origin(source, 12))
    gains, centres = random.uniform(1, 2, (2, n_terms, n_lanes))
    centres[0] = 0
    curvatures = random.integers(3, size=(12, n_lanes)) * 20.0
    curvatures[:, 1] = 0  # As where a training set has one class.
    shares, ridge = random.dirichlet([9] * n_classes, (n_lanes, 12)).T, np.arange(1.0, 1 + n_lanes)
    given = rows, ColumnMaps(gains, centres), curvatures, np.full(gains.shape, 1e4), ridge
    own = factors.SoftmaxFactors(shares, *given) if n_classes > 1 else factors.Factors(*given)
    sides = random.normal(size=(n_classes, n_terms, n_lanes))
    for lane, solved in enumerate(own.solve(sides).T):
        terms = (np.c_[np.ones(12), X - origin.feature_shift] - centres[:, lane]) * gains[:, lane]
        penalties = 1e-4 + ridge[lane] * (np.arange(n_terms) > 0)
        hessian = np.diag(np.tile(penalties, n_classes))
        for row, weight, p in zip(terms, curvatures[:, lane], shares[..., lane].T, strict=True):
            by_output = np.diag(p) - np.outer(p, p) * (n_classes > 1)
            hessian += weight * np.kron(by_output, np.outer(row, row))
        assert_allclose(hessian @ solved.T.ravel(), sides[..., lane].ravel(), atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_each_standardized_set_takes_its_own_rotation(kind, fit_intercept, monkeypatch):
    X, y, family = problem(kind, 24, 130)
    X[:, 5], X[:, 7], X[3], X[:, 9] = 1e6 * X[:, 5], 3.0, X[2], np.arange(24) == 4
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: DenseNewtonEngine)
    monkeypatch.setattr(without_hessians, "SparseFits", None)
    model = family(0.5, standardize=True, fit_intercept=fit_intercept)
    weights, options = 1.0 + np.arange(24) % 3, {"n_splits": 2, "n_repeats": 2, "stratify": False}
    result = cross_validate(X, y, model, sample_weight=weights, **options)
    expected = reference.fold_scores(model, X, y, result.folds, weights)
    assert_allclose(result.fold_scores, expected, rtol=1e-7)
    outputs = X @ np.atleast_2d(result.coef).T + result.intercept
    expected = reference.refit(model, X, y, weights)(X)
    assert_allclose(outputs.reshape(expected.shape), expected, atol=1e-6)


@pytest.mark.usefixtures("few_steps")
def test_a_softmax_that_next_to_no_penalty_holds():
    """Its true classes' shares are within 1e-9 of 1, and their gradients must not cancel."""
    X, y, _ = problem("softmax", 24, 130)
    train, test = np.arange(18), np.arange(18, 24)
    result = cross_validate(X, y, Logistic(1e-9, standardize=True), cv=[(train, test)])
    odds = np.exp(X[train] @ result.fold_coefs[0].T + result.fold_intercepts[0])
    is_true = y[train, None] == np.unique(y)
    wrong = odds * ~is_true / odds.sum(axis=1, keepdims=True)
    residuals = is_true * wrong.sum(axis=1, keepdims=True) - wrong
    slopes = residuals.T @ (X[train] - X[train].mean(axis=0)) / X[train].var(axis=0) / 1e-9
    assert_allclose(result.fold_coefs[0], slopes, atol=1e-6)


@pytest.mark.usefixtures("few_steps")
def test_a_penalty_holds_classes_in_large_units_once_they_separate():
    X = 1e3 * np.random.default_rng(0).standard_normal((40, 90)).cumsum(axis=1)
    y = np.arange(40) % 4
    result = cross_validate(X, y, Logistic(0.1), n_splits=3)
    outputs = X @ result.coef.T + result.intercept
    odds, is_true = np.exp(outputs - outputs.max(axis=1, keepdims=True)), y[:, None] == range(4)
    wrong = odds * ~is_true / odds.sum(axis=1, keepdims=True)
    residuals = is_true * wrong.sum(axis=1, keepdims=True) - wrong
    assert_allclose(result.coef, residuals.T @ X / 0.1, atol=1e-6 * np.abs(result.coef).max())


def test_repeated_rows_add_no_direction_that_a_weak_penalty_would_use(monkeypatch):
    X, y, _ = problem("poisson", 24, 130)
    monkeypatch.setattr(candidates, "pick_engine", lambda *_: DenseNewtonEngine)
    X[:3], y, model = X[3:6], y + 1.0 + np.arange(24), Poisson(1e-10, standardize=True)
    found = cross_validate(X, y, model, cv=[(np.arange(18), np.arange(18, 24))])
    y[3:6], weights = (y[:3] + y[3:6]) / 2, 1.0 + (np.arange(21) < 3)
    splits = [(np.arange(15), np.arange(15, 21))]
    merged = cross_validate(X[3:], y[3:], model, cv=splits, sample_weight=weights)
    assert found.score == pytest.approx(merged.score, rel=1e-9)
