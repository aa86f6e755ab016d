"""The elastic net by greedy coordinate descent, finished by direct solves.

It minimises ``|y - X b|^2 / 2 + l1 |b|_1 + l2 |b|^2 / 2``, each fit starting from the last one.
With ``g = X'(y - X b) - l2 b``, the duality gap is zero exactly when ``g = l1 sign(b)`` where ``b``
is not zero, and ``|g| <= l1`` elsewhere. Coordinate steps bring in the columns that break the
second condition. A direct solve then meets the first, or stops where a slope reaches zero and drops
that column. Every move lowers the objective and no set of signs is solved twice, so the search ends
however correlated the columns are.

Both conditions are held to the rounding error of each column. One tolerance on the gap as a whole
would overlook columns in small units, and could never be met beside columns in large ones.
"""

import math

import numpy as np

from fastcv.design.transform import EPSILON, MAGNITUDE
from fastcv.errors import ConvergenceError
from fastcv.models.solvers.active_set import (
    N_FACTORED,
    N_MEMBERS,
    N_VECTORS,
    ActiveSet,
    Objective,
    active_set_in,
    drop_member,
    factor_afresh,
    factor_next,
    is_well_conditioned,
    solve,
    solve_transposed,
)
from fastcv.models.solvers.columns import Columns
from fastcv.models.solvers.factors import factor_rows
from fastcv.runtime.compile import (
    Floats,
    Matrix,
    OutIndices,
    OutMatrix,
    OutStack,
    Pointer,
    Stack,
    inner,
    kernel,
)
from fastcv.runtime.limits import require_memory
from fastcv.runtime.memory import at
from fastcv.runtime.threads import checkpoint
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries, TooFewDigitsError

_WORKING, _SOLVED, _FAILED = range(3)
_N_SOLVED, _N_ROUNDS = 2, 3  # Places in ``counts``, after those of the active set.
_WORK_PER_CALL = 200_000_000  # Multiply-adds between two chances for Ctrl-C.
_MAX_NEWCOMERS = 32
_LARGEST_PENALTY = 1e300


def descend(train: Summaries, moments: Moments, penalties: Floats) -> Floats:
    """Slopes (n, penalties * t, p) for rows of ``(l1, l2)``, per unit weight, strongest first."""
    n_sets, n_targets, p = moments.cross.shape
    factors, noise = np.empty((n_sets, p + n_targets, 0)), np.empty((n_sets, 0))
    if train.factored:
        factors, noise = factor_rows(train, moments).swapaxes(1, 2).copy(), moments.noise
    norms = np.sqrt(moments.stats[:, MAGNITUDE])
    by_set = np.minimum(penalties * moments.weights[:, None, None], _LARGEST_PENALTY)
    return _solve((moments.symmetric_gram(), moments.cross, factors, norms, noise, by_set))


def descend_on_roots(roots: Floats, targets: Floats) -> Floats:
    """Slopes (n, p) for ``l1 = 1``, with X in ``roots`` (n, p, p) and y in ``targets`` (n, p)."""
    columns = np.concatenate([roots.mT, targets[:, None]], axis=1)
    products, norms = (
        (columns[:, :-1] @ roots, targets[:, None] @ roots),
        np.linalg.norm(columns, axis=2),
    )
    rest = norms, 4 * EPSILON * norms, np.tile([1.0, 0.0], (len(roots), 1, 1))
    try:
        return _solve((*products, np.empty((*norms.shape, 0)), *rest))[:, 0]
    except TooFewDigitsError:
        return _solve((*products, np.ascontiguousarray(columns), *rest))[:, 0]


def descend_from(
    columns: Columns, gram: Floats, target: Floats, penalties: Floats, start: Floats
) -> Floats:
    """Slopes (penalties, p) for some ``columns`` and their ``gram``, from the slopes ``start``."""
    products = gram[None], columns.products(target)[None, None]
    norms = np.append(columns.norms, np.linalg.norm(target))[None]
    rest = norms, columns.noise[None], penalties[None]
    try:
        return _solve((*products, np.empty((*norms.shape, 0)), *rest), start)[0, :]
    except TooFewDigitsError:
        what = f"A lasso on {len(gram):,} nearly dependent columns"
        require_memory(3 * len(target) * len(gram), what, "Use a larger alpha.")
        rows = np.column_stack([columns.dense(), target])
        factor = np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > norms.size else rows
        return _solve((*products, np.ascontiguousarray(factor.T[None]), *rest), start)[0, :]


