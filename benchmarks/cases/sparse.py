"""Sparse matrices, and frames with two columns of many levels. 10 folds.

Each first peer has the loosest ``tol``, in powers of ten, that gives 8 digits of every fold's loss.
"""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

import fastcv
from benchmarks.case import Case, size

SECTION = "Sparse data"


@lru_cache(maxsize=1)
def documents(n_rows, n_words, length=80):
    """The TF-IDF of words drawn by Zipf's law, and a target that is linear in it."""
    random, odds = np.random.default_rng(0), 1 / np.arange(1, n_words + 1)
    words = random.choice(n_words, n_rows * length, p=odds / odds.sum()).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(length)
    counts = sparse.csr_array((np.ones(len(words)), (rows, words)), (n_rows, n_words))
    X = TfidfTransformer().fit_transform(counts)
    return X, X @ random.normal(0, 2, n_words) + random.standard_normal(n_rows)


def tf_idf(n_rows, n_words):
    X, y = documents(n_rows, n_words)
    return X, X, y


def topics(n_rows, n_words):
    X, y = documents(n_rows, n_words)
    return X, X, y > np.median(y)


def two_columns(n_rows, *n_levels):
    """The peer is given the dummies ready made."""
    random = np.random.default_rng(0)
    codes = np.column_stack([random.integers(each, size=n_rows) for each in n_levels])
    effects = (random.standard_normal(own.max() + 1)[own] for own in codes.T)
    frame = pd.DataFrame(codes, columns=["user", "item"]).astype("category")
    return frame, OneHotEncoder().fit_transform(codes), sum(effects) + random.normal(size=n_rows)


def race(make_data, model, estimator, tol):
    ours, theirs, y = make_data()
    folds = fastcv.make_folds(len(y))
    pairs, scoring = list(folds), "neg_log_loss" if y.dtype == bool else "neg_mean_squared_error"

    def refits(**settings):
        return -cross_val_score(estimator(**settings), theirs, y, cv=pairs, scoring=scoring)

    def own():
        return fastcv.cross_validate(ours, y, model, cv=folds).fold_scores

    return [own, partial(refits, tol=tol), refits]


def _cases():
    ridge = fastcv.Ridge(1.0), linear_model.Ridge, "Ridge({})"
    newton = partial(linear_model.LogisticRegression, solver="newton-cg")
    logistic = fastcv.Logistic(), newton, 'LogisticRegression(solver="newton-cg"{})'
    large, small, levels = (50_000, 100_000), (5000, 50_000), (10**6, 50_000, 5000)
    for name, make_data, (model, estimator, peer), tol, target in [
        (f"ridge, TF-IDF, {size(*small)}", partial(tf_idf, *small), ridge, 1e-8, 2),
        (f"ridge, TF-IDF, {size(*large)}", partial(tf_idf, *large), ridge, 1e-7, 4),
        (f"logistic, TF-IDF, {size(*large)}", partial(topics, *large), logistic, 1e-9, 2),
        ("ridge, 50,000 and 5,000 levels, 1M rows", partial(two_columns, *levels), ridge, 1e-7, 3),
    ]:
        peers = (peer.format(", " * ("=" in peer) + f"tol={tol:g}"), peer.format(""))
        build = partial(race, make_data, model, estimator, tol)
        yield Case(SECTION, name, build, peers, target, peers, rough=peers[1:])


CASES = list(_cases())
