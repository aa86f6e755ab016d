"""Data that is awkward for the fast routes must stay on them, and still match a refit."""

import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import qr, solve_triangular
from sklearn import linear_model

import fastcv
from fastcv.api import late_rank
from fastcv.engines.wide import dual, large_columns, stable_rows
from fastcv.engines.wide.kernel_rows import KernelRows
from fastcv.models.solvers import spectrum
from fastcv.summaries import dependence
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import Summaries, require_digits
from tests import reference
from tests.models import peers


@pytest.fixture
def no_stable_route(monkeypatch):
    def fail(store):
        raise AssertionError("The stable route was taken.")

    monkeypatch.setattr(SummaryStore, "use_factors", fail)


def refit(X, y, weights, alpha, fit_intercept=True):
    """Slopes and intercept. QR on the penalised columns is blind to their units."""
    x_mean, y_mean = (np.average(each, 0, weights) * fit_intercept for each in (X, y))
    rows, targets = (X - x_mean) * np.sqrt(weights)[:, None], (y - y_mean) * np.sqrt(weights)
    if alpha == 0:
        coef = np.linalg.lstsq(rows, targets, rcond=1e-10)[0]
    else:
        Q, R = qr(np.vstack([rows, np.sqrt(alpha) * np.eye(X.shape[1])]), mode="economic")
        coef = solve_triangular(R, targets @ Q[: len(X)])
    return coef, y_mean - x_mean @ coef


def refit_scores(X, y, weights, folds, *settings):
    scores = []
    for train, test in folds:
        coef, intercept = refit(X[train], y[train], weights[train], *settings)
        scores.append(np.average((y[test] - X[test] @ coef - intercept) ** 2, 0, weights[test]))
    return scores


def awkward(kind):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 57 if kind == "nearly square" else 150))
    y, weights = X[:, :5].sum(axis=1) + random.standard_normal(60), random.uniform(0.5, 2, 60)
    if "repeats" in kind:
        X[[7, 8, 31]] = X[[40, 40, 30]]
    if "units" in kind:
        X[:, [3, 90]] *= [1e5, 1e9]
    if "correlated" in kind:
        X += X[:, :2] * [200, 30] @ random.standard_normal((2, 150))
    return X, y, weights


KINDS = ["nearly square", "repeats", "units", "repeats and units"]
CONTIGUOUS = fastcv.Folds.from_labels(np.arange(60) // 6)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("kind", KINDS)
def test_wide_training_sets_stay_on_the_kernel(kind, method, fit_intercept):
    X, y, weights = awkward(kind)
    folds = fastcv.make_folds(60, method=method)
    model = fastcv.Ridge(0.5, fit_intercept=fit_intercept)
    if (kind, method) == ("nearly square", "loo"):  # Its training sets are not wide.
        folds = fastcv.make_folds(60, n_splits=3)
    result = fastcv.cross_validate(X, y, model, cv=folds, sample_weight=weights)
    assert result.engine == "dual"
    expected = refit_scores(X, y, weights, folds, 0.5, fit_intercept)
    # A single row may be predicted almost exactly, by luck.
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10, atol=1e-14)
    coef, _ = refit(X, y, weights, 0.5, fit_intercept)
    units = X.std(axis=0)
    np.testing.assert_allclose(result.coef * units, coef * units, atol=1e-11)
    sets = ((X / units)[train] for train, _ in folds)
    ranks = [np.linalg.matrix_rank(rows - rows[0] * fit_intercept) for rows in sets]
    assert result.rank == min(ranks)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("kind", KINDS)
def test_so_does_a_path(kind):
    X, y, weights = awkward(kind)
    alphas, folds = [0.1, 10.0, 1e4, 1e12], fastcv.make_folds(60, n_splits=5)
    result = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds, sample_weight=weights)
    expected = [refit_scores(X, y, weights, folds, alpha) for alpha in alphas]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)
    coef, units = refit(X, y, weights, result.model.alpha)[0], X.std(axis=0)
    np.testing.assert_allclose(result.coef * units, coef * units, atol=1e-11)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_repeated_rows_need_no_penalty(method):
    X, y, weights = awkward("repeats")
    folds = fastcv.make_folds(60, method=method)
    result = fastcv.cross_validate(X, y, fastcv.OLS(), cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 0)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("units", [(1, 1, 1), (1e5, 1e7, 1e6)], ids=str)
