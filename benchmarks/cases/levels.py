"""Ridge on a frame of 10 numeric columns and a categorical one of many levels. 10 folds.

scikit-learn is handed the sparse matrix of dummies, ready made, and solves by conjugate gradients.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, model_selection

import fastcv
from benchmarks.case import Case, integers, regression, size

SECTION = "A column of many levels"


def shops(n_rows, n_levels):
    """The frame, the same as a sparse matrix, and y."""
    (numbers, y), codes = regression(n_rows, 10), integers(n_levels, n_rows)
    frame = pd.DataFrame(numbers).add_prefix("x").assign(shop=pd.Categorical(codes))
    dummies = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), codes)))
    effects = np.random.default_rng(2).standard_normal(n_levels)
    return frame, sparse.hstack([numbers, dummies], format="csr"), y + effects[codes]


def folds(n_rows, n_levels):
    frame, matrix, y = shops(n_rows, n_levels)
    pairs = list(fastcv.make_folds(n_rows))

    def refits(**settings):
        ridge, scoring = linear_model.Ridge(**settings), "neg_mean_squared_error"
        return -model_selection.cross_val_score(ridge, matrix, y, cv=pairs, scoring=scoring)

    def ours():
        return fastcv.cross_validate(frame, y, fastcv.Ridge(1.0)).fold_scores

    return [ours, refits, partial(refits, tol=1e-11)]


def leave_out(n_rows, n_levels, groups):
    frame, _, y = shops(n_rows, n_levels)
    run = partial(fastcv.cross_validate, frame, y, fastcv.Ridge(1.0))
    return [partial(run, method="loo", groups=frame["shop"] if groups else None), run]


def _cases():
    peers = ("Ridge", "Ridge(tol=1e-11)")
    for shape in [(50_000, 2000), (10**6, 50_000)]:
        name, build = f"{shape[1]:,} levels, {size(shape[0])} rows", partial(folds, *shape)
        yield Case(SECTION, name, build, peers, 15, peers, rtol=1e-7, rough=peers[:1])
    for unit in ("row", "level"):
        name = f"leaving out each {unit}, 50,000 levels, 1M rows"
        build = partial(leave_out, 10**6, 50_000, unit == "level")
        yield Case(SECTION, name, build, ("10-fold",), cost=True)


CASES = list(_cases())
