"""Least squares and ridge under each method and metric."""

import os
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.tree import DecisionTreeRegressor

import fastcv
from benchmarks import peers
from benchmarks.case import Case, integers, regression, size

DIAMONDS = os.path.join(os.environ.get("FASTCV_DATA", ""), "diamonds.csv")


def fold_scores(*arguments, **options):
    return lambda: fastcv.cross_validate(*arguments, **options).fold_scores


def kfold(data, **options):
    X, y = data()
    tests = peers.tests_of(fastcv.make_folds(len(y), **options))
    return [
        fold_scores(X, y, **options),
        lambda: peers.cvmatrix(X, y, tests),
        lambda: peers.numpy_kfold(X, y, tests),
    ]


def kfold_with_sklearn(data):
    X, y = data()
    return [*kfold(data), partial(peers.sklearn_mse, X, y, list(fastcv.make_folds(len(y))))]


def loo(data):
    X, y = data()
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Ridge(1.0), method="loo").score,
        lambda: peers.ridge_cv_loo(X, y, [1.0]),
        lambda: peers.numpy_loo(X, y, 1.0),
    ]


def sorted_rows():
    X, y = regression(500_000, 13)
    return X[np.argsort(y)], np.sort(y)


def diamonds():
    frame = pd.get_dummies(pd.read_csv(DIAMONDS), drop_first=True)
    return np.ascontiguousarray(frame.drop(columns="price"), float), frame["price"].to_numpy(float)


def weighted(method):
    (X, y), weights = regression(500_000, 13), 1.0 + integers(5, 500_000)
    if method == "loo":
        options = {"method": "loo", "sample_weight": weights}
        return [
            lambda: fastcv.cross_validate(X, y, fastcv.Ridge(1.0), **options).score,
            lambda: peers.ridge_cv_loo(X, y, [1.0], weights),
        ]
    tests = peers.tests_of(fastcv.make_folds(len(y)))
    return [fold_scores(X, y, sample_weight=weights), lambda: peers.cvmatrix(X, y, tests, weights)]


def holdout(n_rows):
    X, y = regression(n_rows, 13)
    pairs = list(fastcv.make_folds(n_rows, "holdout"))
    return [
        fold_scores(X, y, method="holdout"),
        lambda: peers.numpy_holdout(X, y, *pairs[0]),
        lambda: peers.sklearn_mse(X, y, pairs),
    ]


def stratified_by_y():
    """The peer must rank y too, so it makes its own folds."""
    X, y = regression(500_000, 13)
    tests = peers.tests_of(fastcv.make_folds(len(y), stratify=y))
    return [
        fold_scores(X, y, method="stratified"),
        lambda: (np.argsort(y), peers.numpy_kfold(X, y, tests))[1],
    ]


def groups_out():
    (X, y), groups = regression(200_000, 13), integers(20_000, 200_000)
    tests = np.split(np.argsort(groups), np.bincount(groups).cumsum()[:-1])
    tests = [test for test in tests if len(test)]
    return [fold_scores(X, y, method="loo", groups=groups), lambda: peers.numpy_kfold(X, y, tests)]


def forecasts(n_splits):
    X, y = regression(500_000, 13)
    edges = len(y) - len(y) // (n_splits + 1) * np.arange(n_splits, -1, -1)
    return [
        fold_scores(X, y, method="timeseries", n_splits=n_splits),
        lambda: peers.numpy_forecasts(X, y, edges),
    ]


def repeated():
    X, y = regression(10**6, 20)
    tests = peers.tests_of(fastcv.make_folds(len(y), "repeated"))
    return [fold_scores(X, y, method="repeated"), lambda: peers.cvmatrix(X, y, tests)]


def other_metric(metric):
    X, y = regression(500_000, 13)
    pairs = list(fastcv.make_folds(len(y)))
    tests = peers.tests_of(pairs)
    peer = {
        "mae": lambda: peers.cvmatrix(X, y, tests, loss=np.abs),
        "rmse": lambda: np.sqrt(peers.numpy_kfold(X, y, tests)),
        "r2": lambda: 1 - peers.numpy_kfold(X, y, tests) / [y[test].var() for test in tests],
    }
    return [fold_scores(X, y, metric=metric), peer[metric]]


def predictions():
    X, y = regression(500_000, 13)
    pairs = list(fastcv.make_folds(len(y)))
    return [
        lambda: fastcv.cross_validate(X, y, return_predictions=True).predictions + 100,
        lambda: cross_val_predict(peers.least_squares(), X, y, cv=pairs) + 100,
    ]