def test_a_wide_frame_of_dummies_and_columns_in_any_units(units, standardize):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((80, 3)) * units, columns=["a", "c", "e"])
    for place, name in [(1, "b"), (3, "d")]:
        frame.insert(place, name, pd.Categorical(random.integers(70, size=80)))
    frame.iloc[[5, 6]] = frame.iloc[[7, 8]]
    X, y = pd.get_dummies(frame).to_numpy(float), random.standard_normal(80)
    result = fastcv.cross_validate(frame, y, fastcv.Ridge(2, standardize=standardize), n_splits=4)
    expected = reference.fold_scores(X, y, result.folds, alpha=2, standardize=standardize)
    assert result.engine == "dual"
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-8)


def test_a_row_that_is_nearly_repeated_keeps_its_rank():
    X, y, _ = awkward("")
    X[7] = X[40] + 1e-9 * X[7]
    assert fastcv.cross_validate(X, y, fastcv.Ridge(1.0), method="loo").rank == 58


def test_a_late_rank_under_leave_one_out_stays_within_its_tally(monkeypatch):
    squared_errors = Summaries.squared_errors

    def within_bounds(sets, coefs, errors, targets):
        assert len(errors) == len(sets)
        return squared_errors(sets, coefs, errors, targets)

    monkeypatch.setattr(Summaries, "squared_errors", within_bounds)
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = fastcv.Ridge(1.0, standardize=True)
    assert fastcv.cross_validate(X[:, [0, 1, 1]], X[:, 2], model, method="loo").rank == 2


def test_blocks_whose_leverages_sum_past_a_half():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((400, 70)), random.standard_normal(400)
    weights, folds = random.uniform(0.5, 2, 400), fastcv.make_folds(400, n_splits=100)
    X[5] *= 30  # Its block must be refitted.
    result = fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds, sample_weight=weights)
    assert result.engine == "leverages"
    expected = refit_scores(X, y, weights, folds, 0.5)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


def bumps():
    random = np.random.default_rng(0)
    x = random.uniform(size=300)
    X = np.exp(-(((x[:, None] - np.linspace(0, 1, 40)) / 0.2) ** 2))
    return X, np.sin(9 * x) + random.normal(0, 0.1, 300)


@pytest.mark.parametrize("splits", [{}, {"method": "loo"}, {"n_splits": 100}], ids=str)
def test_a_penalty_keeps_dependent_columns_on_the_fast_route(splits, request):
    (X, y), folds, alphas = bumps(), fastcv.make_folds(300, **splits), [0.5, 30.0, 0.1]
    rank = fastcv.cross_validate(X, y, fastcv.OLS(), cv=folds).rank
    assert fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds).rank == rank < 40
    request.getfixturevalue("no_stable_route")
    expected = np.array([refit_scores(X, y, np.ones(300), folds, alpha) for alpha in alphas])
    result = fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds)
    np.testing.assert_allclose(result.fold_scores, expected[0], rtol=1e-10, atol=1e-14)
    assert "rank" not in str(result)
    path = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds)
    np.testing.assert_allclose(path.scores, expected.mean(axis=1), rtol=1e-10)


@pytest.mark.parametrize("alpha", [0.5, [0.5, 3]], ids=["alone", "nested"])
@pytest.mark.parametrize("is_large", [False, True], ids=["counted later", "counted at once"])
def test_a_hidden_rank_is_that_of_the_data_as_it_was(alpha, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(late_rank, "_MOST_COPIED_VALUES", 0)
    X, y = bumps()
    X, weights = np.c_[X[:, ::8], X[:, 0] + X[:, 8]], np.ones(300)
    run = partial(fastcv.cross_validate, model=fastcv.Ridge(alpha), n_splits=3)
    stored = pickle.dumps(run(X, y))
    assert pickle.loads(stored).rank == 5
    assert X[7].tobytes() not in stored
    assert run(fastcv.Stream([(X.copy(), y.copy())].copy, n_rows=300)).rank == 5

    result, references = run(X, y, sample_weight=weights), list(map(weakref.ref, (X, y, weights)))
    X[:, 5], weights[3:] = y, 0
    del X, y, weights
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert result.rank == 5


def test_a_hidden_rank_of_a_frame_with_gaps():
    X, y = bumps()
    frame = pd.DataFrame(X[:, ::10], columns=list("abcd")).assign(kind=list("uvw") * 100)
    frame["e"] = 2 * frame["a"]
    frame.loc[::7, "b"] = np.nan
    model = fastcv.Ridge(10.0, impute="median", standardize=True)
    result = fastcv.cross_validate(frame, y, model)
    frame.loc[:, "a"] = 0.0
    assert result.rank == 4 + 2


@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_a_path_on_many_columns(unit):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((500, 210)), random.standard_normal((500, 2))
    X[:, 3] *= unit
    alphas, folds = [0.1, 30.0, 1e3], fastcv.make_folds(500, n_splits=3)
    result = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds)
    expected = [[refit_scores(X, each, np.ones(500), folds, a) for a in alphas] for each in y.T]
    np.testing.assert_allclose(result.fold_scores, np.mean(expected, axis=0), rtol=1e-10)


