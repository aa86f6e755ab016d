"""The leading eigenvectors of X'X, and least squares along the first few of them.

Rounding changes X'X by about ``eps * e[0]``, for eigenvalues ``e`` in falling order. The span of
the first k axes then turns by that over the gap ``e[k - 1] - e[k]``, and the slope along axis k
changes by that over ``e[k - 1]``. A decomposition of X itself has the roots of those ratios.
"""

import numpy as np
from scipy.linalg import eigh

from fastcv.design.transform import MAGNITUDE
from fastcv.models.solvers.spectrum import Spectrum, spectrum_of_problem
from fastcv.runtime.compile import Floats
from fastcv.summaries.dependence import Reduced
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import problems_of
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

_MAX_TURN = 100 * MAX_GROWTH  # Close eigenvalues are common, so these are held to 9 digits.
_FEW_AXES = 8  # With this many columns per axis, it pays to find only the leading ones.


def principal_axes(train: Summaries, moments: Moments, counts: tuple[int, ...]) -> Spectrum:
    """Each training set's first ``min(max(counts), p)`` axes, of its columns as ``moments`` maps.

    Past a set's rank, axes and eigenvalues are zero. Raises `TooFewDigitsError` unless
    cross-products determine the span of the first k axes, for each k in ``counts``.
    """
    n_axes = min(max(counts), moments.n_columns)
    if train.factored:
        axes = (stable_axes(each.reduced, n_axes) for each in problems_of(train, moments.design))
        return Spectrum(*map(np.array, zip(*axes, strict=True)))
    magnitudes = moments.stats[:, MAGNITUDE, : moments.n_columns]
    eigenvalues, directions = _leading(moments.symmetric_gram(), magnitudes, counts)
    return Spectrum(directions, eigenvalues, moments.cross @ directions)


def stable_axes(reduced: Reduced, n_axes: int) -> Spectrum:
    """One training set's axes by the stable route, with zeros past its rank."""
    parts = (part[..., :n_axes] for part in spectrum_of_problem(reduced))
    missing = max(0, n_axes - len(reduced.factor))
    return Spectrum(*(np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, missing)]) for part in parts))


def axes_of_rows(X: Floats, y: Floats, counts: tuple[int, ...], magnitudes: Floats) -> Spectrum:
    """One training set's axes, from the smaller of X'X and XX' if that keeps their digits."""
    n_axes = min(max(counts), *X.shape)
    try:
        if len(X) > X.shape[1]:
            (eigenvalues,), (directions,) = _leading((X.T @ X)[None], magnitudes[None], counts)
            return Spectrum(directions, eigenvalues, y.T @ X @ directions)
        (eigenvalues,), (left,) = _leading((X @ X.T)[None], magnitudes[None], counts)
        values = np.sqrt(eigenvalues)
        directions = X.T @ (left / np.where(values > 0, values, np.inf))
    except TooFewDigitsError:
        right, values, left = np.linalg.svd(X.T, full_matrices=False)
        directions, values, left = right[:, :n_axes], values[:n_axes], left[:n_axes].T
        if not max(values[0], np.sqrt(magnitudes.max())) < MAX_GROWTH * values[-1]:
            raise
    return Spectrum(directions, values**2, y.T @ left * values)


def slopes_within(axes: Spectrum, counts: tuple[int, ...]) -> Floats:
    """Least squares on the first k axes for each k in ``counts``, as ``(..., counts * t, p)``."""
    *sets, n_targets, n_axes = axes.projections.shape
    along = (
        axes.projections / np.where(axes.eigenvalues > 0, axes.eigenvalues, np.inf)[..., None, :]
    )
    is_used = np.arange(n_axes) < np.array([min(count, n_axes) for count in counts])[:, None]
    shares = is_used[:, None] * along[..., None, :, :]
    slopes: Floats = shares.reshape(*sets, len(counts) * n_targets, n_axes) @ axes.directions.mT
    return slopes


def _leading(squares: Floats, magnitudes: Floats, counts: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Eigenvalues (n, k) and vectors (n, size, k) of a stack of X'X or XX', largest first."""
    n_sets, size, _ = squares.shape
    n_axes = min(max(counts), size)
    if n_axes == 0:
        return np.zeros((n_sets, 0)), np.zeros((n_sets, size, 0))
    if size > max(100, _FEW_AXES * n_axes):
        wanted = (size - n_axes - 1, size - 1)
        found = (eigh(each, subset_by_index=wanted, check_finite=False) for each in squares)
        values, vectors = map(np.array, zip(*found, strict=True))
    else:
        values, vectors = np.linalg.eigh(squares)
    values = np.pad(values[:, ::-1], [(0, 0), (0, 1)])[:, : n_axes + 1]
    is_live = np.arange(n_axes + 1) < np.count_nonzero(magnitudes, axis=1)[:, None]
    values, is_live = values * is_live, is_live[:, :-1]
    sizes = np.maximum(values[:, :1], magnitudes.max(axis=1, keepdims=True))
    cuts = [count - 1 for count in counts if 0 < count <= n_axes]
    is_clear = sizes < MAX_GROWTH * values[:, :-1]
    is_clear[:, cuts] &= sizes < _MAX_TURN * -np.diff(values)[:, cuts]
    if (is_live & ~is_clear).any():
        raise TooFewDigitsError
    return values[:, :-1], vectors[:, :, ::-1][:, :, :n_axes] * is_live[:, None]
