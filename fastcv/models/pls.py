"""Partial least squares: least squares within a few directions; see ``components``."""

from dataclasses import dataclass

import numpy as np

from fastcv.design.transform import MAGNITUDE
from fastcv.models.base import Fit
from fastcv.models.component_model import ComponentModel
from fastcv.models.solvers.components import component_slopes
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import Problem
from fastcv.summaries.summary import Summaries


@dataclass(frozen=True, repr=False)
class PLS(ComponentModel):
    """Partial least squares regression. Many targets share their components.

    Parameters
    ----------
    n_components : int or sequence of int, optional
        0 is the intercept alone; the rank of X, or more, is least squares. A sequence gives
        candidates; left out, every count up to 50 that the data allow.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`. Targets are never scaled.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 2], [4, 1]], [1, 1, 2, 5, 5]
    >>> fastcv.select(X, y, fastcv.PLS(), method="loo").model
    PLS(n_components=2)
    """

    def fit_products(self, train: Summaries) -> Fit:
        moments = Moments(train, self.design)
        gram, norms = moments.symmetric_gram(), np.sqrt(moments.stats[:, MAGNITUDE])
        slopes = component_slopes(gram, moments.cross, self.path_values, norms, is_gram=True)
        return Fit(moments.coefficients(slopes))

    def solve(self, problem: Problem) -> Floats:
        reduced = problem.reduced  # An orthonormal change of columns leaves PLS as it is.
        factor, targets = reduced.factor[None], reduced.rotated.T[None]
        norms = np.zeros((1, problem.rank + problem.origin.n_targets))
        (slopes,) = component_slopes(factor, targets, self.path_values, norms, is_gram=False)
        return problem.coefficients(reduced.expand(slopes.T).T)

    def fit_rows(self, X: Floats, y: Floats, counts: tuple[int, ...], norms: Floats) -> Floats:
        slopes: Floats = component_slopes(X[None], y.T[None], counts, norms[None], is_gram=False)[0]
        return slopes
