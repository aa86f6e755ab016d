"""Principal components regression: least squares along the axes in which X varies most."""

import contextlib
from dataclasses import dataclass

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import MAGNITUDE, SQUARES
from fastcv.models.base import Fit
from fastcv.models.component_model import ComponentModel
from fastcv.models.solvers.principal_axes import (
    axes_of_rows,
    principal_axes,
    slopes_within,
    stable_axes,
)
from fastcv.models.solvers.spectrum import Spectrum, stable_slopes
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import Problem, fit_to_factor
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError, require_digits

_FEW_COLUMNS = 50  # Their whole decomposition is as quick.


@dataclass(frozen=True, repr=False)
class PCR(ComponentModel):
    """Least squares on each training set's own principal components.

    Parameters
    ----------
    n_components : int or sequence of int, optional
        0 is the intercept alone; the rank of X, or more, is least squares. A sequence gives
        candidates; left out, every count up to 50 that the data allow.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`. Components depend on the columns' units, so standardize if those differ.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 2], [4, 1]], [1, 1, 2, 5, 5]
    >>> fastcv.select(X, y, fastcv.PCR(), method="loo").model
    PCR(n_components=2)
    """

    def fit_factor(self, factor: Floats, origin: Origin) -> Floats:
        """A few axes in tiers cost a fraction of the whole decomposition."""
        n_columns, counts = len(self.design.positions(origin.n_terms - 1)), self.path_values
        if n_columns > max(_FEW_COLUMNS, 2 * max(counts)):
            fitted, rows = fit_to_factor(factor, origin, self.design)
            magnitudes, squares = fitted.stats[0, [MAGNITUDE, SQUARES]]
            with contextlib.suppress(TooFewDigitsError):
                X, y = np.hsplit(rows, [n_columns])
                axes = axes_of_rows(X, y, counts, magnitudes[:n_columns])
                # Errors in the axes would outweigh the residuals of a near-perfect fit.
                residuals = squares[n_columns:] - _explained(axes)
                require_digits((magnitudes[n_columns:] <= MAX_GROWTH * residuals).all())
                return np.asarray(fitted.coefficients(slopes_within(axes, counts)[None])[0])
        return super().fit_factor(factor, origin)

    def fit_products(self, train: Summaries) -> Fit:
        moments = Moments(train, self.design)
        axes = principal_axes(train, moments, self.path_values)
        _require_clear_residuals(axes, moments)
        return Fit(moments.coefficients(slopes_within(axes, self.path_values)))

    def n_passes(self, n_rows: int) -> int:
        return 1 + n_rows // 32  # One product of matrices, which runs far faster than a pass.

    def solve(self, problem: Problem) -> Floats:
        axes = stable_axes(problem.reduced, min(max(self.path_values), problem.rank))
        slopes = slopes_within(axes, self.path_values)
        is_whole = np.array(self.path_values) >= problem.rank
        if is_whole.any():  # Least squares needs no axes, and keeps more digits without them.
            by_count = slopes.reshape(len(is_whole), problem.origin.n_targets, slopes.shape[-1])
            by_count[is_whole] = stable_slopes(problem.reduced, np.zeros(1))
        return problem.coefficients(slopes)

    def fit_rows(self, X: Floats, y: Floats, counts: tuple[int, ...], norms: Floats) -> Floats:
        return slopes_within(axes_of_rows(X, y, counts, norms[: X.shape[1]] ** 2), counts)


def _explained(axes: Spectrum) -> Floats:
    """Each target's squares along the axes."""
    eigenvalues = np.where(axes.eigenvalues > 0, axes.eigenvalues, np.inf)
    return np.asarray((axes.projections**2 / eigenvalues[..., None, :]).sum(axis=-1))


def _require_clear_residuals(axes: Spectrum, moments: Moments) -> None:
    """In a near-perfect fit, even small errors in the slopes outweigh the residuals."""
    of_targets = moments.stats[:, :, moments.n_columns :]
    eigenvalues = np.where(axes.eigenvalues > 0, axes.eigenvalues, np.inf)
    residuals = of_targets[:, SQUARES] - _explained(axes)
    growth = (axes.eigenvalues[:, :1] / eigenvalues).max(axis=1, keepdims=True, initial=0)
    if not (growth * of_targets[:, MAGNITUDE] <= MAX_GROWTH**2 * residuals).all():
        raise TooFewDigitsError
