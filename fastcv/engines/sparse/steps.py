"""Newton steps on sparse rows, by preconditioned conjugate gradients in each lane.

A fit's *parameters* are its slopes on the columns as its training set centres and scales them, and
its output at their centre. The rows stay sparse, because that map is applied to the parameters.
"""

from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import CENTRE, NOISE, SCALE, SQUARES, ColumnSums, Transform
from fastcv.engines.sparse.products import SparseRows, dots, lanes
from fastcv.runtime.compile import Floats, Matrix, OutMatrix, OutStack, Stack, Vector, kernel
from fastcv.runtime.simd import LANES, add, load, multiply, splat, store, subtract


class ColumnMaps(NamedTuple):
    """Each lane's, by term. A gain is one over the scale, or 0 for a term that is not fitted."""

    gains: Floats
    centres: Floats

    @classmethod
    def fit(
        cls, rows: SparseRows, weights: Floats, design: Transform, origin: Origin
    ) -> tuple["ColumnMaps", Floats]:
        """The maps for rows of these weights, and the mapped terms' sums of squares."""
        sums = lanes(1, rows.n_terms)
        rows.add_transposed(weights[None], (0, rows.n_rows), sums)
        totals, means = sums[0, 0], sums[0] / sums[0, 0]
        by_lane = zip(
            totals, means[1:].T.copy(), rows.squares(weights, means)[1:].T.copy(), strict=True
        )
        gains, centres, squares = np.zeros((3, LANES, rows.n_terms))
        for lane, own in enumerate(by_lane):
            (stats,) = design.fit(ColumnSums(*own, rows.shift), origin).stats
            varies = stats[SQUARES] > stats[NOISE]
            gains[lane, 1:], centres[lane, 1:] = varies / stats[SCALE], stats[CENTRE]
            squares[lane, 1:] = varies * stats[SQUARES]
        gains[:, 0], squares[:, 0] = design.fit_intercept, totals * design.fit_intercept
        return cls(gains.T.copy(), centres.T.copy()), squares.T.copy()

    def coefficients(self, parameters: Floats) -> Floats:
        coefs = np.multiply(parameters, self.gains, out=lanes(*parameters.shape[:2]))
        coefs[:, 0] -= [dots(own, self.centres) for own in coefs]
        return coefs

    def gradients(self, by_coefficient: Floats) -> Floats:
        gradients: Floats = by_coefficient - by_coefficient[:, :1] * self.centres
        gradients *= self.gains
        return gradients


class Hessian(NamedTuple):
    """Of each lane's loss, plus its ``ridge`` for each slope.

    ``gains`` (outputs, terms, lanes) are the maps', but 0 for parameters that are held still.
    ``curvatures`` and ``shares`` are as in `SparseRows.add_hessian_product`.
    """

    rows: SparseRows
    gains: Floats
    centres: Floats
    curvatures: Floats
    shares: Floats
    ridge: Floats

    def times(self, moves: Floats, maps: ColumnMaps) -> Floats:
        """Its product with moves of any of the parameters."""
        sums = lanes(*moves.shape[:2])
        self.rows.add_hessian_product(maps.coefficients(moves), self.curvatures, self.shares, sums)
        product = maps.gradients(sums)
        product[:, 1:] += self.ridge * moves[:, 1:]
        return product


class Solution(NamedTuple):
    """``residuals`` (2, lanes) has squared norms: as preconditioned, and plain."""

    moves: Floats
    residuals: Floats
    n_steps: int


def conjugate_gradients(
    hessian: Hessian, gradients: Floats, inverses: Floats, goals: Floats, most_steps: int
) -> Solution:
    """Solve ``hessian @ moves = -gradients``, with ``inverses`` as the diagonal preconditioner.

    A lane stops once either of its residuals meets its goal, so it owes nothing to the others.
    """
    rows, gains, centres, curvatures, shares, ridge = hessian
    moves, residuals, directions, coefs, sums = (lanes(*gradients.shape[:2]) for _ in range(5))
    np.negative(gradients, out=residuals)
    norms = np.array([dots(residuals, residuals * inverses), dots(residuals, residuals)])
    turns, slope_squares, n_steps = np.zeros(LANES), np.empty((1, LANES)), 0
    while (active := (norms > goals).all(axis=0)).any() and n_steps < most_steps:
        _turn(residuals, inverses, turns, gains, centres, directions, coefs, slope_squares)
        bends = rows.add_hessian_product(coefs, curvatures, shares, sums) + ridge * slope_squares[0]
        before, lengths = norms[0].copy(), np.where(active, norms[0] / bends, 0.0)
        _advance(
            directions, lengths, ridge, gains, centres, inverses, sums, moves, residuals, norms
        )
        turns, n_steps = np.where(active, norms[0] / before, 0.0), n_steps + 1
    return Solution(moves, norms, n_steps)


@kernel
def _turn(
    residuals: Stack,
    inverses: Matrix,
    turns: Vector,
    gains: Stack,
    centres: Matrix,
    directions: OutStack,
    coefs: OutStack,
    slope_squares: OutMatrix,
) -> None:
    """The next directions, with their coefficients and the sum of their squared slopes."""
    turn, squares = load(turns, 0), splat(0.0)
    for first in range(0, residuals.size, centres.size):
        offset = splat(0.0)
        for term in range(0, centres.size, LANES):
            place = first + term
            steepest = multiply(load(inverses, term), load(residuals, place))
            direction = add(steepest, multiply(turn, load(directions, place)))
            coef = multiply(direction, load(gains, place))
            store(directions, place, direction)
            store(coefs, place, coef)
            if term:
                offset = add(offset, multiply(coef, load(centres, term)))
                squares = add(squares, multiply(direction, direction))
        store(coefs, first, subtract(load(coefs, first), offset))
    store(slope_squares, 0, squares)


@kernel
def _advance(
    directions: Stack,
    lengths: Vector,
    ridge: Vector,
    gains: Stack,
    centres: Matrix,
    inverses: Matrix,
    sums: OutStack,
    moves: OutStack,
    residuals: OutStack,
    norms: OutMatrix,
) -> None:
    """Step along the directions. ``sums`` has their product with the Hessian, and is cleared."""
    length, preconditioned, plain = load(lengths, 0), splat(0.0), splat(0.0)
    for first in range(0, directions.size, centres.size):
        total = load(sums, first)
        for term in range(0, centres.size, LANES):
            place = first + term
            direction = load(directions, place)
            centred = subtract(load(sums, place), multiply(total, load(centres, term)))
            change = multiply(centred, load(gains, place))
            if term:
                change = add(change, multiply(load(ridge, 0), direction))
            residual = subtract(load(residuals, place), multiply(length, change))
            store(moves, place, add(load(moves, place), multiply(length, direction)))
            store(residuals, place, residual)
            store(sums, place, splat(0.0))
            square = multiply(residual, residual)
            plain = add(plain, square)
            preconditioned = add(preconditioned, multiply(square, load(inverses, term)))
    store(norms, 0, preconditioned)
    store(norms, LANES, plain)
