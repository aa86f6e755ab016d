"""Shapes and blemishes that can push a request off its fast route. Ridge with 10 folds."""

from functools import partial

import numpy as np
from sklearn import linear_model, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fastcv
from benchmarks import peers
from benchmarks.case import Case, integers, regression

SECTION = "Awkward data"


def against_refits(X, y):
    pairs = list(fastcv.make_folds(len(y)))
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Ridge(1.0)).fold_scores,
        lambda: peers.sklearn_mse(X, y, pairs, linear_model.Ridge(1.0)),
    ]


def nearly_square():
    return against_refits(*regression(1200, 1160))


def bumps():
    random = np.random.default_rng(0)
    x = random.uniform(size=2000)
    X = np.exp(-0.5 * ((x[:, None] - np.linspace(0, 1, 100)) / 0.05) ** 2)
    return against_refits(X, np.sin(9 * x) + random.normal(0, 0.1, 2000))


def many_classes(model, peer):
    classes = integers(1000, 50_000)
    X = regression(50_000, 50)[0] + np.random.default_rng(2).normal(0, 0.5, (1000, 50))[classes]
    pairs = list(folds := fastcv.make_folds(len(X), stratify=classes))
    return [
        lambda: fastcv.cross_validate(X, classes, model, cv=folds).fold_scores,
        lambda: model_selection.cross_val_score(peer, X, classes, cv=pairs),
    ]


def wide_logistic():
    X, y = regression(100, 10_000)
    pairs = list(folds := fastcv.make_folds(100, stratify=(classes := y > np.median(y))))
    peer = linear_model.LogisticRegression(tol=1e-10, solver="newton-cg")
    refit = partial(model_selection.cross_val_score, cv=pairs, scoring="neg_log_loss")
    return [
        lambda: fastcv.cross_validate(X, classes, fastcv.Logistic(), cv=folds).fold_scores,
        lambda: -refit(peer, X, classes),
    ]


def blemished(shape, blemish):
    X, y = regression(*shape)
    blemish(changed := X.copy())
    return [partial(fastcv.cross_validate, each, y, fastcv.Ridge(1.0)) for each in (changed, X)]


def repeat_a_row(X):
    X[7] = X[300]


def enlarge_a_column(X):
    X[:, 5] *= 1e6


def standardized_loo():
    X, y = regression(20_000, 50)
    models = fastcv.OLS(standardize=True), fastcv.OLS()
    return [partial(fastcv.cross_validate, X, y, model, method="loo") for model in models]


def many_folds():
    X, y = regression(20_000, 500)
    ridge = partial(fastcv.cross_validate, X, y, fastcv.Ridge(1.0))
    return [partial(ridge, n_splits=n_splits) for n_splits in (1000, 2000)]


def default_grid():
    X, y = regression(6000, 2000)
    return [partial(fastcv.select, X, y, model) for model in (fastcv.Ridge(), fastcv.Ridge([1.0]))]


def _cases():
    def race(name, build, target, is_slow=True):
        return Case(SECTION, name, build, ("scikit-learn",), target, ("scikit-learn",) * is_slow)

    def cost(name, build, baseline, target):
        return Case(SECTION, name, build, (baseline,), target, cost=True)

    yield race("1,200 × 1,160", nearly_square, 3)
    yield race("100 Gaussian bumps, 2,000 rows", bumps, 10, is_slow=False)
    yield race("logistic, 100 × 10,000, against newton-cg at tol=1e-10", wide_logistic, 2)
    for name, model, peer in [
        ("LDA", fastcv.LDA(), LinearDiscriminantAnalysis(solver="lsqr")),
        ("ridge classifier", fastcv.RidgeClassifier(1.0), linear_model.RidgeClassifier()),
    ]:
        yield race(f"{name}, 1,000 classes, 50k × 50", partial(many_classes, model, peer), 5)
    for name, shape, blemish, target in [
        ("500 × 20,000 with a row repeated", (500, 20_000), repeat_a_row, 1.5),
        ("400 × 10,000 with a column in large units", (400, 10_000), enlarge_a_column, 2),
    ]:
        yield cost(name, partial(blemished, shape, blemish), "without it", target)
    yield cost("standardized OLS, LOO, 20k × 50", standardized_loo, "not standardized", 2)
    yield cost("1,000 folds, 20k × 500", many_folds, "2,000 folds", 2)
    yield cost("`Ridge()`'s whole grid, 6,000 × 2,000", default_grid, "one penalty", None)


CASES = list(_cases())
