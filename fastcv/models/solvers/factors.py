"""Factored summaries as rows of X and y, for models that must keep each column apart.

A factor's first row holds the means, times the root of the weight, and its other rows are centred.
So it is centred by zeroing that row, and measured from zero by adding the shift to it.
"""

import numpy as np

from fastcv.design.transform import SCALE
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries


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
