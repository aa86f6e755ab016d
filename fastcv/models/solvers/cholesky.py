"""Ridge from cross-products by Cholesky, with a check that the answer kept its digits.

A known null direction ``v`` is handled by adding ``v v'`` to the matrix. The minimum-norm solution
has no part along ``v``, so it still solves the system, which is no longer singular.
"""

import math

import numpy as np

from fastcv.design.transform import MAGNITUDE, SCALE, SQUARES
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
from fastcv.runtime.vectors import subtract
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

SOLVED, RANK_UNKNOWN, INACCURATE = range(3)
HIDDEN_RANK = -2  # Below any rank, so that the least of several is hidden too.


def solve_in_place(train: Summaries, moments: Moments, alpha: float) -> tuple[Floats, Ints]:
    """The slopes (n, t, p) and ranks. ``moments.gram`` becomes the Cholesky factor."""
    ranks: Ints = np.empty(len(moments.gram), np.int64)
    nulls = train.nulls.get(moments.design)
    n_nulls = 0 if nulls is None else _add_nulls(moments.gram, moments.stats, alpha, nulls)
    status = solve_sets(moments.gram, moments.cross, moments.stats, alpha, ranks)
    if status == INACCURATE:
        raise TooFewDigitsError
    if status == RANK_UNKNOWN:  # The penalty may be hiding a null direction.
        if not train.origin.counts_rank:
            return moments.cross, np.full_like(ranks, HIDDEN_RANK)
        return moments.cross, solve_in_place(train, Moments(train, moments.design), 0.0)[1]
    return moments.cross, ranks if nulls is None else ranks - n_nulls


@kernel
def solve_sets(
    gram: OutStack, cross: OutStack, stats: Stack, alpha: float, ranks: OutIndices
) -> int:
    """``ranks`` gets each set's number of columns that are not zero."""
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


@kernel
def _add_nulls(gram: OutStack, stats: Stack, alpha: float, nulls: Matrix) -> OutIndices:
    """Add ``v v'`` for each null direction, and return how many are independent in each set.

    Columns that are zero in a set are left out of them, which may make some alike.
    """
    size = nulls.shape[1]
    added, memory = np.empty(nulls.shape), np.empty(size)
    sizes, counts = at(memory, 0), np.empty(len(gram), np.int64)
    for k in range(len(gram)):
        matrix, magnitudes, count = at(gram, k * size * size), stats[k, MAGNITUDE], 0
        for j in range(size):
            sizes[j] = magnitudes[j] + alpha if magnitudes[j] > 0.0 else 1.0
        for null in range(len(nulls)):
            v = at(added, count * size)
            for j in range(size):
                v[j] = nulls[null, j] * stats[k, SCALE, j] if magnitudes[j] > 0.0 else 0.0
            before = _scaled_dot(v, v, sizes, size)
            for earlier in range(count):
                other = at(added, earlier * size)
                subtract(v, _scaled_dot(other, v, sizes, size), other, size)
            after = _scaled_dot(v, v, sizes, size)
            if after <= 1e-10 * before:
                continue  # Were it independent after all, the factorisation would fail.
            for j in range(size):
                v[j] /= math.sqrt(after)
            for i in range(size):
                if v[i] != 0.0:
                    subtract(at(matrix, i * size + i), -v[i], at(v, i), size - i)
            count += 1
        counts[k] = count
    keep_alive((added, memory))
    return counts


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
