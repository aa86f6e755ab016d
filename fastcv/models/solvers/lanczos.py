"""A ridge path from the first few rows of a tridiagonal form, where X'X is well conditioned.

Lanczos's method makes that form a row at a time, with X'y as the first column of Q. After k rows,
``Q inv(T + alpha I) Q' X'y`` is what k steps of conjugate gradients would give, for every alpha at
once. The least alpha converges last, and the rows end when its residual is down to rounding.
"""

import math

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.models.solvers.cholesky import estimate_growth
from fastcv.runtime.compile import Floats, Matrix, OutMatrix, OutVector, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.summary import MAX_GROWTH

FEW_COLUMNS = 300  # The whole form of so few is as quick.
_STEPS_PER_ROOT = 30  # Steps, over the root of the mean eigenvalue's ratio to the least.
_LARGEST = 1e100  # The steps square the eigenvalues.


def short_path(factor: Floats, cross: Floats, alphas: Floats) -> Floats | None:
    """Slopes (alphas * t, p) from a Cholesky factor, or None unless a few rows give them."""
    (n_targets, size), slopes = cross.shape, []
    least, mean = _least_and_mean(factor)
    most_steps = size // (2 * n_targets)
    is_quick = (2 * _STEPS_PER_ROOT) ** 2 * mean < most_steps**2 * least
    if not (is_quick and 1 / _LARGEST < mean < _LARGEST):
        return None
    basis, (diagonal, beside) = np.empty((most_steps + 1, size)), np.empty((2, most_steps))
    for side in cross:
        if not (norm := np.hypot.reduce(side)):
            return None
        basis[0] = side / norm
        if not (count := _add_rows(factor, alphas.min(), basis, diagonal, beside)):
            return None
        values, vectors = np.linalg.eigh(
            np.diag(diagonal[:count]) + np.diag(beside[: count - 1], -1)
        )
        if values[-1] > MAX_GROWTH * least:
            return None
        slopes.append(norm * vectors[0] / (values + alphas[:, None]) @ vectors.T @ basis[:count])
    return np.stack(slopes, axis=1).reshape(-1, size)


@kernel
def _least_and_mean(factor: Matrix) -> tuple[float, float]:
    """Of the eigenvalues of X'X. The first is an estimate."""
    size, start = len(factor), at(factor, 0)
    work = np.ones(2 * size)
    growth = estimate_growth(start, size, at(work, 0), size, at(work, size))
    keep_alive(work)
    return 1 / growth, dot(start, start, size * size) / size


@kernel
def _add_rows(
    factor: Matrix, alpha: float, basis: OutMatrix, diagonal: OutVector, beside: OutVector
) -> int:
    """Fill T's two bands, and Q' after its first row. Returns how many rows, or 0 for too many."""
    size, pivot, residual = len(factor), 1.0, 1.0
    for k in range(len(diagonal)):
        last, new = at(basis, k * size), at(basis, (k + 1) * size)
        for j in range(size):
            new[j] = 0.0
        for i in range(size):
            row = at(factor, i * size + i)
            subtract(at(new, i), -dot(row, at(last, i), size - i), row, size - i)
        diagonal[k] = dot(last, new, size)
        for i in range(2 * k + 1, -1, -1):  # Twice, since rounding undoes the first.
            earlier = at(basis, i % (k + 1) * size)
            subtract(new, dot(earlier, new, size), earlier, size)
        beside[k] = math.sqrt(dot(new, new, size))
        pivot = diagonal[k] + alpha - (beside[k - 1] ** 2 / pivot if k else 0.0)
        residual *= beside[k] / pivot
        if residual <= 4 * EPSILON:
            return k + 1
        for j in range(size):
            new[j] /= beside[k]
    return 0
