"""The elastic net of `descent`, where too many columns are in the fit to square them.

Coordinate steps on the columns themselves settle the signs. Conjugate gradients then take the place
of the direct solve. Every move lowers the objective, and the search ends on the same conditions.
"""

import math

import numpy as np

from fastcv.data.compressed import Entries, entries_of
from fastcv.design.transform import EPSILON
from fastcv.errors import ConvergenceError
from fastcv.models.solvers.columns import Columns
from fastcv.runtime.compile import Floats, OutVector, Vector, kernel
from fastcv.runtime.threads import checkpoint

_FEW_COLUMNS = 600  # Direct solves are quick on these, however sparse.
_SQUARE_PER_ENTRY = 8
_CLEAR = 1e-9  # A smaller l1, beside the gradient's terms, is too blurred to choose among fits.
_MAX_ROUNDS, _SWEEPS, _MAX_STEPS, _MAX_DROPS = 2000, 4, 200, 4
_PROGRESS = 1e-2  # What one run of conjugate gradients leaves of the misfit.


def suits_iteration(columns: Columns, target: Floats, penalty: Floats) -> bool:
    """Whether the columns' square would dwarf their entries."""
    size = len(columns.norms)
    if size <= _FEW_COLUMNS or size**2 <= _SQUARE_PER_ENTRY * columns.matrix.size:
        return False
    return bool(penalty[0] > _CLEAR * np.median(columns.norms) * np.linalg.norm(target))


def descend_iteratively(columns: Columns, target: Floats, penalty: Floats, start: Floats) -> Floats:
    """The slopes for one ``(l1, l2)``."""
    from scipy import sparse

    (l1, l2), slopes, damping = penalty, start.copy(), 1e-3
    entries, squares = entries_of(sparse.csc_array(columns.matrix)), columns.norms**2
    for _ in range(_MAX_ROUNDS):
        checkpoint()
        residuals = target - columns.matrix @ slopes
        _sweep(entries, columns.means, squares, l1, l2, _SWEEPS, slopes, residuals)
        gradient = columns.products(target - columns.outputs(slopes)) - l2 * slopes
        misfits = gradient - np.where(slopes, np.copysign(l1, slopes), gradient.clip(-l1, l1))
        terms = np.linalg.norm(target) + np.abs(slopes) @ columns.norms
        if (np.abs(misfits) <= 64 * EPSILON * terms * columns.norms).all():
            return slopes
        members = np.flatnonzero(slopes)
        own, misfits = columns.take(members), misfits[members]
        step = _step_within_signs(own, slopes[members], misfits, l2 + damping * squares[members])
        change = own.outputs(step)
        if 2 * (misfits @ step) > change @ change + l2 * (step @ step):
            slopes[members] += step
            damping /= 10
        else:
            damping = min(1.0, max(30 * damping, 1e-8))
    raise ConvergenceError(
        f"The lasso did not converge with {np.count_nonzero(slopes):,} columns in the fit: alpha "
        "is too small for columns this close to dependent. Use a larger alpha, or ElasticNet."
    )


def _step_within_signs(columns: Columns, slopes: Floats, misfits: Floats, ridge: Floats) -> Floats:
    """Head for the minimum under the present signs, holding at zero the slopes that would cross."""
    step, is_free = np.zeros(len(slopes)), np.ones(len(slopes), bool)
    inverses = 1 / (columns.norms**2 + ridge)
    goal, left = _PROGRESS**2 * float(misfits**2 @ inverses), misfits
    for _ in range(_MAX_DROPS):
        step += _conjugate_gradients(columns, ridge, left, inverses * is_free, goal)
        if not (crosses := is_free & (step / slopes < -1)).any():
            break
        step[crosses], is_free[crosses] = -slopes[crosses], False
        left = misfits - columns.products(columns.outputs(step)) - ridge * step
    return step


def _conjugate_gradients(
    columns: Columns, ridge: Floats, sides: Floats, inverses: Floats, goal: float
) -> Floats:
    """Solve with ``X'X + diag(ridge)``, for the columns whose preconditioner is not zero."""
    solution, left, direction = np.zeros(len(sides)), sides.copy(), inverses * sides
    size = left @ direction
    for _ in range(_MAX_STEPS):
        if size <= goal:
            break
        image = columns.products(columns.outputs(direction)) + ridge * direction
        length = size / (direction @ image)
        solution += length * direction
        left -= length * image
        before, size = size, left**2 @ inverses
        direction = inverses * left + size / before * direction
    return solution


@kernel
def _sweep(
    entries: Entries,
    means: Vector,
    squares: Vector,
    l1: float,
    l2: float,
    n_sweeps: int,
    slopes: OutVector,
    residuals: OutVector,
) -> None:
    """Coordinate steps. ``residuals`` are before centring, which adds ``level`` to each row."""
    (starts, rows, values), level = entries, 0.0
    for j in range(len(slopes)):
        level += means[j] * slopes[j]
    for _ in range(n_sweeps):
        for j in range(len(slopes)):
            pull = means[j] * level + squares[j] * slopes[j]
            for entry in range(starts[j], starts[j + 1]):
                pull += values[entry] * residuals[rows[entry]]
            slope = math.copysign(max(abs(pull) - l1, 0.0), pull) / (squares[j] + l2)
            change, slopes[j] = slope - slopes[j], slope
            level += means[j] * change
            for entry in range(starts[j], starts[j + 1] if change else 0):
                residuals[rows[entry]] -= values[entry] * change
