"""Newton steps on sparse rows, by preconditioned conjugate gradients in each lane."""

from typing import NamedTuple

import numpy as np

from fastcv.engines.sparse.factors import Factors
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.products import SparseRows, dots, lanes
from fastcv.runtime.compile import Floats, Matrix, OutMatrix, OutStack, Stack, Vector, inner, kernel
from fastcv.runtime.simd import LANES, add, load, multiply, splat, store, subtract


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


class Preconditioner(NamedTuple):
    """``inverses`` (outputs, terms, lanes) are the diagonal's. With ``factors``, they are 1 or 0.

    ``is_centred`` (outputs, lanes) has 1 for the classes to centre, and otherwise 0. A solve that
    takes ``patience`` steps should stop there, since a better preconditioner is due.
    """

    inverses: Floats
    is_centred: Floats
    patience: float = np.inf
    factors: Factors | None = None

    def unscaled(self, residuals: Floats) -> Floats:
        """The step for ``residuals`` is this times the ``inverses``, and then centred."""
        if self.factors is None:
            return residuals
        if len(residuals) > 1:  # Factors would magnify the rounding that is alike in all classes.
            marks = self.is_centred[:, None]
            residuals = residuals - marks * residuals.sum(axis=0) / marks.sum(axis=0)
        return self.factors.solve(residuals)


class Solution(NamedTuple):
    """``residuals`` (3, lanes) has squared norms: as preconditioned, plain, and times the growth.

    The *growth* is the most that the steps so far multiply any part of the gradient by. It is the
    sum of the inverse Ritz values, so it soon passes one over the least eigenvalue that they meet.
    """

    moves: Floats
    residuals: Floats
    n_steps: int
    growth: Floats


# The rows of what each lane carries from step to step, after those of `Solution.residuals`.
_GROWTH, _GROWTH_PER_LENGTH, _LENGTH, _TURN, _SLOPE_SQUARES, _NEW_NORM, _N_CARRIED = range(3, 10)


def conjugate_gradients(
    hessian: Hessian,
    gradients: Floats,
    preconditioner: Preconditioner,
    goals: Floats,
    least_growth: Floats | float,
    most_steps: float,
) -> Solution:
    """Solve ``hessian @ moves = -gradients``.

    A lane stops once any of its residuals meets its goal, so it owes nothing to the others. For
    the last of those, its growth is added to ``least_growth``.
    """
    rows, gains, centres, curvatures, shares, ridge = hessian
    carried, n_steps = np.zeros((_N_CARRIED, LANES)), 0
    moves, residuals, directions, coefs, sums = (lanes(*gradients.shape[:2]) for _ in range(5))
    np.negative(gradients, out=residuals)
    inverses, is_centred, _, factors = preconditioner
    unscaled = preconditioner.unscaled(residuals)
    in_mean = is_centred / np.maximum(is_centred.sum(axis=0), 1)
    carried[:2] = dots(residuals, unscaled * inverses), dots(residuals, residuals)
    carried[2], carried[_GROWTH] = carried[0] * least_growth**2, least_growth
    goes_on = bool((carried[:3] > goals).all(axis=0).any())
    fixed = ridge, gains, centres, inverses, goals
    while goes_on and n_steps < most_steps:
        _turn(unscaled, inverses, in_mean, is_centred, gains, centres, directions, coefs, carried)
        bends = rows.add_hessian_product(coefs, curvatures, shares, sums)
        _advance(directions, bends, *fixed, sums, moves, residuals, carried)
        if factors is not None:
            unscaled = preconditioner.unscaled(residuals)
            carried[_NEW_NORM] = dots(residuals, unscaled * inverses)
        goes_on = _take_stock(goals, carried)
        n_steps += 1
    return Solution(moves, carried[:3], n_steps, carried[_GROWTH] - least_growth)


@kernel
def _turn(
    residuals: Stack,
    inverses: Stack,
    in_mean: Matrix,
    is_centred: Matrix,
    gains: Stack,
    centres: Matrix,
    directions: OutStack,
    coefs: OutStack,
    carried: OutMatrix,
) -> None:
    """The next directions, with their coefficients and the sum of their squared slopes."""
    turn, squares = load(carried, _TURN * LANES), splat(0.0)
    n_outputs, last = len(residuals), residuals.size - centres.size
    for term in range(0, centres.size * (n_outputs > 1), LANES):  # Means wait in the last coefs.
        mean = splat(0.0)
        for output in range(n_outputs):
            place = output * centres.size + term
            steepest = multiply(load(inverses, place), load(residuals, place))
            mean = add(mean, multiply(steepest, load(in_mean, output * LANES)))
        store(coefs, last + term, mean)
    for output in range(n_outputs):
        first, offset, marks = output * centres.size, splat(0.0), load(is_centred, output * LANES)
        for term in range(0, centres.size, LANES):
            place = first + term
            steepest = multiply(load(inverses, place), load(residuals, place))
            if n_outputs > 1:
                steepest = subtract(steepest, multiply(marks, load(coefs, last + term)))
            direction = add(steepest, multiply(turn, load(directions, place)))
            coef = multiply(direction, load(gains, place))
            store(directions, place, direction)
            store(coefs, place, coef)
            if term:
                offset = add(offset, multiply(coef, load(centres, term)))
                squares = add(squares, multiply(direction, direction))
        store(coefs, first, subtract(load(coefs, first), offset))
    store(carried, _SLOPE_SQUARES * LANES, squares)


@inner
def _is_open(carried: Matrix, goals: Matrix, lane: int) -> bool:
    is_open = True
    for i in range(len(goals)):
        is_open &= carried[i, lane] > goals[i, lane]
    return is_open


@kernel
def _advance(
    directions: Stack,
    bends: Vector,
    ridge: Vector,
    gains: Stack,
    centres: Matrix,
    inverses: Stack,
    goals: Matrix,
    sums: OutStack,
    moves: OutStack,
    residuals: OutStack,
    carried: OutMatrix,
) -> None:
    """Step along the directions. ``sums`` has their product with the Hessian, and is cleared."""
    for lane in range(LANES):
        bend = bends[lane] + ridge[lane] * carried[_SLOPE_SQUARES, lane]
        carried[_LENGTH, lane] = carried[0, lane] / bend if _is_open(carried, goals, lane) else 0.0
    length, preconditioned, plain = load(carried, _LENGTH * LANES), splat(0.0), splat(0.0)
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
            preconditioned = add(preconditioned, multiply(square, load(inverses, place)))
    store(carried, LANES, plain)
    store(carried, _NEW_NORM * LANES, preconditioned)


@kernel
def _take_stock(goals: Matrix, carried: OutMatrix) -> bool:
    """After a step. Returns whether any lane is still short of its goals."""
    goes_on = False
    for lane in range(LANES):
        own, norm = carried[:, lane], carried[_NEW_NORM, lane]
        own[_GROWTH_PER_LENGTH] = 1 + own[_TURN] * own[_GROWTH_PER_LENGTH]
        own[_GROWTH] += own[_LENGTH] * own[_GROWTH_PER_LENGTH]
        own[_TURN] = norm / own[0] if own[_LENGTH] else 0.0
        own[0], own[2] = norm, norm * own[_GROWTH] ** 2
        goes_on |= _is_open(carried, goals, lane)
    return goes_on
