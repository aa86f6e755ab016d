"""The columns in a lasso fit, and the triangle R with ``R'R = X'X + l2 I`` on those columns.

A column that depends on the members joins with a pivot at the level of rounding. The next direct
solve then moves almost purely along the null direction, until a member reaches zero and leaves.

A new member x adds the column ``c = inv(R') X'x`` and the pivot ``sqrt(x'x + l2 - c'c)``. When one
leaves, plane rotations make R a triangle again. Either takes about ``size^2`` products.
"""

import math
from typing import NamedTuple

from fastcv.design.transform import EPSILON
from fastcv.models.solvers.cholesky import estimate_growth
from fastcv.runtime.blas import LOWER, dpotrf
from fastcv.runtime.compile import Floats, Ints, Pointer, inner
from fastcv.runtime.memory import at
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.summary import MAX_GROWTH

N_MEMBERS, N_FACTORED = range(2)


class Objective(NamedTuple):
    """``|y - X b|^2 / 2 + l1 |b|_1 + l2 |b|^2 / 2``, for p columns.

    ``gram`` is X'X and ``cross`` is X'y. ``columns`` is a factor's X, transposed to (p, height);
    ``height`` is 0 when there are only cross-products. ``norms`` and ``target_norm`` are the sizes
    that rounding errors are relative to, and ``noise`` is each column's own error.
    """

    gram: Pointer
    cross: Pointer
    columns: Pointer
    norms: Pointer
    noise: Pointer
    target_norm: float
    l1: float
    l2: float
    p: int
    height: int


class ActiveSet(NamedTuple):
    """A fit in progress. ``triangle`` (p, p) covers the first ``counts[N_FACTORED]`` members.

    ``gradient`` is ``X' residual``. Only factors have a ``residual``. The last three are scratch.
    """

    counts: Pointer
    members: Pointer
    triangle: Pointer
    slopes: Pointer
    gradient: Pointer
    residual: Pointer
    step: Pointer
    work: Pointer
    remainder: Pointer


N_VECTORS = 6


@inner
def active_set_in(counts: Ints, members: Ints, triangle: Floats, vectors: Floats) -> ActiveSet:
    """A view of arrays that outlive a kernel call."""
    n = vectors.shape[1]
    fit = at(vectors, 0), at(vectors, n), at(vectors, 2 * n)
    scratch = at(vectors, 3 * n), at(vectors, 4 * n), at(vectors, 5 * n)
    return ActiveSet(at(counts, 0), at(members, 0), at(triangle, 0), *fit, *scratch)


@inner
def solve_transposed(triangle: Pointer, stride: int, values: Pointer, size: int) -> None:
    for i in range(size):
        row = at(triangle, i * stride + i)
        values[i] /= row[0]
        subtract(at(values, i + 1), values[i], at(row, 1), size - i - 1)


@inner
def solve(triangle: Pointer, stride: int, values: Pointer, size: int) -> None:
    for i in range(size - 1, -1, -1):
        row = at(triangle, i * stride + i)
        values[i] = (values[i] - dot(at(row, 1), at(values, i + 1), size - i - 1)) / row[0]


@inner
def is_well_conditioned(objective: Objective, active: ActiveSet) -> bool:
    """Whether cross-products determine the members' slopes to enough digits."""
    size, sizes = active.counts[N_MEMBERS], active.step
    for i in range(size):
        sizes[i] = objective.norms[active.members[i]] ** 2 + objective.l2
    growth = estimate_growth(active.triangle, objective.p, sizes, size, active.work)
    return bool(size == 0 or growth <= MAX_GROWTH)


@inner
def factor_afresh(objective: Objective, active: ActiveSet) -> None:
    """For a new ``l2``. Where Cholesky is too coarse, leave the members to ``factor_next``."""
    p, size, members = objective.p, active.counts[N_MEMBERS], active.members
    for i in range(size):
        row, products = at(active.triangle, i * p), at(objective.gram, members[i] * p)
        for k in range(i, size):
            row[k] = products[members[k]]
        row[i] += objective.l2
    if size and (
        dpotrf(LOWER, size, active.triangle, p) != 0 or not is_well_conditioned(objective, active)
    ):
        active.counts[N_FACTORED] = 0


@inner
def factor_next(objective: Objective, active: ActiveSet) -> bool:
    """Extend the triangle by one member. Returns whether it is clearly independent of the rest."""
    p, size, column = objective.p, active.counts[N_FACTORED], active.step
    new = active.members[size]
    whole = objective.gram[new * p + new] + objective.l2
    if objective.height:
        pivot = max(_orthogonalise(objective, active), EPSILON**2 * whole)
    else:
        for i in range(size):
            column[i] = objective.gram[new * p + active.members[i]]
        solve_transposed(active.triangle, p, column, size)
        pivot = max(whole - dot(column, column, size), EPSILON * whole)
    column[size] = math.sqrt(pivot)
    for i in range(size + 1):
        active.triangle[i * p + size] = column[i]
    active.counts[N_FACTORED] += 1
    return bool(whole < MAX_GROWTH * pivot)


@inner
def _orthogonalise(objective: Objective, active: ActiveSet) -> float:
    """Put the triangle's next column in ``step``, and return its pivot, squared.

    The pivot is measured on what is left of the column, where a difference of squares would cancel.
    """
    p, height, size = objective.p, objective.height, active.counts[N_FACTORED]
    members, mix, change, remainder = active.members, active.step, active.work, active.remainder
    for i in range(height):
        remainder[i] = objective.columns[members[size] * height + i]
    for i in range(size):
        mix[i] = 0.0
    for _ in range(3):  # Each pass removes what rounding left of the last.
        for i in range(size):
            column = at(objective.columns, members[i] * height)
            change[i] = dot(column, remainder, height) - objective.l2 * mix[i]
        solve_transposed(active.triangle, p, change, size)
        solve(active.triangle, p, change, size)
        for i in range(size):
            mix[i] += change[i]
            subtract(remainder, change[i], at(objective.columns, members[i] * height), height)
    pivot = dot(remainder, remainder, height) + objective.l2 * (1 + dot(mix, mix, size))
    for i in range(size):
        mix[i] = dot(at(active.triangle, i * p + i), at(mix, i), size - i)
    return pivot


@inner
def drop_member(active: ActiveSet, p: int, place: int) -> None:
    """Remove a member's column, and rotate the rows below it back into a triangle."""
    size = active.counts[N_MEMBERS] = active.counts[N_FACTORED] = active.counts[N_MEMBERS] - 1
    for i in range(place, size):
        active.members[i] = active.members[i + 1]
    for i in range(size + 1):
        row = at(active.triangle, i * p)
        for k in range(max(place, i - 1), size):
            row[k] = row[k + 1]
    for i in range(place, size):
        upper, lower = at(active.triangle, i * p), at(active.triangle, (i + 1) * p)
        length = math.hypot(upper[i], lower[i])
        cos, sin = upper[i] / length, lower[i] / length
        for k in range(i, size):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]
