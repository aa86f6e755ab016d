"""Measure what rounding does to a ridge fit, by making it twice with different rounding.

No direction need be in doubt for a score to be: a huge test row multiplies a small error in the
slopes, and huge residuals can cancel in an intercept that small rows need.
"""

from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats
from fastcv.stability.training_sets import Rows, Split
from fastcv.summaries.rows import problem_from_factor

# Predictions may differ by these shares of the error, of a typical y, and of the row's own terms.
_OF_ERROR, _OF_TYPICAL, _OF_TERMS = 5e-7, 1e-7, 1e-13


class Twins(NamedTuple):
    """Coefficients of ``[1, X, y]`` that give each output's errors, and the two fits' gaps."""

    split: Split
    shift: Floats
    errors: Floats
    gaps: Floats
    typical: Floats

    def excess(self, rows: Rows) -> Floats:
        """Each output's squared gaps on the test rows, less what is allowed them."""
        is_tested = self.split.sides(rows.cells)[1]
        values = rows.values[is_tested] - self.shift
        allowed = _OF_ERROR * np.abs(values @ self.errors) + _OF_TYPICAL * self.typical
        allowed += _OF_TERMS * np.abs(values) @ np.abs(self.errors)
        gaps = np.abs(values @ self.gaps)
        with np.errstate(over="ignore", invalid="ignore"):
            excess = (gaps - allowed) * (gaps + allowed)
            # Rows that are pooled here have scores of their own, whatever their weights.
            is_pooled = self.split.chosen is not None and self.split.test.tolist() == [-1, 0]
            sums: Floats = rows.roots[is_tested] ** 2 @ (excess.clip(0) if is_pooled else excess)
        return sums


def fit_twice(
    model: RidgeFamily, origin: Origin, split: Split, factors: list[Floats], units: Floats
) -> Twins:
    """``units`` has a typical size for each column of the training set's two ``factors``."""
    n_terms, n_columns = origin.n_terms, len(units)
    first, second = (
        model.solve(problem_from_factor(each, origin, model.design))[:, :n_columns].T
        for each in factors
    )
    gaps, targets = first - second, n_terms + np.arange(first.shape[1]) % origin.n_targets
    first[targets, np.arange(len(targets))] = -1.0
    return Twins(split, np.append(0.0, origin.shift[1:n_columns]), first, gaps, units[targets])
