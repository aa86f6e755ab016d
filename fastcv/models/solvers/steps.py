"""Steps to the minimum of a quadratic model of the loss, plus the penalty, for a stack of fits.

A step's accuracy sets only the speed of convergence, since every gradient is exact. So Hessians
may be far worse conditioned than a closed form could bear.
"""

import math
from typing import Any

import numpy as np

from fastcv.models.solvers.active_set import solve, solve_transposed
from fastcv.models.solvers.cholesky import estimate_growth
from fastcv.models.solvers.descent import descend_on_roots
from fastcv.runtime.blas import LOWER, dpotrf
from fastcv.runtime.compile import (
    Bools,
    Floats,
    Indices,
    Ints,
    Matrix,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Pointer,
    Stack,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.threads import cut_rows, parallel_map
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.summary import TooFewDigitsError

_MAX_GROWTH = 1e11  # Of rounding errors in a step from cross-products.
_MEMORY = 24  # Steps that BFGS learns from.
_NEAR_SCALE = 2.0  # A Hessian that errs by less than this factor is best left as it is.


class Steps:
    """``growth`` is about the condition number of each fit's Hessian, with a unit diagonal.

    ``l2`` (fits, size) is the ridge penalty on each parameter, and 1 for those that are not free.
    ``roots`` are the upper triangular roots of the Hessians, with that penalty.
    """

    def __init__(self, l2: Floats, is_factored: bool) -> None:
        self.l2, self._is_factored = l2, is_factored
        self.roots = np.zeros((*l2.shape, l2.shape[1]))
        self.growth = np.ones(len(l2))

    def penalties(self, parameters: Floats) -> Any:
        return np.vecdot(self.l2 * parameters, parameters) / 2

    def renew(self, hessians: Floats, fits: Bools) -> None:
        """Take up some fits' Hessians, which lack the penalty: upper triangles, or else roots."""
        raise NotImplementedError

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        """The steps, and their squared lengths in the Hessians' norm. ``fits`` are in use."""
        raise NotImplementedError

    def learn(self, lengths: Floats) -> None:
        """Hear that the next gradients come after ``lengths`` times the last steps."""

    def _factor(self, hessians: Floats, fits: Bools, damping: float) -> Floats:
        """Set some fits' ``roots``. Returns how far rounding errors grow in them."""
        squares = np.vecdot(hessians.mT, hessians.mT) if self._is_factored else None
        squares = hessians.diagonal(0, 1, 2) if squares is None else squares
        added, size = self.l2 + damping * squares + 1e-300, hessians.shape[1]
        if self._is_factored:
            below = np.sqrt(added[fits])[:, None] * np.eye(size)
            self.roots[fits] = np.linalg.qr(np.hstack([hessians[fits], below]), "r")
        chosen, diagonals, growth = np.flatnonzero(fits), squares + added, np.empty(len(fits))

        def work(span: tuple[int, int]) -> bool:
            own = chosen[slice(*span)]
            return _factor(hessians, diagonals, own, not self._is_factored, self.roots, growth)

        if not all(parallel_map(work, cut_rows(len(chosen), size**3 // 2 + 200 * size**2))):
            raise TooFewDigitsError
        return growth[fits]


class SmoothSteps(Steps):
    """Newton steps, corrected by BFGS for what the last few have shown.

    With R the Hessian's root, they are made for the *whitened* gradient ``inv(R') g``, whose
    Hessian is near the identity. Each fit has a ring of pairs: a step, and the gradient's change.
    """

    def __init__(self, l2: Floats, is_factored: bool) -> None:
        super().__init__(l2, is_factored)
        n_fits, size = l2.shape
        self._pairs, self._n_pairs = np.empty((n_fits, _MEMORY, 2 * size)), np.zeros(n_fits, int)
        self._last, self._lengths = np.zeros((n_fits, 2 * size)), np.zeros(n_fits)

    def renew(self, hessians: Floats, fits: Bools) -> None:
        self.growth[fits] = self._factor(hessians, fits, 1e-32)
        self._n_pairs[fits] = self._lengths[fits] = 0
        if not (self._is_factored or self.growth.max() < _MAX_GROWTH):
            raise TooFewDigitsError

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        steps, squares = np.zeros(gradients.shape), np.zeros(len(fits))
        memory = self._pairs, self._n_pairs, self._last
        _propose(self.roots, gradients, fits.nonzero()[0], self._lengths, memory, steps, squares)
        return steps, squares

    def learn(self, lengths: Floats) -> None:
        self._lengths = lengths


class SparseSteps(Steps):
    """Proximal Newton steps. With R the Hessian's root, each is a lasso with R as its X.

    The first ``n_intercepts`` parameters have no penalty. They come first in R, so that the rest of
    it is the problem with them eliminated.
    """

    def __init__(self, l1: Floats, l2: Floats, is_factored: bool, n_intercepts: int) -> None:
        super().__init__(l2, is_factored)
        self._l1, self._n_intercepts = l1, n_intercepts
        self._damping = 1e-20 if is_factored else 1e-10  # Dependent columns leave R singular.
        self.growth /= self._damping

    def penalties(self, parameters: Floats) -> Any:
        slopes = parameters[:, self._n_intercepts :]
        return super().penalties(parameters) + self._l1 * np.abs(slopes).sum(axis=1)

    def renew(self, hessians: Floats, fits: Bools) -> None:
        self._factor(hessians, fits, self._damping)

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        steps, chosen, size = np.zeros_like(parameters), np.flatnonzero(fits), parameters.shape[1]

        def work(span: tuple[int, int]) -> None:
            own = chosen[slice(*span)]
            steps[own] = self._solve(own, parameters[own, :, None], gradients[own])[:, :, 0]

        parallel_map(work, cut_rows(len(chosen), 8 * size**3 + 200 * size**2))
        return steps, ((self.roots @ steps[:, :, None]) ** 2).sum(axis=(1, 2))

    def _solve(self, fits: Ints, here: Floats, pulls: Floats) -> Floats:
        roots, first = self.roots[fits], self._n_intercepts
        _solve_transposed(roots, pulls)
        targets = ((roots @ here)[:, :, 0] - pulls)[:, first:]
        scales = 1 / np.sqrt(self._l1[fits, None])  # One penalty then serves all the fits.
        there = descend_on_roots(roots[:, first:, first:] * scales[:, None], targets * scales)
        moves = there[:, :, None] - here[:, first:]
        rest = pulls[:, :first, None] + roots[:, :first, first:] @ moves
        return np.hstack([-np.linalg.solve(roots[:, :first, :first], rest), moves])


@kernel
def _solve_transposed(roots: Stack, values: OutMatrix) -> None:
    n_fits, size = values.shape
    for fit in range(n_fits):
        solve_transposed(at(roots, fit * size * size), size, at(values, fit * size), size)


@kernel
def _propose(
    roots: Stack,
    gradients: Matrix,
    chosen: Indices,
    lengths: Vector,
    memory: tuple[OutStack, OutIndices, OutMatrix],
    steps: OutMatrix,
    squares: OutVector,
) -> None:
    """``memory`` has the pairs, their counts, and each fit's last step and gradient, whitened."""
    (pairs, counts, lasts), size, work = memory, steps.shape[1], np.empty(_MEMORY)
    for fit in chosen:
        root, ring = at(roots, fit * size * size), at(pairs, fit * _MEMORY * 2 * size)
        step, last = at(steps, fit * size), at(lasts, fit * 2 * size)
        for j in range(size):
            step[j] = gradients[fit, j]
        solve_transposed(root, size, step, size)
        pair = at(ring, counts[fit] % _MEMORY * 2 * size)
        counts[fit] += _learn(last, step, lengths[fit], pair, size)
        for j in range(size):
            last[size + j], step[j] = step[j], -step[j]
        _correct(step, ring, counts[fit], at(work, 0), size)
        for j in range(size):
            last[j] = step[j]
        squares[fit] = abs(dot(step, at(last, size), size))
        solve(root, size, step, size)
    keep_alive(work)


@inner
def _learn(last: Pointer, gradient: Pointer, length: float, pair: Pointer, size: int) -> bool:
    """Store a pair, scaled to a product of 1, if its curvature is plausible. Rounding's is not."""
    before, after = dot(last, at(last, size), size), dot(last, gradient, size)
    found, expected = length * (after - before), -(length**2) * before
    if not 1e-2 * expected < found < 1e2 * expected:
        return False
    scale = 1 / math.sqrt(found)
    for j in range(size):
        pair[j], pair[size + j] = scale * length * last[j], scale * (gradient[j] - last[size + j])
    return True


@inner
def _correct(step: Pointer, ring: Pointer, count: int, shares: Pointer, size: int) -> None:
    """Multiply by BFGS's inverse Hessian, in two loops over the pairs."""
    oldest = max(0, count - _MEMORY)
    for k in range(count - 1, oldest - 1, -1):
        pair = at(ring, k % _MEMORY * 2 * size)
        shares[k - oldest] = dot(pair, step, size)
        subtract(step, shares[k - oldest], at(pair, size), size)
    change = at(ring, ((count - 1) % _MEMORY * 2 + 1) * size)
    curvature = dot(change, change, size) if count else 1.0
    if not 1 / _NEAR_SCALE < curvature < _NEAR_SCALE:
        for j in range(size):
            step[j] /= curvature
    for k in range(oldest, count):
        pair = at(ring, k % _MEMORY * 2 * size)
        subtract(step, dot(at(pair, size), step, size) - shares[k - oldest], pair, size)


@kernel
def _factor(
    hessians: Stack,
    diagonals: Matrix,
    chosen: Indices,
    factors: bool,
    roots: OutStack,
    growth: OutVector,
) -> bool:
    """Returns whether the chosen Hessians, with these ``diagonals``, are definite."""
    size, work = hessians.shape[1], np.empty(hessians.shape[1])
    for fit in chosen:
        given, root = at(hessians, fit * size * size), at(roots, fit * size * size)
        for i in range(size if factors else 0):
            row, own = at(root, i * size + i), at(given, i * size + i)
            for j in range(size - i):
                row[j] = own[j]
            row[0] = diagonals[fit, i]
        if factors and dpotrf(LOWER, size, root, size) != 0:
            return False
        growth[fit] = estimate_growth(root, size, at(diagonals, fit * size), size, at(work, 0))
    keep_alive(work)
    return True
