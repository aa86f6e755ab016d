"""A ridge path from the first third of an eigendecomposition.

Reflections turn X'X into ``Q T Q'``, with T tridiagonal. The slopes are then
``Q inv(T + alpha I) Q' X'y``, which costs little for each alpha and needs no eigenvectors.

Their errors grow with the condition number. No eigenvalue exceeds T's largest absolute row sum r,
so that number is under the limit if ``T + (alpha - r / limit) I`` is positive definite.
"""

import numpy as np

from fastcv.runtime.blas import LEFT, LOWER, NO, YES, dormtr, dptsv, dsyrk, dsytrd
from fastcv.runtime.compile import (
    Floats,
    Ints,
    OutIndices,
    OutStack,
    Pointer,
    Stack,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.summary import MAX_GROWTH

_BLOCK = 64  # LAPACK's room to work in, per row. On small matrices it is quicker with none.


def solve_paths(factors: Floats, cross: Floats, alphas: Floats) -> tuple[Floats, Ints]:
    """Slopes (n, alphas * t, p) from Cholesky factors, and the sets that need a more stable way."""
    n_sets, n_targets, size = cross.shape
    slopes, failed = np.empty((n_sets, len(alphas) * n_targets, size)), np.empty(n_sets, np.int64)
    return slopes, failed[: _solve_paths(factors, cross, alphas, slopes, failed)]


@kernel
def _solve_paths(
    factors: Stack, cross: Stack, alphas: Vector, slopes: OutStack, failed: OutIndices
) -> int:
    """List in ``failed``, and count, the sets that would lose digits."""
    (n_sets, n_targets, size), count = cross.shape, slopes.shape[1]
    block, n_sides = _BLOCK if size > 2 * _BLOCK else 1, n_targets * size
    room = block * (count + 2 * block)
    memory = np.empty(size * (size + 4 + block) + room)
    bands, scalars = at(memory, 0), at(memory, 2 * size)
    gram, work = at(memory, 3 * size), at(memory, size * (size + 3))
    least, n_failed, bands[2 * size - 1] = alphas[0], 0, 0.0
    for alpha in alphas:
        least = min(least, alpha)
    for k in range(n_sets):
        dsyrk(LOWER, NO, size, size, 1.0, at(factors, k * size * size), size, 0.0, gram, size)
        dsytrd(LOWER, size, gram, size, bands, at(bands, size), scalars, work, block * size)
        out, largest = at(slopes, k * count * size), 0.0
        for j in range(size):
            above = abs(bands[size + j - 1]) if j else 0.0
            largest = max(largest, above + bands[j] + abs(bands[size + j]))
        if not _solve_shifted(bands, size, least - largest / MAX_GROWTH, out, 0, work):
            failed[n_failed] = k
            n_failed += 1
            continue
        sides = at(cross, k * n_sides)
        for i in range(n_sides):
            out[i] = sides[i]
        dormtr(LEFT, LOWER, YES, size, n_targets, gram, size, scalars, out, size, work, room)
        for i in range(n_sides, count * size):
            out[i] = out[i - n_sides]
        for place in range(len(alphas)):
            _solve_shifted(bands, size, alphas[place], at(out, place * n_sides), n_targets, work)
        dormtr(LEFT, LOWER, NO, size, count, gram, size, scalars, out, size, work, room)
    keep_alive(memory)
    return n_failed


@inner
def _solve_shifted(
    bands: Pointer, size: int, shift: float, sides: Pointer, n_sides: int, work: Pointer
) -> bool:
    """Solve by ``T + shift I`` in place, if that is positive definite. ``bands`` has T's two."""
    for j in range(size):
        work[j], work[size + j] = bands[j] + shift, bands[size + j]
    return bool(dptsv(size, n_sides, work, at(work, size), sides, size) == 0)
