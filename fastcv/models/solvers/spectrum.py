"""Ridge from a triangular factor, for one penalty or for all at once.

With ``factor = U diag(s) V'`` the slopes are ``V diag(s / (s^2 + alpha)) U' y``. Ridge cannot
rescale its columns, so the decomposition must be accurate in the user's units, however mixed.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from fastcv.errors import ConvergenceError
from fastcv.models.solvers.cholesky import solve_in_place
from fastcv.models.solvers.lanczos import FEW_COLUMNS, short_path
from fastcv.models.solvers.tridiagonal import solve_paths
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.dependence import Reduced, invert_triangle
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import MAX_GROWTH, Summaries

_NEAR, _NEAR_IF_SQUARED = 1e3, 30.0  # Singular values this near the largest keep 13 digits.
_DWARFS = 10  # A pivot's ratio to a singular value.
_WIDEST = 1e12  # Past this range, the small values' rounding would show in the large ones.
_FEW_OUTPUTS = 128  # Up to here, it pays to do without the eigenvectors.
# So many Cholesky factors cost as much as a tridiagonal form, and as a graded SVD.
_FEW_ALPHAS, _MANY_ALPHAS = 6, 128
_BLOCK = 32  # Columns that a QR step takes at once.
_MANY_COLUMNS = 200  # With fewer, the calls cost as much as the factors.


class Spectrum(NamedTuple):
    """Eigenvectors (..., p, r) and eigenvalues (..., r) of X'X, and X'y in them (..., t, r)."""

    directions: Floats
    eigenvalues: Floats
    projections: Floats

    def of_set(self, index: int) -> "Spectrum":
        return Spectrum(*(stack[index] for stack in self))

    def slopes(self, alphas: Floats) -> Floats:
        """The slopes for each penalty and target, of shape ``(..., penalties * t, p)``."""
        shrunk = self.eigenvalues[..., None, None, :] + alphas[:, None, None]
        weights = self.projections[..., None, :, :] / shrunk
        *sets, n_alphas, n_targets, rank = weights.shape
        return weights.reshape(*sets, n_alphas * n_targets, rank) @ self.directions.swapaxes(-1, -2)


def graded_svd(factor: Floats, alpha: float = 0.0) -> tuple[Floats, Floats, Floats]:
    """``U, s, V`` of an upper triangle, with ``s^2 + alpha`` as accurate for small s as large."""
    pivots, floor = np.abs(factor.diagonal()), np.sqrt(alpha)
    if pivots.max(initial=0) <= MAX_GROWTH * max(pivots.min(initial=np.inf), floor):
        left, values, right = np.linalg.svd(factor)
        if len(values) < 2 or values[0] <= MAX_GROWTH * max(values[-1], floor):
            return left, values, right.T
    return svd_by_inverse(factor)


def svd_by_inverse(factor: Floats, may_square: bool = False) -> tuple[Floats, Floats, Floats]:
    """For a triangle whose range is due to its columns' units. V's small entries keep their digits.

    An SVD is accurate near its largest values, so the inverse's gives the small ones, which are
    most as a rule. The others lie along the rest of U. If it ``may_square`` the inverse, that is
    quicker, but gives fewer of them.
    """
    pivots = np.abs(factor.diagonal())
    if pivots.max() > _WIDEST * pivots.min():
        return _jacobi_svd(factor)
    inverse = invert_triangle(factor)
    if not (np.abs(factor).max(axis=0) * np.abs(inverse).max(axis=1)).max() < MAX_GROWTH:
        return _jacobi_svd(factor)
    if may_square:
        inverse *= pivots.min()  # So that no square overflows.
        squares, left = np.linalg.eigh(inverse.T @ inverse)
        inverses, near = np.sqrt(squares.clip(0)) / pivots.min(), _NEAR_IF_SQUARED
    else:
        _, inverses, left = np.linalg.svd(inverse)
        inverses, left, near = inverses[::-1], left[::-1].T, _NEAR
    n_large = np.count_nonzero(inverses < inverses[-1] / near)
    rest, left, values = left[:, :n_large], left[:, n_large:], 1 / inverses[n_large:]
    right = solve_triangular(factor, left * values, check_finite=False)
    if not rest.size:
        return left, values, right
    others, large, turn = _jacobi_svd(factor.T @ rest)
    rest = rest @ turn
    for own, image, value in zip(others.T, rest.T, large, strict=True):
        # Its entries for yet larger columns are tiny, and ``factor @ own`` gives them their digits.
        if top := np.flatnonzero(pivots > _DWARFS * value).max(initial=-1) + 1:
            side = value * image[:top] - factor[:top, top:] @ own[top:]
            own[:top] = solve_triangular(factor[:top, :top], side, check_finite=False)
    return np.hstack([rest, left]), np.append(large, values), np.hstack([others, right])


def _jacobi_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Several times slower, but blind to the scale of rows and columns."""
    values, left, right, scales, _, info = lapack.dgejsv(matrix, joba=2, jobr=0, jobp=0)
    if info != 0:
        raise ConvergenceError("The singular value decomposition did not converge.")
    return left, values * (scales[0] / scales[1]), right