@pytest.mark.parametrize("has_own_rank", [False, True])
def test_standardized_least_squares_has_leverages(has_own_rank):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((40, 5)), random.standard_normal(40)
    X[:, 4] = X[:, 0] + X[:, 1]
    X[9, 4] += has_own_rank
    X = (X + 3) * [1, 50, 1e-3, 1e4, 7]
    expected = []
    for row in range(40):
        scaled, train = X / np.delete(X, row, axis=0).std(axis=0), np.arange(40) != row
        coef, intercept = refit(scaled[train], y[train], np.ones(39), 0)
        expected.append((y[row] - scaled[row] @ coef - intercept) ** 2)
    result = fastcv.cross_validate(X, y, fastcv.OLS(standardize=True), method="loo")
    assert (result.engine, result.rank) == ("leverages", 4)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.parametrize("n_features", [3, 70])
def test_more_classes_than_columns(n_features):
    random = np.random.default_rng(0)
    classes = np.arange(1500) % 150
    X = random.standard_normal((150, n_features))[classes] + random.normal(5, 2, (1500, n_features))
    folds, signs = fastcv.make_folds(1500, n_splits=3), 2 * np.eye(150)[classes] - 1
    expected = []
    for train, test in folds:
        rows = X - X[train].mean(axis=0)
        gram = rows[train].T @ rows[train] + np.eye(n_features)
        outputs = rows[test] @ np.linalg.solve(gram, rows[train].T @ signs[train])
        expected.append(np.mean((outputs + signs[train].mean(0)).argmax(1) == classes[test]))
    result = fastcv.cross_validate(X, classes, fastcv.RidgeClassifier(1.0), cv=folds)
    np.testing.assert_allclose(result.fold_scores, expected)


def test_one_split_can_send_the_whole_to_the_stable_route():
    X, y, weights = awkward("")
    X[7] = X[40] + 1e-8 * X[20]  # Without row 20, the other two are nearly alike.
    folds = fastcv.make_folds(60, method="loo")
    result = fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 0.5)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: pytest.fail(f"{name} was called."))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("method", ["kfold", "timeseries"])
def test_few_smooth_rows_need_no_pivots(standardize, method, monkeypatch):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 150)).cumsum(axis=1) + 100 * random.standard_normal((60, 1))
    y, folds = X[:, 9] - X[:, 3], fastcv.make_folds(60, method=method, n_splits=2)
    y += random.standard_normal(60)
    forbid(monkeypatch, dependence, "_pivots")
    monkeypatch.setattr(large_columns, "_ROWS_PER_LARGE", 100)
    result = fastcv.cross_validate(X, y, fastcv.OLS(standardize=standardize), cv=folds)
    assert "stable route" in str(result)
    expected = reference.fold_scores(X, y, folds, standardize=standardize)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alphas", [[0.5], [0.5, 10.0, 1e4, 1e12]], ids=len)
@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("kind", ["correlated", "correlated repeats"])
def test_dominant_directions_stay_on_the_kernel(kind, method, alphas, fit_intercept):
    X, y, weights = awkward(kind)
    model = fastcv.Ridge(alphas, fit_intercept=fit_intercept)
    folds = fastcv.make_folds(60, method=method)
    result = fastcv.select(X, y, model, cv=folds, sample_weight=weights)
    by_split = [refit_scores(X, y, weights, folds, alpha, fit_intercept) for alpha in alphas]
    shares = weights if method == "loo" else None
    np.testing.assert_allclose(result.scores, np.average(by_split, 1, shares), rtol=1e-10)
    coef, _ = refit(X, y, weights, result.model.alpha, fit_intercept)
    np.testing.assert_allclose(result.coef, coef, atol=1e-11)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("method", ["kfold", "loo", "timeseries"])
def test_widely_spread_weights_stay_on_the_kernel(method):
    X, y, _ = awkward("")
    weights = np.random.default_rng(1).permutation(np.logspace(-8, 0, 60))
    folds = fastcv.make_folds(60, method=method)
    result = fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 0.5)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


def test_the_lightest_rows_of_wide_data_keep_their_digits():
    X, y, _ = awkward("")
    weights, folds = np.logspace(-24, 0, 60), fastcv.make_folds(60, method="loo")
    result = fastcv.cross_validate(X, y, fastcv.Ridge(0.5), cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 0.5)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.usefixtures("no_stable_route")
