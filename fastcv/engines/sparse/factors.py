"""Cholesky factors of each lane's Hessian on dense rows, to precondition its solves.

Let D be the penalty, and A the rows as mapped, times the roots of their curvatures and over the
root of D. In those units the Hessian is ``I + A'A``, whose inverse is ``I - A' inv(I + AA') A``.
So only the smaller square is factored. It serves on as the curvatures drift.

A softmax's classes first share a factor, of their mean curvature. Where few rows nearly separate
them, that is not close enough, and `SoftmaxFactors` has a row of A for each row and class.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.products import FullRows, SparseRows, lanes, twin_lanes
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.simd import LANES
from fastcv.runtime.threads import checkpoint

_LEAST_PENALTY = 1e-8  # As a share of the diagonal. It keeps the factors regular.
_LARGEST_SOFTMAX = 2048  # Rows times classes.
_FEW_SIDES = 4  # So few are quicker solved one at a time.
_NEGLIGIBLE = 0.01  # A row of A with a squared norm below this is left out.


def steps_to_factor(rows: SparseRows, n_outputs: int, weights: Floats) -> tuple[float, float]:
    """How many steps cost as much as `Factors` for all lanes' sets, and as `SoftmaxFactors`."""
    if not isinstance(rows, FullRows):  # Sparse rows are never squared.
        return math.inf, math.inf
    n_fits = len(set(twin_lanes(weights)))
    n_entries, n_pairs = rows.n_rows * rows.n_terms, rows.n_rows * n_outputs
    step = (1 + n_outputs) * (n_entries * LANES / 8 + 2e4) / n_fits  # Nanoseconds, as the rest.

    def cost(size: int, n_factored: int) -> float:
        return (n_entries * (3 + size / 35) + n_factored**2 * (2 + n_factored / 200)) / step

    size, has_pairs = min(rows.n_rows, rows.n_terms), rows.n_rows < n_pairs <= _LARGEST_SOFTMAX
    return cost(size, size), cost(rows.n_rows, n_pairs) if has_pairs else math.inf


class Factors:
    """For ``curvatures`` (rows, lanes), and a Hessian with that ``diagonal`` (terms, lanes)."""

    _shares: Floats = np.empty((0, LANES))

    def __init__(
        self,
        rows: FullRows,
        maps: ColumnMaps,
        curvatures: Floats,
        diagonal: Floats,
        ridge: Floats,
    ) -> None:
        penalties = _LEAST_PENALTY * diagonal
        penalties[1:] += ridge
        self._scales = np.where(penalties > 0, np.sign(maps.gains) / np.sqrt(penalties), 0.0)
        self._maps = ColumnMaps(maps.gains * self._scales, maps.centres)
        self._rows, self._roots = rows, np.sqrt(curvatures)
        twins = np.array(twin_lanes(np.vstack([curvatures, ridge, *self._shares])))
        self._factors: list[tuple[Ints, Any, Floats]] = []
        for lane in np.unique(twins):
            checkpoint()
            places, square = self._square(lane, np.flatnonzero(curvatures[:, lane]))
            if not len(square):
                continue
            square[np.diag_indices(len(square))] += 1.0
            lower = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)[0]
            self._factors.append((np.flatnonzero(twins == lane), places, lower))

    @property
    def _is_by_row(self) -> bool:
        return self._rows.n_rows < self._rows.n_terms

    def _square(self, lane: int, train: Ints) -> tuple[Any, Floats]:
        """AA' or A'A, after the places of its rows in a vector."""
        matrix = self._maps.mapped(self._rows, lane, train)
        matrix *= self._roots[train, lane, None]
        if self._is_by_row:
            return train, (matrix @ matrix.T).T
        return slice(None), (matrix.T @ matrix).T

    def solve(self, residuals: Floats) -> Floats:
        """Multiply (outputs, terms, lanes) by the inverse of the Hessian."""
        rows, values = self._rows, residuals * self._scales
        if not self._is_by_row:
            return self._solve_squares(values) * self._scales
        span, sums = (0, rows.n_rows), lanes(*values.shape[:2])
        by_row = rows.times(self._maps.coefficients(values), span) * self._roots
        rows.add_transposed(self._solve_squares(by_row) * self._roots, span, sums)
        return (values - self._maps.gradients(sums)) * self._scales

    def _solve_squares(self, values: Floats) -> Floats:
        solved, by_lane = np.zeros((LANES, *values.shape[:2])), values.transpose(2, 0, 1)
        for twins, places, lower in self._factors:
            sides = by_lane[twins][:, :, places]
            own = _solve_factored(lower, sides.reshape(-1, len(lower))).reshape(sides.shape)
            for lane, part in zip(twins, own, strict=True):
                solved[lane][:, places] = part
        return np.ascontiguousarray(solved.transpose(1, 2, 0))


class SoftmaxFactors(Factors):
    """For ``shares`` p, ``diag(p) - pp'`` is SS'. S has the columns ``sqrt(p[k]) (e_k - p)``."""

    _is_by_row = True

    def __init__(self, shares: Floats, *given: Any) -> None:
        self._shares = shares.copy()
        super().__init__(*given)

    def _square(self, lane: int, train: Ints) -> tuple[Any, Floats]:
        kernel, shares = super()._square(lane, train)[1], self._shares[:, train, lane].T
        columns = np.sqrt(shares)[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None])
        sizes = np.vecdot(columns, columns) * kernel.diagonal()[:, None]
        rows, classes = np.nonzero(sizes > _NEGLIGIBLE)
        square = kernel.T[rows].take(rows, axis=1)
        square *= columns[rows, classes] @ columns[rows, classes].T
        return classes * self._rows.n_rows + train[rows], square.T

    def _solve_squares(self, values: Floats) -> Floats:
        shares, roots = self._shares, np.sqrt(self._shares)
        sides = roots * (values - (shares * values).sum(axis=0))
        solved = roots * super()._solve_squares(sides.reshape(1, -1, LANES)).reshape(sides.shape)
        mixed: Floats = solved - shares * solved.sum(axis=0)
        return mixed


def _solve_factored(lower: Floats, sides: Floats) -> Floats:
    """For each row of ``sides``."""
    if len(sides) > _FEW_SIDES:
        return np.asarray(lapack.dpotrs(lower, sides.T, lower=True)[0].T)
    halves = (blas.dtrsv(lower, side, lower=True) for side in sides)
    return np.array([blas.dtrsv(lower, half, lower=True, trans=True) for half in halves])
