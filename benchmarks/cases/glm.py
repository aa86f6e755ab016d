"""Logistic and Poisson regression. Columns have correlation 0.5.

The peers stop at their default tolerances, so they agree with fastcv to about four digits.
"""

from functools import partial

import numpy as np
from sklearn import linear_model, model_selection

import fastcv
from benchmarks.case import Case, regression, size

LARGE = (100_000, 50)
LBFGS, NEWTON = "scikit-learn, lbfgs", "scikit-learn, newton-cholesky"


def classes(shape, n_classes=2):
    """A y that follows the model, and the folds that fastcv makes for it by default."""
    X, outputs = regression(*shape, 0.5, n_classes)
    noise = np.random.default_rng(1).gumbel(size=outputs.shape)
    y = (outputs / shape[1] ** 0.5 + noise).argmax(axis=1)
    return X, y, list(fastcv.make_folds(len(y), stratify=y))


def solvers(peers):
    return [peer.rpartition(" ")[2] for peer in peers]


def losses(estimator, X, y, pairs, scoring):
    return lambda: -model_selection.cross_val_score(estimator, X, y, cv=pairs, scoring=scoring)


def logistic(shape, n_classes, peers):
    X, y, pairs = classes(shape, n_classes)
    estimators = [linear_model.LogisticRegression(solver=each) for each in solvers(peers)]
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Logistic()).fold_scores,
        *(losses(each, X, y, pairs, "neg_log_loss") for each in estimators),
    ]


def poisson(shape, peers):
    X, outputs = regression(*shape, 0.5)
    y = np.random.default_rng(1).poisson(np.exp(outputs / outputs.std() / 2)).astype(float)
    pairs = list(fastcv.make_folds(len(y)))
    alpha = 1 / len(pairs[0][0])  # Its penalty is on the mean loss.
    estimators = [linear_model.PoissonRegressor(alpha=alpha, solver=s) for s in solvers(peers)]
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Poisson()).fold_scores,
        *(losses(each, X, y, pairs, "neg_mean_poisson_deviance") for each in estimators),
    ]


def ridge_path(peers):
    X, y, pairs = classes(LARGE)
    Cs = np.logspace(-4, 4, 20)
    settings = {"Cs": Cs, "l1_ratios": [0], "cv": pairs, "scoring": "neg_log_loss"}

    def peer(solver):
        search = linear_model.LogisticRegressionCV(
            solver=solver, use_legacy_attributes=False, **settings
        )
        return -search.fit(X, y).scores_[:, 0].T

    return [
        lambda: fastcv.select(X, y, fastcv.Logistic(1 / Cs)).fold_scores,
        *(partial(peer, each) for each in solvers(peers)),
    ]


def lasso_path():
    from glum import GeneralizedLinearRegressorCV

    X, y, pairs = classes(LARGE)
    alphas = np.abs((y - y.mean()) @ X).max() * np.logspace(0, -4, 50)
    peer = GeneralizedLinearRegressorCV(
        family="binomial", l1_ratio=1, alphas=alphas / len(pairs[0][0]), cv=pairs
    )
    return [
        lambda: fastcv.select(X, y, fastcv.Logistic(alphas, 1)).fold_scores,
        lambda: peer.fit(X, y).deviance_path_[:, 0].T / 2,
    ]


def leave_one_out(shape):
    X, y, _ = classes(shape)
    return [
        lambda: fastcv.cross_validate(X, y, fastcv.Logistic(), method="loo"),
        lambda: linear_model.LogisticRegression().fit(X, y),
    ]


def _cases():
    def case(name, build, peers, target, is_slow=True, **others):
        section, slow = "Logistic and Poisson regression", peers * is_slow
        return Case(section, name, build, peers, target, slow, rtol=1e-3, **others)

    for shape, n_classes, peers, target in [
        ((10**6, 20), 2, (NEWTON, LBFGS), 50),
        (LARGE, 2, (NEWTON, LBFGS), 30),
        ((20_000, 300), 2, (NEWTON, LBFGS), 10),
        ((1000, 10), 2, (NEWTON, LBFGS), 20),
        (LARGE, 5, (LBFGS, NEWTON), 30),
    ]:
        build, is_small = partial(logistic, shape, n_classes, peers), shape[0] == 1000
        name = f"{n_classes} classes, {size(*shape)}"
        yield case(name, build, peers, target, not is_small, quick=is_small)
    both = (LBFGS, NEWTON)
    yield case("Poisson, 1M × 20", partial(poisson, (10**6, 20), both[::-1]), both[::-1], 35)
    yield case("20 ridge penalties, 100k × 50", partial(ridge_path, both), both, 20)
    yield case("50 lasso penalties, 100k × 50", lasso_path, ("glum",), 60)
    for shape, target in (((10**6, 20), 1), ((10_000, 20), 50)):
        build, peers = partial(leave_one_out, shape), ("one fit by scikit-learn",)
        yield case(f"leave-one-out, {size(*shape)}", build, peers, target, False, cost=True)


CASES = list(_cases())
