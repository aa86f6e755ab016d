"""The elastic net of `descent`, where too many columns are in the fit to square them.

Coordinate steps on the columns themselves settle the signs. Conjugate gradients then take the place
of the direct solve. Every move lowers the objective, and the search ends on the same conditions.
"""

import math

import numpy as np

from fastcv.data.compressed import Entries, entries_of
from fastcv.design.transform import EPSILON
from fastcv.errors import ConvergenceError
from fastcv.models.solvers.columns import Columns, add_column, column_dot
from fastcv.runtime.compile import Floats, OutVector, Vector, kernel
from fastcv.runtime.threads import checkpoint

_FEW_COLUMNS = 600  # Direct solves are quicker on these.
_ON_A_PATH, _ALONE = 0.75, 0.5  # Factors for sparse columns. A lasso path updates one triangle.
_SQUARE_PER_ENTRY = 8
_CLEAR = 1e-9  # A smaller l1, beside the gradient's terms, is too blurred to choose among fits.
_MAX_ROUNDS, _SWEEPS, _MAX_STEPS, _MAX_DROPS = 2000, 4, 200, 2
_PROGRESS = 0.1  # What one run of conjugate gradients leaves of the misfit.


def suits_iteration(columns: Columns, target: Floats, penalties: Floats) -> bool:
    """Whether the columns' square would dwarf their entries."""
    size, few, (l1, l2) = len(columns.norms), float(_FEW_COLUMNS), penalties[0]
    if columns.is_sparse:
        few *= _ON_A_PATH if len(penalties) > 1 and not l2 else _ALONE
    if size <= few or size**2 <= _SQUARE_PER_ENTRY * columns.n_entries:
        return False
    return bool(l1 > _CLEAR * np.median(columns.norms) * np.linalg.norm(target))


def descend_iteratively(
    columns: Columns, target: Floats, penalty: Floats, start: Floats, slack: float
) -> Floats:
    """The slopes for one ``(l1, l2)``. The conditions may be missed by ``slack`` times l1."""
    from scipy import sparse

    (l1, l2), slopes, damping = penalty, start.copy(), 1e-3
    if not columns.is_sparse:
        columns = columns._replace(matrix=entries_of(sparse.csc_array(columns.matrix)))
    squares = columns.norms**2
    for _ in range(_MAX_ROUNDS):
        checkpoint()
        _sweep(columns.matrix, columns.means, squares, l1, l2, _SWEEPS, slopes, target.copy())
        gradient = columns.products(target - columns.outputs(slopes)) - l2 * slopes
        misfits = gradient - np.where(slopes, np.copysign(l1, slopes), gradient.clip(-l1, l1))
        terms = np.linalg.norm(target) + np.abs(slopes) @ columns.norms
        if (np.abs(misfits) <= 64 * EPSILON * terms * columns.norms + slack * l1).all():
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
    goal, left = _PROGRESS**2 * float(misfits**2 @ inverses), misfits.copy()
    outputs = np.empty(len(columns.roots))
    for _ in range(_MAX_DROPS):
        problem = columns.matrix, columns.means, ridge, inverses * is_free
        _conjugate_gradients(*problem, goal, _MAX_STEPS, left, step, outputs)
        checkpoint()
        if not (crosses := is_free & (step / slopes < -1)).any():
            break
        step[crosses], is_free[crosses] = -slopes[crosses], False
        left = misfits - columns.products(columns.outputs(step)) - ridge * step
    return step


@kernel
def _conjugate_gradients(
    entries: Entries,
    means: Vector,
    ridge: Vector,
    inverses: Vector,
    goal: float,
    most_steps: int,
    left: OutVector,
    solution: OutVector,
    outputs: OutVector,
) -> None:
    """Add to ``solution`` that of ``(X'X + diag(ridge)) b = left``, which is used up.

    Columns whose preconditioner, in ``inverses``, is zero stay out. ``outputs`` is scratch.
    """
    n_columns = len(left)
    direction, image, size = np.empty(n_columns), np.empty(n_columns), 0.0
    for j in range(n_columns):
        direction[j] = inverses[j] * left[j]
        size += left[j] * direction[j]
    for _ in range(most_steps):
        if size <= goal:
            break
        level, bend, before, size = 0.0, 0.0, size, 0.0
        for i in range(len(outputs)):
            outputs[i] = 0.0
        for j in range(n_columns):
            level += means[j] * direction[j]
            add_column(entries, j, direction[j], outputs)
        for j in range(n_columns):
            image[j] = column_dot(entries, j, outputs) - means[j] * level + ridge[j] * direction[j]
            bend += direction[j] * image[j]
        for j in range(n_columns):
            solution[j] += before / bend * direction[j]
            left[j] -= before / bend * image[j]
            size += left[j] ** 2 * inverses[j]
        for j in range(n_columns):
            direction[j] = inverses[j] * left[j] + size / before * direction[j]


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
    """Coordinate steps. ``residuals`` start as the target. Centring adds ``level`` to each row."""
    level = 0.0
    for j in range(len(slopes)):
        level += means[j] * slopes[j]
        add_column(entries, j, -slopes[j], residuals)
    for _ in range(n_sweeps):
        for j in range(len(slopes)):
            pull = means[j] * level + squares[j] * slopes[j] + column_dot(entries, j, residuals)
            slope = math.copysign(max(abs(pull) - l1, 0.0), pull) / (squares[j] + l2)
            change, slopes[j] = slope - slopes[j], slope
            level += means[j] * change
            if change != 0.0:
                add_column(entries, j, -change, residuals)
