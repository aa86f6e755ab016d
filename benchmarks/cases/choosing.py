"""Paths, nested cross-validation, many targets and wide data."""

from functools import partial

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV as ManyTargetRidgeCV
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import fastcv
from benchmarks import peers
from benchmarks.case import Case, regression

ALPHAS = np.logspace(-2, 5, 20)


def loo_path(shape, alphas):
    X, y = regression(*shape)
    return [
        lambda: fastcv.select(X, y, fastcv.Ridge(alphas), method="loo").scores.min(),
        lambda: peers.ridge_cv_loo(X, y, alphas),
    ]


def kfold_path(shape):
    X, y = regression(*shape)
    tests = peers.tests_of(fastcv.make_folds(len(y)))
    return [
        lambda: fastcv.select(X, y, fastcv.Ridge(ALPHAS)).fold_scores.T,
        lambda: peers.cvmatrix(X, y, tests, solver=peers.ridge_path(ALPHAS)),
    ]


def subsets():
    X, y = regression(100_000, 33)
    tests, counts = peers.tests_of(fastcv.make_folds(len(y))), range(1, 34)

    def solve_each(gram, cross):
        coef = np.zeros((33, 33))
        for count in counts:
            coef[:count, count - 1] = np.linalg.solve(gram[:count, :count], cross[:count, 0])
        return coef

    return [
        lambda: fastcv.select(X, y, fastcv.OLS(columns=[range(k) for k in counts])).fold_scores.T,
        lambda: peers.cvmatrix(X, y, tests, solver=solve_each),
    ]


def nested(by_loo):
    X, y = regression(100_000, 50)
    pairs = list(fastcv.make_folds(len(y), n_splits=5))
    inner = "loo" if by_loo else fastcv.KFold(5)
    peer = RidgeCV(ALPHAS) if by_loo else RidgeCV(ALPHAS, cv=5, scoring="neg_mean_squared_error")
    return [
        lambda: (
            fastcv.cross_validate(X, y, fastcv.Ridge(ALPHAS), n_splits=5, inner=inner).fold_scores
        ),
        lambda: peers.sklearn_mse(X, y, pairs, peer),
        *([] if by_loo else [lambda: peers.numpy_nested(X, y, pairs, ALPHAS)]),
    ]


def shuffled_inner_folds():
    """Unshuffled ones, as in scikit-learn, let more of the outer splits share a pass."""
    X, y = regression(100_000, 50)
    run = partial(fastcv.cross_validate, X, y, fastcv.Ridge(ALPHAS), n_splits=5)
    return [run, partial(run, inner=fastcv.KFold(5))]


def himalaya(estimator, shape, n_targets, n_splits):
    """Each target's best score."""
    X, y = regression(*shape, 0.0, n_targets)
    model, cv = fastcv.Ridge(ALPHAS, alpha_per_target=True, fit_intercept=False), KFold(n_splits)
    options = {"alphas": ALPHAS, "cv": cv, "fit_intercept": False}
    if estimator is KernelRidgeCV:
        options["warn"] = False
    return [
        lambda: fastcv.select(X, y, model, cv=cv).target_scores.min(axis=0),
        lambda: -estimator(**options).fit(X, y).cv_scores_,
    ]


def _case(name, build, peer, target=None, is_slow=True, **others):
    return Case("Choosing", name, build, (peer,), target, (peer,) * is_slow, **others)


CASES = [
    _case(
        "LOO, 50 penalties, 1M × 20",
        partial(loo_path, (10**6, 20), np.logspace(-2, 5, 50)),
        "RidgeCV",
        40,
    ),
    _case(
        "LOO, 20 penalties, 100 × 7", partial(loo_path, (100, 7), ALPHAS), "RidgeCV", None, False
    ),
    _case("10-fold, 20 penalties, 100 × 7", partial(kfold_path, (100, 7)), "cvmatrix", None, False),
    _case(
        "10-fold, 20 penalties, 100k × 50",
        partial(kfold_path, (100_000, 50)),
        "cvmatrix",
        5,
        False,
        quick=True,
    ),
    Case(
        "Choosing",
        "nested, 5 × 5-fold, 20 penalties, 100k × 50",
        partial(nested, False),
        ("RidgeCV(cv=5)", "NumPy"),
        500,
        ("RidgeCV(cv=5)",),
    ),
    Case(
        "Choosing",
        "nested, 5 × 5-fold, the default shuffled inner folds, 100k × 50",
        shuffled_inner_folds,
        ("unshuffled",),
        cost=True,
    ),
    _case(
        "nested, 5-fold × LOO, 20 penalties, 100k × 50",
        partial(nested, True),
        "RidgeCV",
        20,
        quick=True,
    ),
    _case("10-fold, 33 subsets of columns, 100k × 33", subsets, "cvmatrix", None, False),
    _case(
        "5-fold, 20 penalties, 5,000 × 500, 2,000 targets",
        partial(himalaya, ManyTargetRidgeCV, (5000, 500), 2000, 5),
        "himalaya",
        10,
    ),
    _case(
        "10-fold, 20 penalties, 1,000 × 20,000",
        partial(himalaya, KernelRidgeCV, (1000, 20_000), 1, 10),
        "himalaya",
        8,
    ),
    _case(
        "LOO, 20 penalties, 1,000 × 20,000",
        partial(loo_path, (1000, 20_000), ALPHAS),
        "RidgeCV",
        1.1,
        False,
    ),
]
