"""Decide which columns depend on others, and rewrite a problem without them.

A combination ``v`` of columns is null when ``|A v| <= |noise * v|``: it lies within the rounding of
the columns. Each column is judged in its own units. Those affect only which of several dependent
columns are kept.

A pivoted QR decomposition of ``A / noise`` gives ``A[:, dropped] = A[:, kept] @ mix``. The
minimum-norm coefficients lie in the span of the rows of A, which is that of ``[I, mix]``. In an
orthonormal basis of it the problem has full rank, and the same penalty.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, lu, qr, solve_triangular

from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.rotation import Rotation
from fastcv.summaries.summary import MAX_GROWTH


class Dependence(NamedTuple):
    """``A[:, kept] = rotation[:, :rank] @ factor`` and ``A[:, dropped] = A[:, kept] @ mix``.

    Columns in neither list are zero.
    """

    kept: Ints
    dropped: Ints
    mix: Floats
    factor: Floats
    rotation: Floats


class Reduced(NamedTuple):
    """``|A b - y|^2`` as ``|factor @ c - rotated|^2 + |leftover|^2``, for ``b = expand(c)``.

    ``factor`` is triangular, with full rank. ``basis`` multiplies by orthonormal columns that span
    A's rows, so a penalty on ``c`` is the same penalty on ``b``. It is None for the identity.
    """

    factor: Floats
    rotated: Floats
    leftover: Floats
    basis: Callable[[Floats], Floats] | None

    def expand(self, reduced: Floats) -> Floats:
        return reduced if self.basis is None else self.basis(reduced)


def invert_triangle(triangle: Floats) -> Floats:
    """The inverse of an upper triangle with no zero on its diagonal."""
    return lapack.dtrtri(triangle.T, lower=1)[0].T if len(triangle) else triangle


def _count_independent(scaled_factor: Floats) -> int:
    """How many leading columns have no null combination."""
    large = np.abs(scaled_factor.diagonal()) > 1
    size = len(large) if large.all() else int(large.argmin())
    inverse = invert_triangle(scaled_factor[:size, :size])
    with np.errstate(over="ignore", invalid="ignore"):
        clear = np.einsum("ij,ij->j", inverse, inverse) < 1
    return size if clear.all() else int(clear.argmin())


def has_full_rank(triangle: Floats, noise: Floats) -> bool:
    """Whether the columns of an upper triangle have no null combination."""
    return bool(noise.all()) and _count_independent(triangle / noise) == len(noise)


def _favour(noise: Floats) -> Floats:
    """Columns in large units are favoured. Dropped, their rounding would pass for a direction."""
    favour: Floats = np.maximum((noise / noise.max()) ** (1 / 12), 1 / 16)
    return favour


def count_rank(matrix: Floats, noise: Floats) -> int:
    """How many columns `find_dependence` would keep, for a fraction of its cost."""
    live = np.flatnonzero(np.linalg.norm(matrix, axis=0) > noise)
    if len(live) == 0:
        return 0
    favour = _favour(noise[live])
    scaled, order = qr(
        matrix[:, live] * (favour / noise[live]), mode="r", pivoting=True, check_finite=False
    )
    return _count_independent(scaled / favour[order])


def find_dependence(matrix: Floats, noise: Floats) -> Dependence:
    """Split the columns by a pivoted QR decomposition, best-known columns first."""
    live = np.flatnonzero(np.linalg.norm(matrix, axis=0) > noise)
    if len(live) == 0:
        return Dependence(live, live, np.empty((0, 0)), np.empty((0, 0)), np.eye(len(matrix)))
    favour = _favour(noise[live])
    rotation, scaled, order = qr(
        matrix[:, live] * (favour / noise[live]), pivoting=True, check_finite=False
    )
    scaled /= favour[order]
    rank = _count_independent(scaled)
    kept, dropped = live[order[:rank]], live[order[rank:]]
    factor, others = scaled[:rank, :rank] * noise[kept], scaled[:rank, rank:] * noise[dropped]
    mix = sparse_mix(factor, noise[kept], others, noise[dropped])
    return Dependence(kept, dropped, mix, factor, rotation)


def sparse_mix(factor: Floats, factor_noise: Floats, columns: Floats, noise: Floats) -> Floats:
    """Solve ``factor @ mix = columns``, with exact zeros for entries that are only noise.

    In mixed units a stray 1e-16 would tie an unrelated column into the minimum-norm solution.
    """
    if columns.size == 0:
        return columns.copy()
    factor, columns = factor / factor_noise, columns / noise
    mix: Floats = solve_triangular(factor, columns, check_finite=False)
    allowed = np.sqrt(1 + np.einsum("ij,ij->j", mix, mix))
    matters = np.abs(mix) > np.linalg.norm(invert_triangle(factor), axis=1)[:, None] * allowed / 16
    sparse = mix * matters
    misfits = columns - factor @ sparse
    is_off = np.linalg.norm(misfits, axis=0) > allowed / 16
    for j in np.flatnonzero(is_off & matters.any(axis=0) & ~matters.all(axis=0)):
        # The errors that were zeroed had been cancelling errors in the other entries.
        rotation, triangle = np.linalg.qr(factor[:, matters[:, j]])
        sparse[matters[:, j], j] += solve_triangular(triangle, rotation.T @ misfits[:, j])
        misfits[:, j] = columns[:, j] - factor @ sparse[:, j]
    # Beside large offsets the noise is a generous bound, which real entries can fit under.
    allowed = np.minimum(allowed, 1e-9 * np.linalg.norm(columns, axis=0))
    mix = np.where(np.linalg.norm(misfits, axis=0) <= allowed, sparse, mix)
    return mix * noise / factor_noise[:, None]


def _pivots(matrix: Floats) -> tuple[Ints, Ints]:
    """Orders of rows and of columns in which each QR step starts from a largest entry.

    A reflection blurs its first row. Any other first row would lose entries that are tiny because
    of their units.
    """
    order = qr(matrix, mode="raw", pivoting=True, check_finite=False)[2]
    return lu(matrix[:, order], p_indices=True, check_finite=False)[0].argsort(), order


def _reduce_clear_rows(matrix: Floats, targets: Floats, noise: Floats, most: int) -> Reduced | None:
    """`reduce_problem`, for up to ``most`` rows so clearly independent that they need no pivots.

    A factor of fewer rows than columns ends in rows of rounding, which do not count.
    """
    live = np.flatnonzero(np.linalg.norm(matrix, axis=0) > noise)
    rows = matrix.take(live, axis=1)
    rank = int((np.abs(rows) > noise[live]).any(axis=1).sum())
    has_more = (np.linalg.norm(rows[rank:], axis=0) > noise[live]).any()
    if has_more or not 0 < rank <= min(len(live), most):
        return None
    rotation = Rotation(rows[:rank])
    factor = rotation.columns[::-1, ::-1].copy()
    # Errors are relative to the rows' norms here, and not to each column's.
    size = max(np.linalg.norm(factor) / rank**0.5 / MAX_GROWTH, np.linalg.norm(noise[live]))
    with np.errstate(over="ignore", invalid="ignore"):
        if not (factor.diagonal().all() and np.linalg.norm(invert_triangle(factor / size)) < 1):
            return None

    def basis(reduced: Floats) -> Floats:
        expanded = np.zeros((len(noise), reduced.shape[1]))
        expanded[live] = rotation.back(reduced[::-1].T).T
        return expanded

    return Reduced(factor, targets[:rank][::-1].copy(), targets[rank:], basis)


def reduce_problem(matrix: Floats, targets: Floats, noise: Floats, triangular: bool) -> Reduced:
    """Restate least squares on ``matrix`` with independent columns, keeping the norm of ``b``."""
    n_columns = matrix.shape[1]
    if triangular and has_full_rank(matrix, noise):
        return Reduced(matrix, targets, targets[:0], None)
    if reduced := _reduce_clear_rows(matrix, targets, noise, n_columns - triangular):
        return reduced
    kept, dropped, mix, factor, rotation = find_dependence(matrix, noise)
    rank = len(kept)
    rotated = rotation.T @ targets
    basis = np.zeros((n_columns, rank))
    basis[kept, np.arange(rank)] = 1.0
    tied = np.flatnonzero(mix.any(axis=1))
    if len(tied):
        spanning = np.vstack([np.eye(len(tied)), mix[tied].T])
        rows, order = _pivots(spanning)
        span, triangle = qr(spanning[np.ix_(rows, order)], mode="economic", check_finite=False)
        basis[np.concatenate([kept[tied], dropped])[rows, None], tied] = span
        factor[:, tied] = factor[:, tied[order]] @ triangle.T
        rotation, factor, order = qr(factor, pivoting=True, check_finite=False)
        basis, rotated[:rank] = basis[:, order], rotation.T @ rotated[:rank]
    return Reduced(factor, rotated[:rank], rotated[rank:], basis.__matmul__)