@pytest.mark.parametrize("standardize", [False, True])
def test_smooth_rows_stay_on_the_kernel(standardize):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 150)).cumsum(axis=1) + 100 * random.standard_normal((60, 1))
    y, folds = X[:, 9] - X[:, 3] + random.standard_normal(60), fastcv.make_folds(60, n_splits=3)
    result = fastcv.cross_validate(X, y, fastcv.OLS(standardize=standardize), cv=folds)
    expected = reference.fold_scores(X, y, folds, standardize=standardize)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.parametrize(("n_columns", "n_alphas"), [(60, 9), (210, 3)])
def test_a_path_on_many_columns_in_mixed_units_needs_no_svd(n_columns, n_alphas, monkeypatch):
    X, y = reference.make_data(500, n_columns)
    X[:, [3, 11, 20]] *= [1e4, 1e9, 1e6]
    forbid(monkeypatch, spectrum, "graded_svd")
    alphas, folds = np.logspace(-4, 12, n_alphas), fastcv.make_folds(500, n_splits=3)
    result = fastcv.select(X, np.c_[y, y[::-1]], fastcv.Ridge(alphas), cv=folds)
    expected = [
        [refit_scores(X, own, np.ones(500), folds, alpha) for alpha in alphas]
        for own in (y, y[::-1])
    ]
    np.testing.assert_allclose(result.fold_scores, np.mean(expected, axis=0), rtol=1e-11)


def test_a_path_in_mixed_units_leaves_only_the_large_ones_to_jacobi(monkeypatch):
    X, y = reference.make_data(90, 30)
    X[:, [3, 11, 20]] *= [1e4, 1e9, 1e6]
    jacobi, widths = spectrum._jacobi_svd, []
    monkeypatch.setattr(spectrum, "_jacobi_svd", lambda M: widths.append(M.shape[1]) or jacobi(M))
    alphas, folds = np.logspace(-4, 22, 14), fastcv.make_folds(90, n_splits=3)
    result = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds)
    assert set(widths) == {3}
    expected = [refit_scores(X, y, np.ones(90), folds, alpha) for alpha in alphas]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-11)


@pytest.mark.parametrize("kind", ["plain", "a constant target", "smooth", "a large column", "tiny"])
def test_a_path_by_a_few_lanczos_steps_or_in_full(kind, monkeypatch):
    random = np.random.default_rng(0)
    X = random.standard_normal((4000, 400))
    y = X[:, :5].sum(axis=1) + random.standard_normal(4000)
    if kind == "plain":
        forbid(monkeypatch, spectrum, "solve_paths")
    X = X.cumsum(axis=1) if kind == "smooth" else X
    X[:, 0] *= 1e7 if kind == "a large column" else 1
    y *= kind != "a constant target"
    unit = 1e-100 if kind == "tiny" else 1.0
    X *= unit
    alphas, folds = [1e-3 * unit**2, 3e3 * unit**2], fastcv.make_folds(4000, method="holdout")
    result = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds)
    expected = [refit_scores(X, y, np.ones(4000), folds, alpha) for alpha in alphas]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-11)


@pytest.mark.usefixtures("no_stable_route")
def test_the_lasso_passes_over_copies_of_its_members():
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 60)) + random.standard_normal((300, 1))
    y = X @ random.standard_normal(60) + random.standard_normal(300)
    result = fastcv.cross_validate(np.c_[X, X], y, fastcv.Lasso(0.01), n_splits=3)
    peer = linear_model.Lasso(0.01, tol=1e-13, max_iter=100_000)
    np.testing.assert_allclose(result.fold_scores, peers.mse(peer, X, y, result.folds), rtol=1e-8)


@pytest.mark.parametrize("alpha", [1e3, 1e9, 1e15])
def test_a_path_keeps_the_slope_of_a_huge_column_among_smooth_ones(alpha):
    random = np.random.default_rng(0)
    X = random.standard_normal((60, 100)).cumsum(axis=1) / 10
    y, folds = X[:, 9] - X[:, 3] + random.standard_normal(60), fastcv.make_folds(60, n_splits=3)
    X[:, 1] *= 1e8
    shrunk = {"metric": lambda _, predicted: predicted.std(), "greater_is_better": False}
    result = fastcv.select(X, y, fastcv.Ridge([1e-3, alpha]), cv=folds, **shrunk)
    assert result.model.alpha == alpha
    expected, _ = refit(X, y, np.ones(60), alpha)
    np.testing.assert_allclose(result.coef * X.std(0), expected * X.std(0), atol=1e-10)