def refits():
    (X, y), tree = regression(1000, 7), DecisionTreeRegressor(max_depth=3, random_state=0)
    pairs = list(fastcv.make_folds(len(y)))
    return [fold_scores(X, y, tree, metric="r2"), lambda: cross_val_score(tree, X, y, cv=pairs)]


TARGETS = {  # Shape: against cvmatrix in 10-fold, and against RidgeCV in LOO.
    (100, 5): (4, 8),
    (10_000, 20): (6, 6),
    (10**6, 5): (30, 10),
    (10**6, 20): (45, 15),
    (10**6, 50): (12, 4.5),
    (200_000, 200): (5, 2.5),
    (20_000, 1000): (3, 1.8),
}
UNTUNED = [(1000, 7), (10**7, 7), (30_000, 13), (300_000, 33), (100_000, 97), (30_000, 300)]
KFOLD, LOO, OTHER = ("cvmatrix", "NumPy"), ("RidgeCV", "NumPy"), "Other shapes, methods and metrics"
REFITS = "refits of Ridge"
MEDIUM = partial(regression, 500_000, 13)


def _cases():
    for shape, (kfold_target, loo_target) in TARGETS.items():
        data, quick = partial(regression, *shape), np.prod(shape) <= 2e7 and shape[1] < 100
        slow = (REFITS,) * (shape[0] > 10_000)
        build, names = partial(kfold_with_sklearn, data), (*KFOLD, REFITS)
        yield Case(
            "10-fold", size(*shape), build, names, kfold_target, slow, (*shape, 1), quick=quick
        )
        build = partial(loo, data)
        yield Case(
            "Leave-one-out", size(*shape), build, LOO, loo_target, (), (*shape, 2), quick=quick
        )

    named = [(size(*shape), partial(regression, *shape), shape) for shape in UNTUNED]
    named.append(("500k × 13, rows sorted by y", sorted_rows, (500_000, 13)))
    if os.path.exists(DIAMONDS):
        named.append(("diamonds, 53,940 × 23", diamonds, (53_940, 23)))
    for name, data, shape in named:
        slow = KFOLD * (shape[0] > 10**6)
        yield Case(OTHER, f"10-fold, {name}", partial(kfold, data), KFOLD, None, slow, (*shape, 1))
        yield Case(OTHER, f"LOO, {name}", partial(loo, data), LOO, shape=(*shape, 2))

    strata, groups = integers(7, 500_000), integers(5000, 500_000)
    for name, build, names, passes in [
        *[(f"{k:,}-fold", partial(kfold, MEDIUM, n_splits=k), KFOLD, 1) for k in (2, 50, 1000)],
        ("10-fold, weights", partial(weighted, "kfold"), ("cvmatrix",), 1),
        ("LOO, weights", partial(weighted, "loo"), ("RidgeCV",), 2),
        ("hold-out", partial(holdout, 500_000), ("NumPy", REFITS), 1),
        ("stratified by class", partial(kfold, MEDIUM, stratify=strata), KFOLD, 2),
        ("stratified by y", stratified_by_y, ("NumPy",), 2),
        ("10-fold, 5,000 groups", partial(kfold, MEDIUM, groups=groups), KFOLD, 1),
        *[(f"{k:,} forecast origins", partial(forecasts, k), ("NumPy",), 1) for k in (5, 1000)],
        ("MAE", partial(other_metric, "mae"), ("cvmatrix",), 2),
        ("RMSE", partial(other_metric, "rmse"), ("NumPy",), 1),
        ("R²", partial(other_metric, "r2"), ("NumPy",), 1),
        ("predictions", predictions, (REFITS,), 2),
    ]:
        yield Case(
            OTHER, f"{name}, 500k × 13", build, names, shape=(500_000, 13, passes), quick=True
        )
    yield Case(OTHER, "hold-out, 100 × 13", partial(holdout, 100), ("NumPy", REFITS))
    yield Case(
        OTHER,
        "each of 20,000 groups out, 200k × 13",
        groups_out,
        ("NumPy",),
        shape=(200_000, 13, 2),
    )
    yield Case(
        OTHER, "10 × 10-fold, 1M × 20", repeated, ("cvmatrix",), 20, ("cvmatrix",), (10**6, 20, 10)
    )
    yield Case(OTHER, "a refitted tree, 1,000 × 7", refits, ("cross_val_score",))


CASES = list(_cases())
