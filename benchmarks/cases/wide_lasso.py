"""The lasso on wide and sparse data, where 20 columns carry the signal. 10 folds."""

import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import linear_model

import fastcv
from benchmarks.case import Case, regression

SECTION = "The lasso on wide data"
CONVERGED = {"tol": 1e-10, "max_iter": 10**6}


def genes():
    return regression(200, 20_000)[0]


def words():
    X = sparse.random_array((1000, 10_000), density=0.003, format="csc", rng=0)
    return sparse.hstack([sparse.random_array((1000, 20), density=0.1, rng=1), X], format="csc")


def path(make_X, depth):
    X, random = make_X(), np.random.default_rng(1)
    y = X[:, :20] @ random.standard_normal(20) + 0.3 * random.standard_normal(X.shape[0])
    largest = np.abs((y - y.mean()) @ X).max() / len(y)
    alphas, pairs = largest * np.geomspace(1, depth, 100), list(fastcv.make_folds(len(y)))
    peer = partial(linear_model.LassoCV, alphas=alphas, cv=pairs)

    def errors(**settings):
        with warnings.catch_warnings(action="ignore"):  # At its defaults, it may stop short.
            return peer(**settings).fit(X, y).mse_path_

    model = fastcv.Lasso(alphas)
    return [lambda: fastcv.select(X, y, model).fold_scores, errors, partial(errors, **CONVERGED)]


def _cases():
    peers = ("LassoCV", "LassoCV(tol=1e-10)")
    for name, build, target in [
        ("100 penalties, 200 × 20,000", partial(path, genes, 1e-2), 15),
        ("100 penalties, sparse, 1,000 × 10,000", partial(path, words, 1e-1), None),
    ]:
        yield Case(SECTION, name, build, peers, target, peers, rtol=1e-5, rough=peers[:1])


CASES = list(_cases())
