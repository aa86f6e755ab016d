"""Factored summaries as rows of X and y, for models that must keep each column apart.

A factor's first row holds the means, times the root of the weight, and its other rows are centred.
So it is centred by zeroing that row, and measured from zero by adding the shift to it.
"""

import numpy as np

from fastcv.design.transform import MAGNITUDE, SCALE, Transform
from fastcv.models.solvers.cholesky import HIDDEN_RANK, INACCURATE, solve_sets
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.dependence import count_rank
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError


def factor_rows(train: Summaries, moments: Moments) -> Floats:
    """Rows (n, height, p + t) of ``[X, y]`` whose cross-products with X are the ``moments``."""
    origin, design = train.origin, moments.design
    targets = np.arange(origin.n_terms, origin.n_terms + origin.n_targets)
    columns = np.concatenate([1 + design.positions(origin.n_terms - 1), targets])
    rows = train.stored[:, :-1, columns]
    means = rows[:, 0] + train.matrices[:, 0, :1] * origin.shift[columns]
    rows[:, 0] = 0.0 if design.centres else means
    rows /= moments.stats[:, None, SCALE]
    return rows


def solve_if_held(train: Summaries, design: Transform, alpha: float) -> tuple[Floats, Ints] | None:
    """Ridge coefficients and ranks, if the penalty alone makes the problem well conditioned.

    Then the factors serve only to count the rank, and how the columns depend need not be found.
    """
    try:
        moments = Moments(train, design)
    except TooFewDigitsError:
        return None
    if not moments.stats[:, MAGNITUDE, : moments.n_columns].max(initial=0) < MAX_GROWTH * alpha:
        return None
    ranks = np.empty(len(train), np.int64)
    if solve_sets(moments.gram, moments.cross, moments.stats, alpha, ranks) == INACCURATE:
        return None
    if not train.origin.counts_rank:
        return moments.coefficients(moments.cross), np.full_like(ranks, HIDDEN_RANK)
    rows = factor_rows(train, moments)[:, design.centres :, : moments.n_columns]
    return moments.coefficients(moments.cross), np.array(list(map(count_rank, rows, moments.noise)))
