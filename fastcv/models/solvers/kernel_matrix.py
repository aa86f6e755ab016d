"""The null space and the penalised inverse of a kernel ``X @ X.T``."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from fastcv.models.solvers.hat import invert
from fastcv.models.solvers.spectrum import svd_by_inverse
from fastcv.runtime.blas import LOWER, dpstrf
from fastcv.runtime.compile import Floats, OutLabels, OutMatrix, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.summary import TooFewDigitsError

_RESOLUTION = 1e-10  # The smallest share of a row's squares that a kernel can vouch for.
_POWER_STEPS = 4
_CLEARLY_ABOVE = 5


def null_space(matrix: Floats, sizes: Floats) -> tuple[Floats, float]:
    """Orthonormal columns that look null, given errors relative to a diagonal of ``sizes``.

    Also a bound from above on the least other eigenvalue, in units of those sizes.
    """
    roots, pivots = np.sqrt(sizes), np.empty(len(matrix), np.int32)
    factor = np.divide(matrix, roots, order="C")
    factor /= roots[:, None]
    rank = _pivoted_cholesky(factor, _RESOLUTION, pivots)
    nulls = np.zeros((len(matrix), len(matrix) - rank))
    if nulls.size:
        mix = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
        nulls[pivots - 1] = np.vstack([-mix, np.eye(nulls.shape[1])])
        nulls = np.linalg.qr(nulls / roots[:, None])[0]
    return nulls, float(factor[rank - 1, rank - 1] ** 2 * (1 + nulls.shape[1]))


@kernel
def _pivoted_cholesky(matrix: OutMatrix, tolerance: float, pivots: OutLabels) -> int:
    """Factor the upper triangle in place, and return the rank. ``pivots`` count from 1."""
    size = len(matrix)
    rank, work = np.zeros(1, np.int32), np.empty(2 * size)
    dpstrf(LOWER, size, at(matrix, 0), size, at(pivots, 0), at(rank, 0), tolerance, at(work, 0))
    keep_alive(work)
    return int(rank[0])


def inverse_parts(
    matrix: Floats, alphas: Floats, size: float, is_graded: bool, is_singular: bool
) -> tuple[Floats, Floats]:
    """``U`` and ``e`` with ``inv(matrix + alpha I) = U diag(1 / (e + alpha)) U'`` for each alpha.

    A path needs eigenvectors. For one alpha a triangle serves, with ``size`` for every e, at a
    tenth of the cost. A graded matrix has some rows and columns that dwarf the others.
    """
    if len(alphas) > 1 and not is_graded:
        eigenvalues, vectors = np.linalg.eigh(matrix)
        return vectors, eigenvalues
    if len(alphas) > 1:
        least = alphas.min() * is_singular
        matrix.flat[:: len(matrix) + 1] += least
        _, values, vectors = svd_by_inverse(_cholesky(matrix), may_square=True)
        return vectors, values**2 - least
    scaled = matrix / (size + alphas[0])
    scaled.flat[:: len(matrix) + 1] += alphas[0] / (size + alphas[0])
    invert(triangle := _cholesky(scaled))
    return triangle, np.full(len(matrix), size)


def _cholesky(matrix: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.cholesky(matrix.T, upper=True), np.float64)
    except np.linalg.LinAlgError:
        raise TooFewDigitsError from None


def leading_vectors(matrix: Floats, most: int, ignored: Floats) -> tuple[Floats, Floats]:
    """Roughly, a positive matrix's largest eigenvalues and their vectors, off ``ignored`` columns.

    Of the first ``most``, only those that stand well above the last get a vector.
    """
    vectors = matrix[:, :: len(matrix) // most][:, :most]
    for _ in range(2):
        vectors = np.linalg.qr(np.hstack([ignored, vectors]))[0][:, ignored.shape[1] :]
        basis, vectors = vectors, matrix @ vectors
    values, turn = np.linalg.eigh(basis.T @ vectors)
    chosen = np.flatnonzero(values > _CLEARLY_ABOVE * abs(values[0]))[::-1]
    return values[::-1], basis @ turn[:, chosen]


def top_eigenvalue(multiply: Callable[[Floats], Floats], diagonal: Floats) -> float:
    """About the largest eigenvalue of a positive matrix, by power iteration."""
    vector, length = np.zeros(len(diagonal)), 0.0
    vector[diagonal.argmax()] = 1.0
    for _ in range(_POWER_STEPS):
        vector = multiply(vector)
        if not (length := float(np.hypot.reduce(vector))):
            break
        vector /= length
    return length
