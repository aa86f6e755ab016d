"""Ridge refits in exact and high-precision arithmetic. They share no code with the library.

Cross-products are summed exactly, as integers, and solved to 400 digits. Least squares is ridge
with a penalty of 1e-70, which is its minimum-norm limit to far more digits than are compared.
"""

from fractions import Fraction
from math import lcm

import mpmath
import numpy as np

context = mpmath.mp.clone()
context.dps = 400
to_fractions = np.frompyfunc(Fraction, 1, 1)
_to_mp = np.frompyfunc(context.mpf, 1, 1)


def _as_integers(column):
    ratios = [value.as_integer_ratio() for value in column.tolist()]
    unit = lcm(*{denominator for _, denominator in ratios})
    return np.array([top * (unit // bottom) for top, bottom in ratios], object), unit


def _solve(matrix, side):
    """Gaussian elimination, for a positive definite matrix."""
    rows = np.c_[matrix, side]
    for i in range(len(rows)):
        rows[i, i:] = rows[i, i:] / rows[i, i]
        rows[i + 1 :, i:] -= np.outer(rows[i + 1 :, i], rows[i, i:])
    for i in reversed(range(len(rows))):
        rows[:i, -1] -= rows[:i, i] * rows[i, -1]
    return rows[:, -1]


class ExactRefits:
    """``X`` holds floats, or fractions where a column is meant to be an exact combination."""

    def __init__(self, X, y, weights=None, fit_intercept=True):
        columns = [np.ones(len(y))] * fit_intercept + [*X.T, y]
        values, units = zip(*map(_as_integers, columns), strict=True)
        self.rows, self.units = np.array(values).T, _to_mp(np.array(units, object))
        self.weights, self.weight_unit = _as_integers(
            np.ones(len(y)) if weights is None else weights
        )
        self.fit_intercept = fit_intercept
        self.total = self._products(slice(None))

    def _products(self, rows):
        return (self.rows[rows].T * self.weights[rows]) @ self.rows[rows]

    def _in_units(self, products):
        return _to_mp(products) / np.outer(self.units, self.units) / self.weight_unit

    def _fit(self, products, alpha):
        gram = self._in_units(products)
        for i in range(self.fit_intercept, len(gram) - 1):
            gram[i, i] += context.mpf(alpha or "1e-70")
        return _solve(gram[:-1, :-1], gram[:-1, -1])

    def coefficients(self, alpha=0.0):
        """On all rows, the intercept first."""
        return self._fit(self.total, alpha).astype(float)

    def mse(self, test, alphas=(0.0,), train=None):
        """For each alpha, the weighted MSE on ``test`` of a fit to ``train``, or all other rows."""
        held_out = self._products(test)
        trained = self.total - held_out if train is None else self._products(train)
        weight = context.mpf(self.weights[test].sum()) / self.weight_unit
        scores = []
        for alpha in alphas:
            signs = np.append(self._fit(trained, alpha), -1)
            scores.append(float(signs @ self._in_units(held_out) @ signs / weight))
        return np.array(scores)


def correct_digits(found, truth):
    """The fewest over all entries, at most 16."""
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.abs(np.asarray(found) - truth) / np.abs(truth)
    return float(np.clip(-np.log10(max(np.nan_to_num(errors, nan=1.0).max(), 1e-16)), 0, 16))
