"""Factored summaries as rows of X and y, for models that must keep each column apart."""

import numpy as np

from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import CENTRE, MAGNITUDE, SCALE, Moments, rounding_noise
from fastcv.summaries.summary import Summaries


def factor_rows(train: Summaries, moments: Moments) -> Floats:
    """Rows (n, height, p + t) of ``[X, y]`` whose cross-products with X are the ``moments``."""
    origin, design = train.origin, moments.design
    targets = np.arange(origin.n_terms, origin.n_terms + origin.n_targets)
    columns = np.concatenate([1 + design.positions(origin.n_terms - 1), targets])
    rows = train.stored[:, :-1, columns]
    means = rows[:, 0] + train.matrices[:, 0, :1] * origin.shift[columns]
    rows[:, 0] = 0.0 if design.centres else means
    rows *= ((moments.stats[:, MAGNITUDE] > 0) / moments.stats[:, SCALE])[:, None]
    return rows


def column_noise(moments: Moments) -> Floats:
    """How large each column's rounding error can be (n, p), in the units of the ``moments``."""
    stats, origin = moments.stats[:, :, : moments.n_columns], moments.origin
    shift = origin.feature_shift[moments.design.positions(origin.n_terms - 1)]
    centres = stats[:, CENTRE] * moments.design.centres, stats[:, CENTRE] + shift
    shifted, raw = (
        stats[:, MAGNITUDE] + moments.weights[:, None] * (centre / stats[:, SCALE]) ** 2
        for centre in centres
    )
    return np.ascontiguousarray(rounding_noise(shifted, raw))
