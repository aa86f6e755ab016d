"""Steps to the minimum of a quadratic model of the loss, plus the penalty, for a stack of fits.

A step's accuracy sets only the speed of convergence, since every gradient is exact. So Hessians
may be far worse conditioned than a closed form could bear.
"""

import math
from typing import Any

import numpy as np

from fastcv.models.solvers.active_set import solve_transposed
from fastcv.models.solvers.descent import descend_on_roots
from fastcv.runtime.blas import LOWER, NO, dpotrf, dtrtri
from fastcv.runtime.compile import (
    Bools,
    Floats,
    Indices,
    Ints,
    Matrix,
    OutMatrix,
    OutStack,
    Stack,
    Vector,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.threads import cut_rows, parallel_map
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.summary import TooFewDigitsError

_MAX_GROWTH = 1e11  # Of rounding errors in a step from cross-products.


class Steps:
    """``growth`` is about the condition number of each fit's Hessian, with a unit diagonal.

    ``l2`` (fits, size) is the ridge penalty on each parameter, and 1 for those that are not free.
    """

    def __init__(self, l2: Floats, is_factored: bool) -> None:
        self.l2, self._is_factored = l2, is_factored
        self._triangles = np.zeros((*l2.shape, l2.shape[1]))
        self.growth = np.ones(len(l2))

    def penalties(self, parameters: Floats) -> Any:
        return np.vecdot(self.l2 * parameters, parameters) / 2

    def renew(self, hessians: Floats, fits: Bools) -> None:
        """Take up some fits' Hessians, which lack the penalty. They are roots, if factored."""
        raise NotImplementedError

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        """The steps, and their squared lengths in the Hessians' norm. ``fits`` are in use."""
        raise NotImplementedError

    def learn(self, steps: Floats, lengths: Floats, changes: Floats) -> None:
        """Hear that the gradients changed, after ``lengths`` times the last steps."""

    def _factor(self, hessians: Floats, fits: Bools, damping: float, inverts: bool) -> Floats:
        """Set ``_triangles`` to roots, or to their inverses. Returns the Hessians' diagonals."""
        squares = np.vecdot(hessians.mT, hessians.mT) if self._is_factored else None
        squares = hessians.diagonal(0, 1, 2) if squares is None else squares
        added, size = self.l2 + damping * squares + 1e-300, hessians.shape[1]
        if self._is_factored:
            below = np.sqrt(added[fits])[:, None] * np.eye(size)
            self._triangles[fits] = np.linalg.qr(np.hstack([hessians[fits], below]), "r")
        chosen, flags = np.flatnonzero(fits), (not self._is_factored, inverts)

        def work(span: tuple[int, int]) -> bool:
            return _factor(hessians, added, chosen[slice(*span)], flags, self._triangles)

        if not all(parallel_map(work, cut_rows(len(chosen), size**3 + 200 * size**2))):
            raise TooFewDigitsError
        diagonals: Floats = squares + added
        return diagonals


class SmoothSteps(Steps):
    """Newton steps, ``-W W' g``, where BFGS updates correct W for what each step has shown."""

    def renew(self, hessians: Floats, fits: Bools) -> None:
        diagonals = self._factor(hessians, fits, 1e-32, inverts=True)
        growth = (np.vecdot(self._triangles, self._triangles) * diagonals).max(axis=1)
        self.growth[fits] = growth[fits]
        if not (self._is_factored or self.growth.max() < _MAX_GROWTH):
            raise TooFewDigitsError

    @property
    def inverse_roots(self) -> Floats:
        return self._triangles

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        whitened = (-gradients[:, None] @ self._triangles)[:, 0]
        self._whitened = whitened
        return (self._triangles @ whitened[:, :, None])[:, :, 0], np.vecdot(whitened, whitened)

    def learn(self, steps: Floats, lengths: Floats, changes: Floats) -> None:
        _update(steps, lengths, changes + self.l2 * steps, self._whitened, self._triangles)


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
        self._factor(hessians, fits, self._damping, inverts=False)

    def propose(self, parameters: Floats, gradients: Floats, fits: Bools) -> tuple[Floats, Floats]:
        steps, chosen, size = np.zeros_like(parameters), np.flatnonzero(fits), parameters.shape[1]

        def work(span: tuple[int, int]) -> None:
            own = chosen[slice(*span)]
            steps[own] = self._solve(own, parameters[own, :, None], gradients[own])[:, :, 0]

        parallel_map(work, cut_rows(len(chosen), 8 * size**3 + 200 * size**2))
        return steps, ((self._triangles @ steps[:, :, None]) ** 2).sum(axis=(1, 2))

    def _solve(self, fits: Ints, here: Floats, pulls: Floats) -> Floats:
        roots, first = self._triangles[fits], self._n_intercepts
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
def _update(
    steps: Matrix, lengths: Vector, changes: Matrix, whitened: Matrix, roots: OutStack
) -> None:
    """Add to each W the outer product that makes ``W W' change = step``.

    A step is its length times ``W @ whitened``.
    """
    n_fits, size = steps.shape
    memory = np.empty(size)
    row = at(memory, 0)
    for fit in range(n_fits):
        step, change, own = at(steps, fit * size), at(changes, fit * size), at(whitened, fit * size)
        found, expected = dot(step, change, size), lengths[fit] ** 2 * dot(own, own, size)
        if not 1e-2 * expected < found < 1e2 * expected:  # Rounding can pass for any curvature.
            continue
        along = lengths[fit] / math.sqrt(found) / math.sqrt(expected)
        for j in range(size):
            row[j] = along * own[j]
        for i in range(size):
            subtract(row, change[i] / found, at(roots, (fit * size + i) * size), size)
        for i in range(size):
            subtract(at(roots, (fit * size + i) * size), -step[i], row, size)
    keep_alive(memory)


@kernel
def _factor(
    hessians: Stack, added: Matrix, chosen: Indices, flags: tuple[bool, bool], out: OutStack
) -> bool:
    """Returns whether the chosen Hessians, with ``added`` on their diagonals, are definite."""
    size, (factors, inverts) = hessians.shape[1], flags
    for fit in chosen:
        given, triangle = at(hessians, fit * size * size), at(out, fit * size * size)
        for i in range(size if factors else 0):
            for j in range(size):
                triangle[i * size + j] = given[i * size + j] if j >= i else 0.0
            triangle[i * size + i] += added[fit, i]
        if factors and dpotrf(LOWER, size, triangle, size) != 0:
            return False
        if inverts and dtrtri(LOWER, NO, size, triangle, size) != 0:
            return False
    return True
