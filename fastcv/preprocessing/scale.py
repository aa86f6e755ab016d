"""Move and scale each column by statistics of the training set. Missing values stay missing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.models.base import NotClosedFormError
from fastcv.preprocessing.columns import Columns, Learned, Training, missing_marks
from fastcv.preprocessing.impute import imputed, observed_means, require_values
from fastcv.preprocessing.quantiles import quantiles
from fastcv.runtime.compile import Floats

SPARSE_REASON = "one of its steps does not take the sparse matrix that it is given"


def _rescaled(
    columns: Columns, find: Callable[[Training], tuple[Any, Any]], centres_them: bool
) -> Columns:
    """``find`` gives what to subtract from each column, and then what to divide it by."""

    def learn(train: Training) -> Learned:
        learned = train.learn(columns)
        if centres_them and learned.n_stored is not None:
            raise NotClosedFormError(SPARSE_REASON)
        # scikit-learn's statistics are then NaN, which makes that column's test values missing.
        require_values(train, columns)
        weights, (centres, scales) = learned.weights.copy(), find(train)
        if centres_them:
            centres = np.nan_to_num(centres) * learned.exists
            gappy, marks = missing_marks(columns, train.terms)
            weights[:, 0] -= centres
            weights[:, marks, gappy] += centres[:, gappy]
        return learned._replace(weights=weights / scales[:, None])

    return columns.shifted(learn) if centres_them else Columns(columns.terms, learn, columns.marks)


def _unless_tiny(scales: Floats) -> Floats:
    """scikit-learn leaves a column unscaled if it has no width."""
    return np.where(scales >= 10 * EPSILON, scales, 1.0)


def standardized(columns: Columns, with_mean: bool, with_std: bool) -> Columns:
    filled = imputed(columns, observed_means, keeps_empty=True)

    def find(train: Training) -> tuple[Floats, Floats]:
        _, moments = train.moments(train.learn(filled).weights, with_std)
        scales, (gappy, marks) = moments.scales.copy(), missing_marks(columns, train.terms)
        if with_std:  # Filled rows add nothing to the squares, and must not count.
            observed = 1 - train.shares(marks)
            scales[:, gappy] /= np.sqrt(np.where(observed > 0, observed, 1.0))
        scales[np.isinf(scales)] = 1.0  # A constant column may still vary in the test rows.
        return moments.centres + moments.origin.feature_shift, scales

    return _rescaled(columns, find, with_mean)


def within_range(columns: Columns, low: float, high: float) -> Columns:
    """From the least and the greatest value to ``low`` and ``high``."""

    def find(train: Training) -> tuple[Floats, Floats]:
        least, most = quantiles(train, columns, (0.0, 1.0))
        scales = _unless_tiny(most - least) / (high - low)
        return least - low * scales, scales

    return _rescaled(columns, find, True)


def within_one(columns: Columns) -> Columns:
    """Over the largest magnitude."""

    def find(train: Training) -> tuple[None, Floats]:
        return None, _unless_tiny(np.abs(quantiles(train, columns, (0.0, 1.0))).max(axis=0))

    return _rescaled(columns, find, False)


def robustly_scaled(
    columns: Columns, centres: bool, scales: bool, low: float, high: float
) -> Columns:
    """Less the median, over the distance between two quantiles."""

    def find(train: Training) -> tuple[Floats, Floats]:
        medians, lows, highs = quantiles(train, columns, (0.5, low, high))
        return medians, _unless_tiny(highs - lows) if scales else np.ones(medians.shape)

    return _rescaled(columns, find, centres)