def _solve(
    data: tuple[Floats, Floats, Floats, Floats, Floats, Floats], start: Floats | float = 0.0
) -> Floats:
    (n_sets, n_targets, p), factors, penalties = data[1].shape, data[2], data[5]
    slopes = np.zeros((n_sets, penalties.shape[1] * n_targets, p))
    slopes[:, :n_targets] = start
    vectors = np.empty((N_VECTORS, max(p, factors.shape[2])))
    state = (np.zeros(4, np.int64), np.empty(p, np.int64), np.empty((p, p)), vectors)
    while (status := _descend(*data, *state, slopes)) == _WORKING:
        checkpoint()
    if status == _SOLVED:
        return slopes
    if not factors.size:
        raise TooFewDigitsError
    raise ConvergenceError(
        "The lasso did not converge: alpha is too small for columns this close to dependent. "
        "Use a larger alpha, or alpha=0 for least squares."
    )


@kernel
def _descend(
    gram: Stack,
    cross: Stack,
    factors: Stack,
    norms: Matrix,
    noise: Matrix,
    penalties: Stack,
    counts: OutIndices,
    members: OutIndices,
    triangle: OutMatrix,
    vectors: OutMatrix,
    slopes: OutStack,
) -> int:
    """Carry on from where ``counts`` says, for a bounded time. Paths start from ``slopes``."""
    n_sets, n_targets, p = cross.shape
    height, work = factors.shape[2], 0
    active = active_set_in(counts, members, triangle, vectors)
    while counts[_N_SOLVED] < n_sets * slopes.shape[1]:
        if work > _WORK_PER_CALL:
            return _WORKING
        path, place = divmod(counts[_N_SOLVED], penalties.shape[1])
        k, t = divmod(path, n_targets)
        products = at(gram, k * p * p), at(cross, path * p)
        columns = at(factors, k * (p + n_targets) * height)
        sizes = at(norms, k * (p + n_targets)), at(noise, k * noise.shape[1]), norms[k, p + t]
        l1, l2 = penalties[k, place, 0], penalties[k, place, 1]
        objective = Objective(*products, columns, *sizes, l1, l2, p, height)
        size = counts[N_MEMBERS]
        if counts[_N_ROUNDS] == 0 and place == 0:
            _start(objective, active, t, at(slopes, (k * slopes.shape[1] + t) * p))
        if counts[_N_ROUNDS] == 0 and (place == 0 or l2 != penalties[k, place - 1, 1]):
            factor_afresh(objective, active)
            work += size**3 // 16
        status = _improve(objective, active)
        work += (size + 30) * (2 * p + 16 * height + 30) * (1 + abs(counts[N_MEMBERS] - size))
        counts[_N_ROUNDS] += 1
        if status == _FAILED or counts[_N_ROUNDS] > 200 + 50 * p:
            return _FAILED
        if status == _SOLVED:
            for j in range(p):
                slopes[k, place * n_targets + t, j] = active.slopes[j]
            counts[_N_SOLVED], counts[_N_ROUNDS] = counts[_N_SOLVED] + 1, 0
    return _SOLVED


@inner
def _start(objective: Objective, active: ActiveSet, target: int, slopes: Pointer) -> None:
    for i in range(objective.height):
        active.residual[i] = objective.columns[(objective.p + target) * objective.height + i]
    size = 0
    for j in range(objective.p):
        active.slopes[j] = 0.0
        if slopes[j] != 0.0:
            _move(objective, active, j, slopes[j])
            active.members[size] = j
            size += 1
    active.counts[N_MEMBERS] = active.counts[N_FACTORED] = size
    _update_gradient(objective, active)


@inner
def _improve(objective: Objective, active: ActiveSet) -> int:
    """One round: solve on the members, and then look for columns to bring in."""
    size = active.counts[N_MEMBERS]
    if active.counts[N_FACTORED] < size:
        factor_next(objective, active)
        return _WORKING
    for _ in range(3 if objective.height else 1):  # Repeats refine an ill-conditioned solve.
        _solve_on_members(objective, active)
        _update_gradient(objective, active)
        if active.counts[N_MEMBERS] < size:
            return _WORKING
    terms, error = objective.target_norm, 0.0
    for i in range(size):
        j = active.members[i]
        terms += abs(active.slopes[j]) * objective.norms[j]
        error = max(error, abs(_misfit(objective, active, j)) / objective.norms[j])
    if not error <= 64 * EPSILON * terms < math.inf:
        return _WORKING
    error = 4 * error + (0.0 if objective.height else 8 * EPSILON * terms)
    if _bring_in(objective, active, error):
        return _WORKING
    return _SOLVED if objective.height or _kept_digits(objective, active, error) else _FAILED


