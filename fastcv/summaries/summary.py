"""What a linear model needs to know about a set of rows.

Write Z for the rows of ``[1, X, y]``, measured from the origin, each times the root of its weight.
A summary is the upper triangle of ``Z.T @ Z`` or, when *factored*, the R of Z's QR decomposition.
Only the rows for the *terms*, ``[1, X]``, are kept. One more row holds each target's sum of
squares: the whole sum for cross-products, and what the terms leave unexplained for a factor.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcv.design.origin import Origin
from fastcv.runtime.blas import LEFT, LOWER, NO, YES, dtrmm
from fastcv.runtime.compile import Bools, Floats, OutStack, Stack, kernel
from fastcv.runtime.memory import at

# Rounding errors may grow this many times over before cross-products are given up: 11 digits stay.
MAX_GROWTH = 1e5
NO_NULLS: Mapping[Any, Floats] = {}


class TooFewDigitsError(ArithmeticError):
    """Cross-products cannot give this answer accurately. `stability.route` catches it."""


def require_digits(are_kept: bool | np.bool_) -> None:
    if not are_kept:
        raise TooFewDigitsError


class Summaries:
    """A stack of summaries, of shape ``(n, n_terms + 1, width)``.

    ``whole``, if known, says which columns of Z held only whole numbers. ``stored`` is the form
    that merges. It differs from ``matrices`` where factors also have rows for the targets.
    ``nulls`` has, per model design, the directions in which every row is known to be zero.
    """

    __slots__ = ("factored", "matrices", "nulls", "origin", "stored", "whole")

    def __init__(
        self, matrices: Floats, origin: Origin, factored: bool, whole: Bools | None = None
    ) -> None:
        self.stored, self.origin, self.factored, self.whole = matrices, origin, factored, whole
        if factored and matrices.shape[1] > origin.n_terms + 1:
            matrices = matrices[:, : origin.n_terms + 1].copy()
            matrices[:, -1] = (self.stored[:, origin.n_terms : -1] ** 2).sum(axis=1)
        self.matrices, self.nulls = matrices, NO_NULLS

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, which: slice) -> "Summaries":
        return Summaries(self.stored[which], self.origin, self.factored)

    @property
    def weights(self) -> Floats:
        """Each set's total weight, in the origin's unit."""
        corners = self.matrices[:, 0, 0]
        return corners**2 if self.factored else corners

    def squares(self) -> Floats:
        """The sum of squares of each column of Z, for a stack of one."""
        (products,), origin = self.matrices, self.origin
        if self.factored:
            squares: Floats = (products[:-1] ** 2).sum(axis=0)
            squares[origin.n_terms :] += products[-1, origin.n_terms :]
            return squares[: origin.n_terms + origin.n_targets]
        targets = products[-1, origin.n_terms : origin.n_terms + origin.n_targets]
        return np.concatenate([products[:-1].diagonal(), targets])

    def squared_errors(self, coefs: Floats, errors: Floats, targets: Floats) -> bool:
        """Score each set's own ``coefs``, of shape ``(n, candidates * targets, width)``.

        Writes weighted sums: of squared errors to ``errors`` (n, candidates, targets), and of 1, y
        and y squared to ``targets`` (n, 3, targets). Returns whether the errors kept their digits.
        """
        return squared_errors(self.matrices, self.factored, coefs, errors, targets)


@kernel
def squared_errors(
    tests: Stack, factored: bool, coefs: Stack, errors: OutStack, targets: OutStack
) -> bool:
    n_sets, height, width = tests.shape
    n_terms, n_outputs, n_targets = height - 1, coefs.shape[1], errors.shape[2]
    batch = max(1, min(n_outputs, 256))
    products, diagonal = np.empty((batch, width)), np.empty(n_terms)
    columns = np.empty((n_targets, n_terms))
    accurate = True
    for k in range(n_sets):
        head = tests[k, 0, 0] if factored else 1.0
        for i in range(n_terms):
            diagonal[i] = tests[k, i, i]
            for t in range(n_targets):
                columns[t, i] = tests[k, i, n_terms + t]
        for t in range(n_targets):
            squares = tests[k, n_terms, n_terms + t]
            for i in range(n_terms if factored else 0):
                squares += columns[t, i] ** 2
            targets[k, 0, t], targets[k, 1, t] = head * diagonal[0], head * columns[t, 0]
            targets[k, 2, t] = squares
        for first in range(0, n_outputs, batch):
            count = min(batch, n_outputs - first)
            given, out = at(coefs, (k * n_outputs + first) * width), at(products, 0)
            for i in range(count * width):
                out[i] = given[i]
            triangle = at(tests, k * height * width)
            dtrmm(LEFT, LOWER, YES, NO, n_terms, count, 1.0, triangle, width, out, width)
            for output in range(first, first + count):
                t = output % n_targets
                b, ub = at(given, (output - first) * width), at(out, (output - first) * width)
                cross = at(columns, t * n_terms)
                total = size = tests[k, n_terms, n_terms + t]
                if factored:
                    for i in range(n_terms):
                        total += (ub[i] - cross[i]) ** 2
                else:  # With U the upper triangle of G, b'Gb is 2 b'Ub less the diagonal's share.
                    for i in range(n_terms):
                        own = b[i] * diagonal[i]
                        total += b[i] * (2.0 * (ub[i] - cross[i]) - own)
                        size += b[i] * own
                    accurate &= size <= MAX_GROWTH * total
                errors[k, output // n_targets, t] = total
    return accurate
