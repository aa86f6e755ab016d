"""Forward selection, by modified Gram-Schmidt on any rows with a training set's cross-products.

Once some columns have entered, the others and the target are kept orthogonal to them. A column a
would then lower the squared error of the residual r by ``(a'r)^2 / a'a``, and a group of columns by
the sum of that over an orthogonal basis of it. The group that lowers it most enters next.

Each vector is followed by the *mix* of the original columns that it has become. So the residual's
mix is minus the slopes, and a vector that is no larger than its mix of the columns' rounding noise
is a null direction. Slopes are kept orthogonal to the null directions within the groups that have
entered, which makes them the minimum-norm ones, as for least squares on those columns.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcv.runtime.compile import Indices, Matrix, OutStack, Pointer, Stack, inner, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.vectors import dot, subtract

_TIE = 1e-10  # Gains this close differ only by rounding, and the earlier column enters.
_STRAY = 1e-20  # A smaller share of a null direction's squares is rounding.


class _Space(NamedTuple):
    """Vectors have ``height`` values, and then a mix of ``n_columns`` with squared ``noise``."""

    height: int
    n_columns: int
    noise: Pointer


@kernel
def select_forward(
    vectors: Stack, noise: Matrix, bounds: Indices, sizes: Indices, slopes: OutStack
) -> None:
    """Write ``slopes`` (n, sizes * t, p), for ``sizes`` that rise.

    ``vectors`` (n, p + t, height) has each set's columns and then its targets, and ``noise`` their
    squared noise. Group g is columns ``bounds[g]:bounds[g + 1]``.
    """
    (n_sets, n_vectors, height), n_columns = vectors.shape, slopes.shape[2]
    n_targets, length, widest = n_vectors - n_columns, height + n_columns, 0
    for group in range(len(bounds) - 1):
        widest = max(widest, bounds[group + 1] - bounds[group])
    memory = np.empty((n_columns + 1 + widest) * length + n_columns * n_columns + len(bounds))
    work, residual = at(memory, 0), at(memory, n_columns * length)
    trial = at(residual, length)
    nulls = at(trial, widest * length)
    has_entered = at(nulls, n_columns * n_columns)
    for k in range(n_sets):
        given = at(vectors, k * n_vectors * height)
        space = _Space(height, n_columns, at(noise, k * n_vectors))
        for t in range(n_targets):
            _start(given, n_columns + t, space, work)
            for group in range(len(bounds)):
                has_entered[group] = 0.0
            n_entered, n_nulls, least_gain = 0, 0, noise[k, n_columns + t]
            for place in range(len(sizes)):
                while n_entered < sizes[place]:
                    best = _best_group(work, bounds, has_entered, least_gain, space, trial)
                    if best < 0:
                        break
                    has_entered[best], n_entered = 1.0, n_entered + 1
                    for column in range(bounds[best], bounds[best + 1]):
                        vector = at(work, column * length)
                        if _independent_squares(vector, space) > 0.0:
                            _sweep(work, column, bounds, best, has_entered, space)
                        else:
                            _add_null(at(vector, height), given, nulls, n_nulls, space)
                            n_nulls += 1
                out = at(slopes, ((k * len(sizes) + place) * n_targets + t) * n_columns)
                for j in range(n_columns):
                    out[j] = 0.0 - residual[height + j]
                _remove_nulls(out, nulls, n_nulls, n_columns)
    keep_alive(memory)


@inner
def _start(given: Pointer, target: int, space: _Space, work: Pointer) -> None:
    """Copy the columns, each a mix of itself alone, and then the target."""
    height, n_columns, _ = space
    for j in range(n_columns + 1):
        values = at(given, (j if j < n_columns else target) * height)
        vector = at(work, j * (height + n_columns))
        for i in range(height):
            vector[i] = values[i]
        for i in range(n_columns):
            vector[height + i] = 1.0 if i == j else 0.0


@inner
def _independent_squares(vector: Pointer, space: _Space) -> float:
    """A vector's sum of squares, or 0 if that is only noise."""
    squares, noise, mix = dot(vector, vector, space.height), 0.0, at(vector, space.height)
    for j in range(space.n_columns):
        noise += mix[j] * mix[j] * space.noise[j]
    return squares if squares > noise else 0.0


@inner
def _orthogonalise(
    vectors: Pointer, count: int, to: Pointer, squares: float, space: _Space
) -> None:
    length = space.height + space.n_columns
    for j in range(count):
        vector = at(vectors, j * length)
        subtract(vector, dot(to, vector, space.height) / squares, to, length)


@inner
def _best_group(
    work: Pointer,
    bounds: Indices,
    has_entered: Pointer,
    least_gain: float,
    space: _Space,
    trial: Pointer,
) -> int:
    """The group that lowers the error most, or -1 if none does so by more than ``least_gain``."""
    length, best, best_gain = space.height + space.n_columns, -1, least_gain
    residual = at(work, space.n_columns * length)
    for group in range(len(bounds) - 1):
        count = 0 if has_entered[group] else bounds[group + 1] - bounds[group]
        members, gain = at(work, bounds[group] * length), 0.0
        if count > 1:
            for i in range(count * length):
                trial[i] = members[i]
            members = trial
        for j in range(count):
            vector = at(members, j * length)
            squares = _independent_squares(vector, space)
            if squares > 0.0:
                gain += (dot(vector, residual, space.height) / math.sqrt(squares)) ** 2
                _orthogonalise(at(vector, length), count - j - 1, vector, squares, space)
        if gain > best_gain * (1 + _TIE):
            best, best_gain = group, gain
    return best


@inner
def _sweep(
    work: Pointer, column: int, bounds: Indices, own: int, has_entered: Pointer, space: _Space
) -> None:
    """Make the residual, and the columns that are yet to enter, orthogonal to one of ``own``."""
    length = space.height + space.n_columns
    vector = at(work, column * length)
    squares = dot(vector, vector, space.height)
    for group in range(len(bounds)):
        first = column + 1 if group == own else bounds[group]
        stop = bounds[group + 1] if group + 1 < len(bounds) else first + 1  # The residual.
        if group == own or not has_entered[group]:
            _orthogonalise(at(work, first * length), stop - first, vector, squares, space)


@inner
def _add_null(mix: Pointer, given: Pointer, nulls: Pointer, n_nulls: int, space: _Space) -> None:
    """Append ``mix`` to the orthonormal ``nulls``."""
    height, n_columns, _ = space
    null, total = at(nulls, n_nulls * n_columns), 0.0
    for j in range(n_columns):
        null[j] = mix[j] ** 2 * dot(at(given, j * height), at(given, j * height), height)
        total += null[j]
    for j in range(n_columns):  # In mixed units, a stray entry would tie in an unrelated column.
        null[j] = 0.0 if 0.0 < null[j] < _STRAY * total else mix[j]
    _remove_nulls(null, nulls, n_nulls, n_columns)
    norm = math.sqrt(dot(null, null, n_columns))
    for j in range(n_columns):
        null[j] /= norm


@inner
def _remove_nulls(values: Pointer, nulls: Pointer, n_nulls: int, size: int) -> None:
    for i in range(n_nulls):
        null = at(nulls, i * size)
        subtract(values, dot(null, values, size), null, size)
