"""Pick a candidate from its scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.runtime.compile import Floats

RULES = ("best", "one_se")
_TIE = 1e-12  # Scores this close differ only by rounding.


def choose(losses: Floats, std_errors: Floats | None, complexity: Callable[[int], Any]) -> int:
    """The simplest candidate with the least loss or, given errors, within the best one's of it."""
    if np.isnan(losses).all():
        raise InputError(
            "Every candidate's score is NaN, as R² is for a constant y. Use another metric."
        )
    best = int(np.nanargmin(losses))
    slack = _TIE * abs(losses[best]) if np.isfinite(losses[best]) else 0.0
    if std_errors is not None:
        if np.isnan(std_errors[best]):
            raise InputError(
                'rule="one_se" needs a standard error, which this metric lacks on these splits. '
                'Use more splits, or rule="best".'
            )
        slack += std_errors[best]
    return min(np.flatnonzero(losses <= losses[best] + slack).tolist(), key=complexity)