@inner
def _misfit(objective: Objective, active: ActiveSet, j: int) -> float:
    slope = active.slopes[j]
    return float(active.gradient[j] - objective.l2 * slope - math.copysign(objective.l1, slope))


@inner
def _move(objective: Objective, active: ActiveSet, j: int, change: float) -> None:
    # A residual made afresh from large slopes would carry their rounding into the gradient.
    active.slopes[j] += change
    subtract(active.residual, change, at(objective.columns, j * objective.height), objective.height)


@inner
def _update_gradient(objective: Objective, active: ActiveSet) -> None:
    p, height = objective.p, objective.height
    if height:
        for j in range(p):
            active.gradient[j] = dot(at(objective.columns, j * height), active.residual, height)
        return
    for j in range(p):
        active.gradient[j] = objective.cross[j]
    for i in range(active.counts[N_MEMBERS]):
        j = active.members[i]
        subtract(active.gradient, active.slopes[j], at(objective.gram, j * p), p)


@inner
def _solve_on_members(objective: Objective, active: ActiveSet) -> None:
    """Head for the minimum under the present signs, and drop the first slope to reach zero."""
    size, members, step = active.counts[N_MEMBERS], active.members, active.step
    for i in range(size):
        step[i] = _misfit(objective, active, members[i])
    solve_transposed(active.triangle, objective.p, step, size)
    solve(active.triangle, objective.p, step, size)
    share, first = 1.0, -1
    for i in range(size):
        reach = -active.slopes[members[i]] / step[i]
        if 0.0 < reach <= share:
            share, first = reach, i
    for i in range(size - 1, -1, -1):
        slope, change = active.slopes[members[i]], share * step[i]
        leaves = i == first or change / slope <= -1.0
        _move(objective, active, members[i], -slope if leaves else change)
        if leaves:
            drop_member(active, objective.p, i)


@inner
def _bring_in(objective: Objective, active: ActiveSet, error: float) -> bool:
    """Take coordinate steps on the columns that gain most. Returns whether there were any."""
    p, height, size = objective.p, objective.height, active.counts[N_MEMBERS]
    misfit = math.sqrt(dot(active.residual, active.residual, height))
    for _ in range(1 if height else min(1 + size // 8, _MAX_NEWCOMERS)):
        best, most = -1, 0.0
        for j in range(p):
            slack = error * objective.norms[j] + (misfit * objective.noise[j] if height else 0.0)
            excess = abs(active.gradient[j]) - objective.l1 - slack
            # Near ties go to the earlier column, so that rounding does not pick among copies.
            if active.slopes[j] == 0.0 and excess > 1.001 * most * objective.norms[j]:
                best, most = j, excess / objective.norms[j]
        if best < 0:
            break
        count = active.counts[N_MEMBERS]
        active.members[count], active.counts[N_MEMBERS] = best, count + 1
        is_clear = factor_next(objective, active)
        if count > size and not is_clear:
            # It may gain only until the members are solved again, as the copy of one does.
            active.counts[N_MEMBERS] = active.counts[N_FACTORED] = count
            break
        products, gradient = at(objective.gram, best * p), active.gradient[best]
        change = (gradient - math.copysign(objective.l1, gradient)) / (
            products[best] + objective.l2
        )
        _move(objective, active, best, change)
        subtract(active.gradient, change, products, p)
        if not is_clear:
            break
    if height and active.counts[N_MEMBERS] > size:
        _update_gradient(objective, active)
    return bool(active.counts[N_MEMBERS] > size)


@inner
def _kept_digits(objective: Objective, active: ActiveSet, error: float) -> bool:
    """Whether cross-products settle which columns are in, and their slopes."""
    for j in range(objective.p):
        slack = error * objective.norms[j]
        is_close = active.slopes[j] == 0.0 and abs(active.gradient[j]) + slack > objective.l1
        if is_close and slack > 1e-7 * objective.l1:
            return False
    return is_well_conditioned(objective, active)