@pytest.fixture
def stable_whole(monkeypatch):
    """Every split is left out of one decomposition by the stable route."""
    monkeypatch.setattr(KernelRows, "_kernel", lambda _: require_digits(False))
    monkeypatch.setattr(dual.DualEngine, "_is_whole_quicker", lambda *_: True)


@pytest.mark.usefixtures("stable_whole")
def test_a_penalty_spares_the_stable_route_its_refits(monkeypatch):
    X, y, weights = awkward("repeats")
    forbid(monkeypatch, stable_rows.StableRows, "_refit")
    model, folds = fastcv.Ridge(30.0), fastcv.make_folds(60, n_splits=4)
    result = fastcv.cross_validate(X, y, model, cv=folds, sample_weight=weights)
    np.testing.assert_allclose(
        result.fold_scores, refit_scores(X, y, weights, folds, 30), rtol=1e-9
    )
    monkeypatch.undo()
    assert result.rank == min(np.linalg.matrix_rank(X[own] - X[own[0]]) for own, _ in folds)


@pytest.mark.usefixtures("stable_whole")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["nearly square", "repeats"])
def test_test_sets_that_the_others_span_in_part_need_no_refits(kind, fit_intercept, monkeypatch):
    X, y, weights = awkward(kind)
    forbid(monkeypatch, stable_rows.StableRows, "_refit")
    # Rows 30 and 31 repeat each other, and share a fold.
    model, folds = fastcv.OLS(fit_intercept=fit_intercept), CONTIGUOUS
    result = fastcv.cross_validate(X, y, model, cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 0, fit_intercept)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)
    ranks = (np.linalg.matrix_rank(X[own] - X[own[0]] * fit_intercept) for own, _ in folds)
    assert result.rank == min(ranks)


@pytest.mark.usefixtures("stable_whole")
def test_a_nearly_repeated_row_beside_a_repeated_one_costs_a_penalty_no_digits():
    random = np.random.default_rng(2)
    X, y = random.standard_normal((16, 20)), random.standard_normal(16)
    X[7], X[0] = X[9], X[15] * (1 + 1e-9 * X[1])
    folds = fastcv.Folds.from_labels(np.arange(16) // 4)
    result = fastcv.cross_validate(X, y, fastcv.Ridge(1e-3), cv=folds)
    expected = refit_scores(X, y, np.ones(16), folds, 1e-3)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


@pytest.mark.parametrize("alphas", [[0.5], [0.5, 30.0]], ids=str)
@pytest.mark.parametrize("kind", ["repeats", "units"])
@pytest.mark.parametrize("route", ["no_stable_route", "stable_whole"])
def test_a_wide_time_series_takes_one_decomposition(route, kind, alphas, request, monkeypatch):
    request.getfixturevalue(route)
    forbid(monkeypatch, dual.DualEngine, "_score_each_split")
    X, y, weights = awkward(kind)
    weights[[2, 25]] = 0.0
    folds = fastcv.make_folds(60, method="timeseries", n_splits=4, gap=3, max_train_size=20)
    result = fastcv.select(X, y, fastcv.Ridge(alphas), cv=folds, sample_weight=weights)
    expected = [refit_scores(X, y, weights, folds, alpha) for alpha in alphas]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)
    for (train, _), coef, intercept in zip(
        folds, result.fold_coefs, result.fold_intercepts, strict=True
    ):
        slopes, level = refit(X[train], y[train], weights[train], result.model.alpha)
        np.testing.assert_allclose(X @ coef + intercept, X @ slopes + level, atol=1e-9)


@pytest.mark.parametrize("folds", [CONTIGUOUS, fastcv.make_folds(60, method="timeseries")])
def test_wide_training_sets_with_next_to_none_of_the_weight(folds):
    X, y, _ = awkward("plain")
    weights = np.geomspace(1e-6, 1, 60) * np.where(np.arange(60) < 54, 1e-6, 1)
    result = fastcv.cross_validate(X, y, fastcv.Ridge(1e3), cv=folds, sample_weight=weights)
    expected = refit_scores(X, y, weights, folds, 1e3)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


def test_wide_splits_that_threads_share_keep_their_order():
    X, y = reference.make_data(150, 1500)
    model = fastcv.Ridge(5.0, standardize=True)
    alone, shared = (fastcv.cross_validate(X, y, model, n_splits=4, n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(shared.fold_coefs, alone.fold_coefs)
    expected = peers.mse(linear_model.Ridge(5.0), X, y, shared.folds, standardize=True)
    np.testing.assert_allclose(shared.fold_scores, expected, rtol=1e-9)
