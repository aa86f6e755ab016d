"""A ridge path on many columns, from the first third of an eigendecomposition.

Reflections turn X'X into ``Q T Q'``, with T tridiagonal. The slopes are then
``Q inv(T + alpha I) Q' X'y``, which costs little for each alpha and needs no eigenvectors.
"""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from fastcv.runtime.blas import LEFT, LOWER, NO, YES, dormtr, dsytrd
from fastcv.runtime.compile import Floats, Matrix, OutMatrix, Vector, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.summary import MAX_GROWTH

_BLOCK = 64  # LAPACK's room to work in, per row.


def solve_path(gram: Floats, cross: Floats, alphas: Floats) -> Floats | None:
    """Slopes (alphas * t, p), or None if this way would lose digits. ``gram`` is used up."""
    size = len(gram)
    _tridiagonalise(gram, parts := np.zeros((3, size)))
    diagonal, beside, scalars = parts[0], parts[1, :-1], parts[2]
    low, high = (eigvalsh_tridiagonal(diagonal, beside, "i", (i, i))[0] for i in (0, size - 1))
    if not high < MAX_GROWTH * (low + alphas.min()):
        return None
    _reflect(gram, scalars, True, sides := cross.copy())
    solved = [lapack.dptsv(diagonal + alpha, beside, sides.T)[2].T for alpha in alphas]
    _reflect(gram, scalars, False, slopes := np.ascontiguousarray(np.vstack(solved)))
    return slopes


@kernel
def _tridiagonalise(gram: OutMatrix, parts: OutMatrix) -> None:
    """Leave the reflections in ``gram``. ``parts`` gets T's two diagonals, and their scalars."""
    size = len(gram)
    work = np.empty(_BLOCK * size)
    diagonal, beside, scalars = at(parts, 0), at(parts, size), at(parts, 2 * size)
    dsytrd(LOWER, size, at(gram, 0), size, diagonal, beside, scalars, at(work, 0), len(work))
    keep_alive(work)


@kernel
def _reflect(reflections: Matrix, scalars: Vector, is_inverse: bool, rows: OutMatrix) -> None:
    """Multiply each row by Q, or by its inverse."""
    count, size = rows.shape
    work, form = np.empty(_BLOCK * (count + 2 * _BLOCK)), YES if is_inverse else NO
    vectors, out, room = at(reflections, 0), at(rows, 0), at(work, 0)
    dormtr(
        LEFT, LOWER, form, size, count, vectors, size, at(scalars, 0), out, size, room, len(work)
    )
    keep_alive(work)
