"""Nested cross-validation, against explicit double loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.dummy import DummyRegressor

from fastcv import (
    OLS,
    GroupKFold,
    Ridge,
    Stream,
    TimeSeriesSplit,
    cross_validate,
    make_folds,
    select,
)
from tests import reference

ALPHAS = [0.01, 3.0, 10.0, 30.0, 100.0]
RANDOM = np.random.default_rng(5)
GROUPS, TIMES = RANDOM.integers(15, size=60), RANDOM.permutation(60) // 2
WEIGHTS = RANDOM.uniform(0.5, 2, size=60)


def noisy(n_columns=8):
    X, y = reference.make_data(60, n_columns)
    return X, y + 4 * np.random.default_rng(6).normal(size=60)


def by_time(rows):
    times = np.unique(TIMES[rows])
    pairs = model_selection.TimeSeriesSplit(3).split(times)
    return [[np.flatnonzero(np.isin(TIMES[rows], times[side])) for side in pair] for pair in pairs]


CASES = {
    "kfold": ({"method": "nested"}, lambda rows: make_folds(len(rows), n_splits=5)),
    "inner loo": ({"n_splits": 3, "inner": "loo"}, lambda rows: make_folds(len(rows), "loo")),
    "outer loo": ({"method": "loo", "inner": 2}, lambda rows: make_folds(len(rows), n_splits=2)),
    "holdout": (
        {"method": "holdout", "n_repeats": 2, "random_state": 4},
        lambda rows: make_folds(len(rows), n_splits=5, random_state=4),
    ),
    "splitters": (
        {"cv": model_selection.ShuffleSplit(3, random_state=0), "inner": model_selection.KFold(3)},
        lambda rows: model_selection.KFold(3).split(rows),
    ),
    "strata": (
        {"method": "stratified", "stratify": GROUPS % 2, "n_splits": 3},
        lambda rows: make_folds(len(rows), n_splits=5, stratify=GROUPS[rows] % 2),
    ),
    "groups": (
        {"groups": GROUPS, "n_splits": 3, "inner": 4},
        lambda rows: make_folds(len(rows), n_splits=4, groups=GROUPS[rows]),
    ),
    "groups, inner loo": (
        {"groups": GROUPS, "cv": GroupKFold(3), "inner": "loo"},
        lambda rows: model_selection.LeaveOneGroupOut().split(rows, groups=GROUPS[rows]),
    ),
    "times": (
        {"method": "timeseries", "times": TIMES, "n_splits": 2, "gap": 1, "inner": 2},
        lambda rows: make_folds(len(rows), "timeseries", n_splits=2, gap=1, times=TIMES[rows]),
    ),
    "a given window": (
        {"cv": model_selection.TimeSeriesSplit(2, gap=3, max_train_size=15), "inner": 2},
        lambda rows: model_selection.TimeSeriesSplit(2, gap=3, max_train_size=15).split(rows),
    ),
    "times, inner splitter": (
        {"method": "timeseries", "times": TIMES, "n_splits": 2, "inner": TimeSeriesSplit(3)},
        by_time,
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("n_columns", [8, 70], ids=["tall", "wide"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_against_a_double_loop(case, n_columns, weights):
    (X, y), (options, inner_splits) = noisy(n_columns), CASES[case]
    result = cross_validate(X, y, Ridge(ALPHAS), sample_weight=weights, **options)

    def best_alpha(rows):
        splits, own = list(inner_splits(rows)), None if weights is None else weights[rows]
        scores = [reference.fold_scores(X[rows], y[rows], splits, own, alpha=a) for a in ALPHAS]
        return ALPHAS[np.average(scores, 1, own if case == "inner loo" else None).argmin()]

    chosen = [best_alpha(train) for train, _ in result.folds]
    expected = [
        reference.fold_scores(X, y, [split], weights, alpha=alpha)[0]
        for split, alpha in zip(result.folds, chosen, strict=True)
    ]
    assert result.fold_models == [Ridge(alpha) for alpha in chosen]
    assert_allclose(result.fold_scores, expected, rtol=1e-9)
    assert result.model == result.selection.model == Ridge(best_alpha(np.arange(60)))
    assert_allclose(result.coef, reference.fit_ridge(X, y, weights, result.model.alpha)[0])


def test_automatic_grids_come_from_each_training_set():
    X, y = noisy()
    X[:3] *= 1e4
    result = cross_validate(X, y, Ridge(), n_splits=4, return_predictions=True)
    for (train, test), model in zip(result.folds, result.fold_models, strict=True):
        alone = select(X[train], y[train], Ridge(), n_splits=5)
        assert model == alone.model
        assert_allclose(result.predictions[test], X[test] @ alone.coef + alone.intercept)


def test_outside_candidates():
    X, y = noisy()
    result = cross_validate(X, y + 1e3, [DummyRegressor(), Ridge([1e9], fit_intercept=False)])
    assert result.engine == "nested+refit"
    assert result.score == pytest.approx(cross_validate(X, y, OLS(columns=[])).score)
    assert result.coef is None


def test_an_alpha_per_target():
    X, y = noisy()
    Y = np.c_[y, X[:, 0] + 0.01 * y, RANDOM.normal(size=60)]
    together = cross_validate(X, Y, Ridge(ALPHAS, alpha_per_target=True), n_splits=3)
    alone = [cross_validate(X, column, Ridge(ALPHAS), n_splits=3) for column in Y.T]
    assert_allclose(together.target_scores, [result.score for result in alone])
    assert_allclose(together.coef, [result.coef for result in alone])
    assert together.model.alpha == tuple(result.model.alpha for result in alone)
    assert len(set(together.model.alpha)) > 1


def test_on_noise_the_tuning_score_is_optimistic_and_the_nested_one_is_not():
    random, subsets = np.random.default_rng(0), [[column] for column in range(30)]
    gaps = []
    for _ in range(40):
        X, y = random.normal(size=(40, 30)), random.normal(size=40)
        result = cross_validate(X, y, OLS(columns=subsets), n_splits=5)
        true_error = 1 + result.coef @ result.coef + result.intercept**2
        gaps.append([result.selection.scores.min() - true_error, result.score - true_error])
    tuning, nested = np.mean(gaps, axis=0) / (np.std(gaps, axis=0) / np.sqrt(len(gaps)))
    assert tuning < -5
    assert abs(nested) < 2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": GROUPS, "inner": model_selection.KFold()}, "ignores groups"),
        ({"cv": make_folds(60, groups=GROUPS)}, "Pass groups"),
        ({"cv": model_selection.KFold(), "groups": GROUPS}, "would ignore it"),
        ({"cv": make_folds(60), "groups": GROUPS}, "on both sides"),
        ({"cv": TimeSeriesSplit(), "times": TIMES}, "times that are not before"),
        ({"method": "timeseries", "stratify": GROUPS}, "can use stratify"),
        ({"method": "loo", "inner": "loo", "stratify": GROUPS}, "can use stratify"),
        (
            {"groups": GROUPS % 5, "n_splits": 5, "inner": 5},
            r"outer split 0: inner=5 cannot split.*has 4\.$",
        ),
        ({"method": "timeseries", "inner": "loo"}, "would train on the future"),
        ({"cv": TimeSeriesSplit(), "inner": model_selection.KFold()}, "would train on the future"),
    ],
)
def test_inner_loops_that_would_leak_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(*noisy(), Ridge(ALPHAS), **options)


def test_too_many_outer_splits():
    with pytest.raises(ValueError, match=r"10,001 outer splits.*fastcv\.select"):
        cross_validate(*reference.make_data(10_001), Ridge(), method="loo")


@pytest.mark.parametrize("options", [{}, {"method": "timeseries"}, {"metric": "mae"}])
def test_fits_on_different_columns_and_far_origins_score_their_own_test_rows(options):
    random = np.random.default_rng(1)
    X = random.normal(size=(6000, 3))
    X[:, 0] += 1e6 + np.arange(6000) / 100
    y = X[:, 0] + random.normal(size=6000)
    model = Ridge([0.1, 10], columns=[[0, 1], [0, 2]])
    result = cross_validate(X, y, model, n_splits=8, return_predictions=True, **options)
    assert len({each.columns for each in result.fold_models}) == 2
    for split, (train, test) in enumerate(result.folds):
        chosen = result.fold_models[split]
        own = X[:, chosen.columns] - X[0, chosen.columns]
        coef, intercept = reference.fit_ridge(own[train], y[train] - y[0], None, chosen.alpha)
        errors = own[test] @ coef + intercept - (y[test] - y[0])
        assert_allclose(result.predictions[test] - y[test], errors, atol=1e-8)
        power = 1 if "metric" in options else 2
        assert_allclose(result.fold_scores[split], np.mean(np.abs(errors) ** power), rtol=1e-10)


@pytest.mark.parametrize("model", [Ridge(ALPHAS), Ridge()], ids=["given", "grid"])
def test_each_outer_split_takes_one_pass(model):
    (X, y), passes = reference.make_data(300_000, 2), []

    def chunks():  # So many that reading the leading rows does not reach the end.
        yield from [(X, y)] * 3
        passes.append(1)

    def count(n_splits):
        passes.clear()
        cross_validate(Stream(chunks, 3 * len(y)), model=model, n_splits=n_splits)
        return len(passes)

    assert count(10) - count(4) == 6
