"""Ridge from a triangular factor, for one penalty or for all at once.

With ``factor = U diag(s) V'`` the slopes are ``V diag(s / (s^2 + alpha)) U' y``. Ridge cannot
rescale its columns, so the decomposition must be accurate in the user's units, however mixed.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from fastcv.errors import ConvergenceError
from fastcv.models.solvers.cholesky import solve_in_place
from fastcv.models.solvers.tridiagonal import solve_paths
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.dependence import Reduced
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import MAX_GROWTH, Summaries

_FEW_OUTPUTS = 128  # Up to here, it pays to do without the eigenvectors.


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


def graded_svd(factor: Floats) -> tuple[Floats, Floats, Floats]:
    """``U, s, V`` of a square matrix, with small singular values as accurate as large ones."""
    left, values, right = np.linalg.svd(factor)
    if len(values) < 2 or values[0] <= MAX_GROWTH * values[-1]:
        return left, values, right.T
    # One-sided Jacobi is slower, but blind to the scale of rows and columns.
    values, left, right, scales, _, info = lapack.dgejsv(factor, joba=2, jobr=0, jobp=0)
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
    slopes, failed = solve_paths(factors, cross, alphas)
    if len(failed):
        slopes[failed] = _spectra(factors[failed], cross[failed]).slopes(alphas)
    return slopes, ranks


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
    penalty = np.sqrt(alpha) * np.eye(rank, rank + n_targets)
    rows = np.vstack([np.hstack([reduced.factor, reduced.rotated]), penalty])
    # With the larger of each pair of rows on top, the smaller keeps its digits.
    swap = np.flatnonzero(np.sqrt(alpha) > np.abs(reduced.factor.diagonal()))
    rows[swap], rows[swap + rank] = rows[swap + rank], rows[swap]
    triangle = qr(rows, mode="r", check_finite=False)[0][:rank]
    return reduced._replace(factor=triangle[:, :rank], rotated=triangle[:, rank:])


def stable_slopes(reduced: Reduced, alphas: Floats) -> Floats:
    """The slopes for each penalty and target, of shape ``(penalties * t, p)``."""
    if len(alphas) > 1 or len(reduced.factor) == 0:
        return spectrum_of_problem(reduced).slopes(alphas)
    factor, rotated, _, _ = penalised(reduced, alphas[0])
    return reduced.expand(solve_triangular(factor, rotated, check_finite=False)).T
