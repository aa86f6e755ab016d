"""Ridge from cross-products by Cholesky, with a check that the answer kept its digits.

A known null direction ``v`` is handled by adding ``v v'`` to the matrix. The minimum-norm solution
has no part along ``v``, so it still solves the system, which is no longer singular.
"""

import math

import numpy as np

from fastcv.runtime.blas import LEFT, LOWER, NO, YES, dpotrf, dtrsm
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Matrix,
    OutIndices,
    OutStack,
    Pointer,
    Stack,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.moments import MAGNITUDE, SCALE, SQUARES, Moments
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

NO_NULLS = np.empty((0, 0))
SOLVED, RANK_UNKNOWN, INACCURATE = range(3)


def solve_in_place(train: Summaries, moments: Moments, alpha: float) -> tuple[Floats, Ints]:
    """The slopes (n, t, p) and ranks. ``moments.gram`` becomes the Cholesky factor."""
    nulls = moments.origin.nulls
    ranks: Ints = np.empty(len(moments.gram), np.int64)
    known = nulls.get(moments.design, NO_NULLS) if nulls else NO_NULLS
    status = solve_sets(moments.gram, moments.cross, moments.stats, alpha, known, ranks)
    if status == INACCURATE:
        raise TooFewDigitsError
    if status == RANK_UNKNOWN:  # The penalty may be hiding a null direction.
        ranks = solve_in_place(train, Moments(train, moments.design), 0.0)[1]
    return moments.cross, ranks


@kernel
def solve_sets(
    gram: OutStack, cross: OutStack, stats: Stack, alpha: float, nulls: Matrix, ranks: OutIndices
) -> int:
    n_sets, n_targets, size = cross.shape
    memory = np.empty(2 * size + n_targets)
    work, sizes, explained = at(memory, 0), at(memory, size), at(memory, 2 * size)
    status = SOLVED
    for k in range(n_sets):
        matrix, sides = at(gram, k * size * size), at(cross, k * n_targets * size)
        ranks[k], smallest, largest = size, math.inf, 0.0
        for j in range(size):
            largest = max(largest, stats[k, MAGNITUDE, j])
        for j in range(size):
            magnitude = stats[k, MAGNITUDE, j]
            if magnitude == 0.0:
                ranks[k] -= 1
                magnitude = matrix[j * size + j] = largest if largest > 0.0 else 1.0
            matrix[j * size + j] += alpha
            sizes[j], smallest = magnitude + alpha, min(smallest, magnitude)
        if len(nulls):
            ranks[k] -= _add_nulls(matrix, nulls, stats[k], sizes)
        if size == 0:
            continue
        if dpotrf(LOWER, size, matrix, size) != 0:
            return INACCURATE
        growth = estimate_growth(matrix, size, sizes, size, work)
        if not growth <= MAX_GROWTH:
            return INACCURATE
        if growth * alpha > 0.1 * (smallest + alpha):
            status = RANK_UNKNOWN
        dtrsm(LEFT, LOWER, NO, NO, size, n_targets, 1.0, matrix, size, sides, size)
        for t in range(n_targets):
            total = 0.0
            for j in range(size):
                total += sides[t * size + j] ** 2
            explained[t] = total
        dtrsm(LEFT, LOWER, YES, NO, size, n_targets, 1.0, matrix, size, sides, size)
        for t in range(n_targets):
            # In a near-perfect fit, even small errors in the slopes outweigh the residuals.
            terms = stats[k, MAGNITUDE, size + t]
            for j in range(size):
                terms += sides[t * size + j] ** 2 * sizes[j]
            if not growth * terms <= MAX_GROWTH**2 * (stats[k, SQUARES, size + t] - explained[t]):
                return INACCURATE
    keep_alive(memory)
    return status


@inner
def _add_nulls(matrix: Pointer, nulls: Matrix, stats: Matrix, sizes: Pointer) -> int:
    """Add ``v v'`` for each null direction, and return how many are independent.

    Columns that are zero in this set are left out of them, which may make some alike.
    """
    size, count = nulls.shape[1], 0
    added = np.empty(nulls.shape)
    for null in range(len(nulls)):
        v = at(added, count * size)
        for j in range(size):
            v[j] = 0.0 if stats[MAGNITUDE, j] == 0.0 else nulls[null, j] * stats[SCALE, j]
        before = _scaled_dot(v, v, sizes, size)
        for earlier in range(count):
            overlap = _scaled_dot(at(added, earlier * size), v, sizes, size)
            for j in range(size):
                v[j] -= overlap * added[earlier, j]
        after = _scaled_dot(v, v, sizes, size)
        if after <= 1e-10 * before:
            continue  # Were it independent after all, the factorisation would fail.
        for j in range(size):
            v[j] /= math.sqrt(after)
        for i in range(size):
            for j in range(i, size if v[i] != 0.0 else i):
                matrix[i * size + j] += v[i] * v[j]
        count += 1
    keep_alive(added)
    return count


@inner
def _scaled_dot(left: Pointer, right: Pointer, sizes: Pointer, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += left[j] * right[j] / sizes[j]
    return total


@inner
def estimate_growth(
    factor: Pointer, stride: int, sizes: Pointer, size: int, work: Pointer
) -> float:
    """About the largest eigenvalue of the inverse, with the columns scaled to unit size.

    One step of inverse iteration, from signs chosen on the way to make the solution large.
    """
    for j in range(size):
        work[j] = 0.0
    before, after = 0.0, 0.0
    for i in range(size):
        row = at(factor, i * stride)
        value = work[i] = (work[i] + math.copysign(math.sqrt(sizes[i]), work[i])) / row[i]
        before += value * value
        for j in range(i + 1, size):
            work[j] -= row[j] * value
    for i in range(size - 1, -1, -1):
        row, total = at(factor, i * stride), work[i]
        for j in range(i + 1, size):
            total -= row[j] * work[j]
        work[i] = total / row[i]
        after += work[i] ** 2 * sizes[i]
    return after / before
