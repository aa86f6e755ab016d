"""Every engine, under every kind of split, gives what a refit gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection

import fastcv
from fastcv import OLS, Folds, Ridge, cross_validate, select
from tests import reference

N = 60
TEN_DIGITS = 1e-10
RANDOM = np.random.default_rng(1)
GROUPS = RANDOM.integers(12, size=N)
WEIGHTS = RANDOM.uniform(0.1, 3, size=N)
SPLITS = {
    "kfold": {},
    "holdout": {"method": "holdout"},
    "stratified holdout": {"method": "holdout", "stratify": GROUPS % 3, "n_repeats": 2},
    "stratified": {"method": "stratified", "n_splits": 4},
    "repeated": {"method": "repeated", "n_splits": 3, "n_repeats": 3},
    "loo": {"method": "loo"},
    "groups": {"groups": GROUPS, "n_splits": 4},
    "one group out": {"method": "loo", "groups": GROUPS},
    "timeseries": {"method": "timeseries", "n_splits": 3, "gap": 2, "max_train_size": 25},
    "times": {"method": "timeseries", "n_splits": 2, "times": GROUPS},
    "labels": {"cv": Folds.from_labels(np.arange(N) % 4 - 1)},
    "mask": {"cv": Folds.from_test_mask(np.arange(N) > 40)},
    "overlapping": {"cv": model_selection.ShuffleSplit(4, train_size=0.5, random_state=0)},
    "bootstrap": {"cv": [(RANDOM.integers(N, size=N), RANDOM.integers(N, size=9)) for _ in "ab"]},
}
SETTINGS = [
    {"alpha": 0.0},
    {"alpha": 2.5},
    {"alpha": 0.0, "fit_intercept": False},
    {"alpha": 2.5, "fit_intercept": False},
    {"alpha": 2.5, "standardize": True},
    {"alpha": 2.5, "standardize": True, "fit_intercept": False},
]


def check(X, y, settings, weights=None, metric="mse", **options):
    result = cross_validate(
        X, y, Ridge(**settings), sample_weight=weights, metric=metric, **options
    )
    expected = reference.fold_scores(X, y, result.folds, weights, metric, **settings)
    # One row's error may be tiny by chance.
    assert_allclose(result.fold_scores, expected, rtol=TEN_DIGITS, atol=1e-13)
    coef, intercept = reference.fit_ridge(X, y, weights, **settings)
    assert_allclose(result.coef, coef.T, rtol=TEN_DIGITS, atol=1e-12)
    assert_allclose(result.intercept, intercept, rtol=TEN_DIGITS, atol=1e-12)
    return result


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("split", SPLITS)
def test_each_split(split, weights, n_columns):
    X, y = reference.make_data(N, n_columns)
    for settings in SETTINGS:
        check(X, y, settings, weights, **SPLITS[split])


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("split", SPLITS)
def test_paths_and_many_targets(split, n_columns):
    X, y = reference.make_data(N, n_columns, n_targets=3)
    options = {"stratify": GROUPS % 3} if split == "stratified" else {}
    alphas = [3.0, 0.0, 100.0, 3.0]
    found = select(X, y, Ridge(alphas), sample_weight=WEIGHTS, **options, **SPLITS[split])
    for alpha, score in zip(alphas, found.scores, strict=True):
        each = reference.fold_scores(X, y, found.folds, WEIGHTS, alpha=alpha)
        expected = np.average(each, weights=WEIGHTS if split == "loo" else None)
        assert score == pytest.approx(expected, rel=TEN_DIGITS)


@pytest.mark.parametrize("n_columns", [1, 2, 6, 7, 8, 15, 23, 24, 33, 54, 58, 59, 60, 61])
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_widths_around_vectors_and_around_the_row_count(method, n_columns):
    X, y = reference.make_data(N, n_columns)
    for settings in SETTINGS[:4]:
        check(X, y, settings, method=method)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_targets"),
    [
        (70_001, 13, None),
        (9_000, 97, 2),
        (3_000, 300, None),
        (2_400, 1_030, None),
        (2_000, 10, 300),
    ],
)
@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_shapes_that_span_blocks(n_rows, n_columns, n_targets, metric):
    X, y = reference.make_data(n_rows, n_columns, n_targets)
    weights = np.random.default_rng(2).uniform(0.5, 2, size=n_rows)
    check(X, y, {"alpha": 4.0}, weights, metric, n_splits=3)
    result = cross_validate(X, y, Ridge(4.0), method="loo", sample_weight=weights, metric=metric)
    rows = [0, n_rows // 2 + 1, n_rows - 1]
    splits = [(np.delete(np.arange(n_rows), row), [row]) for row in rows]
    expected = reference.fold_scores(X, y, splits, weights, metric, alpha=4.0)
    assert_allclose(result.fold_scores[rows], expected, rtol=TEN_DIGITS)
    assert result.score == pytest.approx(np.average(result.fold_scores, weights=weights), rel=1e-12)


@pytest.mark.parametrize("settings", [*SETTINGS[:3], SETTINGS[4]], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_many_small_groups(settings, weighted):
    X, y = reference.make_data(1200, 4)
    random = np.random.default_rng(3)
    groups = np.where(np.arange(1200) < 500, -1, random.integers(300, size=1200))
    X = np.c_[X, groups == groups[-1]]  # A level inside one group, beside one huge group.
    weights = random.uniform(0.5, 2, size=1200) if weighted else None
    result = check(X, y, settings, weights, method="loo", groups=groups)
    assert result.rank == 4
    assert result.engine == ("summaries" if "standardize" in settings else "leverages")


def test_many_small_folds_with_a_path_and_two_targets():
    X, y = reference.make_data(900, 3, n_targets=2)
    found = select(X, y, Ridge([0.0, 50.0]), n_splits=300)
    assert found.engine == "leverages"
    for alpha, scores in zip([0.0, 50.0], found.fold_scores, strict=True):
        assert_allclose(
            scores, reference.fold_scores(X, y, found.folds, alpha=alpha), rtol=TEN_DIGITS
        )


def test_folds_in_several_batches(monkeypatch):
    monkeypatch.setattr(fastcv.engines.tall.summaries, "_BATCH_VALUES", 1)
    X, y = reference.make_data(200, 4)
    check(X, y, SETTINGS[4], method="loo")
    check(X, y, SETTINGS[0], n_splits=90)
    check(X, y, SETTINGS[1], n_splits=90, metric="mae")


def test_a_thousand_forecast_origins():
    X, y = reference.make_data(1100, 3)
    check(X, y, SETTINGS[0], method="timeseries", n_splits=1000, test_size=1)


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("n_columns", [6, 150])
def test_subsets_of_columns(method, n_columns):
    X, y = reference.make_data(N, n_columns)
    subsets = [[], [3], [5, 0, 2], list(range(1, n_columns)), list(range(0, n_columns, 2))]
    found = select(X, y, Ridge([0.0, 2.0], columns=subsets), method=method)
    expected = [
        reference.fold_scores(X[:, subset], y, found.folds, alpha=alpha).mean()
        for subset in subsets
        for alpha in (0.0, 2.0)
    ]
    assert_allclose(found.scores, expected, rtol=TEN_DIGITS)


def test_leaving_rows_out_with_many_targets_and_no_columns():
    X, Y = reference.make_data(30, 2, 40)
    result = cross_validate(X, Y, OLS(columns=[]), method="loo")
    assert_allclose(result.fold_scores, reference.fold_scores(X[:, :0], Y, result.folds))


def test_unused_columns_are_not_read_and_get_zero_coefficients():
    X, y = reference.make_data()
    X[3, 1] = np.nan
    result = cross_validate(X, y, OLS(columns=[4, 0]))
    coef, _ = reference.fit_ridge(X[:, [0, 4]], y)
    assert_allclose(result.coef, [coef[0], 0, 0, 0, coef[1]])


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_zero_weight_is_an_absent_row(by_rows, n_columns):
    X, y = reference.make_data(N, n_columns)
    labels = np.arange(N) % 6
    weights = np.where((labels == 2) | (np.arange(N) % 7 == 0), 0, WEIGHTS)
    present = weights > 0
    X[~present], y[~present] = 1e100, -1e100

    def run(rows):
        split = {"method": "loo"} if by_rows else {"cv": Folds.from_labels(labels[rows])}
        return cross_validate(X[rows], y[rows], Ridge(1.0), sample_weight=weights[rows], **split)

    full, short = run(slice(None)), run(present)
    for name in ("score", "pooled_score", "std_error", "coef", "intercept", "rank"):
        assert_allclose(getattr(full, name), getattr(short, name), rtol=TEN_DIGITS, err_msg=name)


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("kind", ["plain", "equal eigenvalues", "mixed units", "near-perfect"])
def test_a_path_on_very_many_targets(kind, settings):
    X, y = reference.make_data(240, 12, n_targets=40)
    if kind == "equal eigenvalues":
        X = np.tile(np.vstack([np.eye(12), -np.eye(12)]), (10, 1))
    elif kind == "mixed units":
        X *= np.logspace(-3, 3, 12)
    elif kind == "near-perfect":
        y = X @ X[:40].T + 1e-3 * y
    alphas, folds = [0.0, 1.0, 30.0, 1e6], Folds.from_labels(np.arange(240) // 48)
    found = select(X, y, Ridge(alphas, **settings), cv=folds)
    for alpha, scores in zip(alphas, found.fold_scores, strict=True):
        expected = reference.fold_scores(X, y, folds, alpha=alpha, **settings)
        assert_allclose(scores, expected, rtol=TEN_DIGITS)


def test_a_large_penalty_does_not_hide_a_lost_rank():
    X, y = reference.make_data()
    assert fastcv.cross_validate(X, y, fastcv.Ridge(1e4)).rank == 5
    assert fastcv.cross_validate(np.c_[X, X[:, 0]], y, fastcv.Ridge(1e4)).rank == 5


@pytest.mark.parametrize(
    "tested", [slice(None, None, 7), slice(-900, None)], ids=["spread", "last"]
)
def test_few_test_rows_among_many(tested):
    X, y = reference.make_data(150_001, 3)
    weights, is_test = 1.0 + np.arange(len(y)) % 4, np.zeros(len(y), bool)
    is_test[tested] = True
    options = {"sample_weight": weights, "metric": "mae", "return_predictions": True}
    found = cross_validate(X, y, cv=Folds.from_test_mask(is_test), **options)
    expected = np.full(len(y), np.nan)
    expected[is_test] = reference.predict_ridge(X, y, ~is_test, is_test, weights)
    assert_allclose(found.predictions, expected, atol=TEN_DIGITS, rtol=0)
    score = reference.score("mae", y[is_test], expected[is_test], weights[is_test])
    assert_allclose(found.score, score, rtol=TEN_DIGITS)
