"""The leading eigenvectors of X'X, and least squares along the first few of them.

Rounding changes X'X by about ``eps * e[0]``, for eigenvalues ``e`` in falling order. The span of
the first k axes then turns by that over the gap ``e[k - 1] - e[k]``, and the slope along axis k
changes by that over ``e[k - 1]``. A decomposition of X itself has the roots of those ratios.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from fastcv.design.transform import EPSILON, MAGNITUDE
from fastcv.models.solvers.spectrum import Spectrum, spectrum_of_problem
from fastcv.runtime.compile import Bools, Floats
from fastcv.summaries.dependence import Reduced
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import problems_of
from fastcv.summaries.summary import MAX_GROWTH, Summaries, require_digits

_MAX_TURN = 100 * MAX_GROWTH  # Close eigenvalues are common, so these are held to 9 digits.
_MOST_TIERS = 4  # More would cost as much as the stable route.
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
    if n_axes == 0:
        return Spectrum(moments.gram[..., :0], magnitudes[:, :0], moments.cross[..., :0])
    values, vectors = _leading(moments.symmetric_gram(), n_axes)
    is_live = np.arange(n_axes + 1) < np.count_nonzero(magnitudes, axis=1)[:, None]
    values, is_live = values * is_live, is_live[:, :-1]
    sizes = np.maximum(values[:, :1], magnitudes.max(axis=1, keepdims=True))
    require_digits((_judge(values, sizes, counts)[0] | ~is_live).all())
    eigenvalues, directions = values[:, :-1], vectors * is_live[:, None]
    return Spectrum(directions, eigenvalues, moments.cross @ directions)


def stable_axes(reduced: Reduced, n_axes: int) -> Spectrum:
    """One training set's axes by the stable route, with zeros past its rank."""
    parts = (part[..., :n_axes] for part in spectrum_of_problem(reduced))
    missing = max(0, n_axes - len(reduced.factor))
    return Spectrum(*(np.pad(part, [(0, 0)] * (part.ndim - 1) + [(0, missing)]) for part in parts))


def axes_of_rows(X: Floats, y: Floats, counts: tuple[int, ...], magnitudes: Floats) -> Spectrum:
    """One training set's axes, a *tier* at a time, from the smaller of X'X and XX'.

    A tier is as many axes as that square determines. They are then taken out of X, so that their
    rounding does not drown the next.
    """
    n_axes = min(max(counts), len(X), int(np.count_nonzero(magnitudes)))
    axes, rest, floor, remaining = np.empty((X.shape[1], 0)), X, 0.0, magnitudes
    for _ in range(_MOST_TIERS):
        if (n_found := axes.shape[1]) == n_axes:
            break
        if n_found:
            rest = X - X @ axes @ axes.T
            remaining = magnitudes * np.maximum(1 - np.vecdot(axes, axes), EPSILON)
        is_wide = len(X) <= X.shape[1]
        square = rest @ rest.T if is_wide else rest.T @ rest
        (values,), (vectors,) = _leading(square[None], n_axes - n_found)
        sizes = np.maximum(max(values[0], floor), np.sqrt(remaining.max() * values[:-1].clip(0)))
        is_clear, can_end = _judge(values, sizes, [count - n_found for count in counts])
        ends = np.flatnonzero(np.logical_and.accumulate(is_clear) & can_end)
        require_digits(len(ends) > 0)
        tier = vectors[:, : 1 + ends[-1]]
        axes = np.linalg.qr(np.hstack([axes, rest.T @ tier if is_wide else tier]))[0]
        floor = max(floor, EPSILON * MAX_GROWTH * values[0])
    require_digits(axes.shape[1] == n_axes)
    # Their outputs are only nearly orthogonal. Making them so keeps the span of the first k.
    left, triangle = np.linalg.qr(X @ axes)
    lengths = triangle.diagonal()
    directions = np.linalg.solve((triangle / lengths[:, None]).T, axes.T).T
    return Spectrum(directions, lengths**2, y.T @ left * lengths)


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


def _leading(squares: Floats, n_axes: int) -> tuple[Floats, Floats]:
    """A stack's first eigenvalues (n, k + 1), with 0 past the last, and vectors (n, size, k)."""
    size = squares.shape[1]
    if size > max(100, _FEW_AXES * n_axes):
        wanted = (size - n_axes - 1, size - 1)
        found = (eigh(each, subset_by_index=wanted, check_finite=False) for each in squares)
        values, vectors = map(np.array, zip(*found, strict=True))
    else:
        values, vectors = np.linalg.eigh(squares)
    values = np.pad(values[:, ::-1], [(0, 0), (0, 1)])[:, : n_axes + 1]
    return values, vectors[:, :, ::-1][:, :, :n_axes]


def _judge(values: Floats, sizes: Floats, counts: Sequence[int]) -> tuple[Bools, Bools]:
    """Given errors relative to ``sizes``: which axes are clear, and which apart from the next.

    One at which any of the ``counts`` ends is clear only if it is apart.
    """
    is_apart = sizes < _MAX_TURN * -np.diff(values)
    is_cut = np.array([count in counts for count in range(1, values.shape[-1])])
    return (sizes < MAX_GROWTH * values[..., :-1]) & (is_apart | ~is_cut), is_apart