def spectrum_of_problem(reduced: Reduced) -> Spectrum:
    left, values, right = graded_svd(reduced.factor)
    return Spectrum(reduced.expand(right), values**2, reduced.rotated.T @ left * values)


def built_in_penalty(train: Summaries, alphas: Floats) -> float:
    """What a path adds to X'X before decomposing it. Its least penalty may keep that accurate."""
    return 0.0 if train.origin.counts_rank else float(alphas.min())


def spectra_of(train: Summaries, moments: Moments, alpha: float) -> tuple[Spectrum, Ints]:
    """Each training set's spectrum of ``X'X + alpha I``, and its rank. ``moments`` is used up."""
    cross = moments.cross.copy()
    ranks = solve_in_place(train, moments, alpha)[1]
    return _spectra(moments.gram, cross), ranks


def path_slopes(train: Summaries, moments: Moments, alphas: Floats) -> tuple[Floats, Ints]:
    """Each training set's slopes along a path, and its rank. ``moments`` is used up."""
    cross, least = moments.cross.copy(), built_in_penalty(train, alphas)
    ranks, factors, alphas = solve_in_place(train, moments, least)[1], moments.gram, alphas - least
    if moments.n_columns == 0 or len(alphas) * cross.shape[1] > max(
        _FEW_OUTPUTS, moments.n_columns
    ):
        return _spectra(factors, cross).slopes(alphas), ranks
    if moments.n_columns <= FEW_COLUMNS:
        return _whole_paths(factors, cross, alphas), ranks
    paths = []
    for factor, own in zip(factors, cross, strict=True):
        path = short_path(factor, own, alphas)
        paths.append(_whole_paths(factor[None], own[None], alphas)[0] if path is None else path)
    return np.array(paths), ranks


def _whole_paths(factors: Floats, cross: Floats, alphas: Floats) -> Floats:
    if factors.shape[1] > _MANY_COLUMNS and len(alphas) <= _FEW_ALPHAS:
        return _one_by_one(factors, cross, alphas)
    slopes, failed = solve_paths(factors, cross, alphas)
    if len(failed) and factors.shape[1] > _MANY_COLUMNS / 4 and len(alphas) <= _MANY_ALPHAS:
        slopes[failed] = _one_by_one(factors[failed], cross[failed], alphas)
    elif len(failed):
        slopes[failed] = _spectra(factors[failed], cross[failed]).slopes(alphas)
    return slopes


def _one_by_one(factors: Floats, cross: Floats, alphas: Floats) -> Floats:
    """By a Cholesky factor for each alpha, which is blind to the columns' units."""
    slopes, size = [], factors.shape[1]
    for factor, own in zip(factors, cross, strict=True):
        gram = factor.T @ factor
        for alpha in alphas:
            lower = factor.T
            if alpha:
                shifted = gram.copy()
                shifted.flat[:: size + 1] += alpha
                lower = cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)[0]
            slopes.append(cho_solve((lower, True), own.T, check_finite=False).T)
    return np.reshape(slopes, (len(factors), -1, size))


def _spectra(factors: Floats, cross: Floats) -> Spectrum:
    eigenvalues, directions = np.linalg.eigh(factors.swapaxes(1, 2) @ factors)
    if factors.shape[1]:
        for k in np.flatnonzero(eigenvalues[:, -1] > MAX_GROWTH * eigenvalues[:, 0]):
            _, values, directions[k] = graded_svd(factors[k])
            eigenvalues[k] = values**2
    return Spectrum(directions, eigenvalues, cross @ directions)


def penalised(reduced: Reduced, alpha: float) -> Reduced:
    """The problem with rows added, so that its least-squares solution is the ridge one."""
    rank, n_targets = reduced.rotated.shape
    if alpha == 0 or rank == 0:
        return reduced
    upper = np.hstack([reduced.factor, reduced.rotated])
    lower = np.sqrt(alpha) * np.eye(rank, rank + n_targets)
    # With the larger of each pair of rows on top, the smaller keeps its digits.
    swap = np.sqrt(alpha) > np.abs(reduced.factor.diagonal())
    upper[swap], lower[swap] = lower[swap], upper[swap]
    block = min(rank, _BLOCK)
    factor, *reflections, _ = lapack.dtpqrt(rank, block, upper[:, :rank], lower[:, :rank])
    rotated = lapack.dtpmqrt(rank, *reflections, upper[:, rank:], lower[:, rank:], trans="T")[0]
    return reduced._replace(factor=factor, rotated=rotated)


def stable_slopes(reduced: Reduced, alphas: Floats) -> Floats:
    """The slopes for each penalty and target, of shape ``(penalties * t, p)``."""
    rank = len(reduced.factor)
    most_alphas = _FEW_ALPHAS if rank > _MANY_COLUMNS / 4 else 1  # Each takes a QR factor.
    if rank == 0 or len(alphas) > most_alphas:
        return spectrum_of_problem(reduced).slopes(alphas)
    problems = (penalised(reduced, alpha) for alpha in alphas)
    slopes = [solve_triangular(each.factor, each.rotated, check_finite=False) for each in problems]
    return reduced.expand(np.hstack(slopes)).T
