"""The lasso and the elastic net.

With ``mean`` the weighted mean over the training rows, each target's fit minimises::

    mean((y - intercept - X @ b)**2) / 2
        + alpha * l1_ratio * sum(abs(b)) + alpha * (1 - l1_ratio) * sum(b**2) / 2

Without the middle term that is ridge, with a penalty of ``alpha`` times the total weight.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from fastcv.design.transform import SQUARES
from fastcv.models.base import Fit, GridData, LinearModel, Setting
from fastcv.models.ridge import Ridge
from fastcv.models.solvers.descent import descend
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

_GRID_SIZE = 100


@dataclass(frozen=True, repr=False)
class LassoFamily(LinearModel):
    """Models with a penalty on absolute coefficients."""

    alpha: Setting | None = None
    _: KW_ONLY
    fit_intercept: bool = True

    path_setting: ClassVar[str] = "alpha"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("alpha")

    @property
    def fits_targets_apart(self) -> bool:  # type: ignore[override]
        return not self.needs_grid

    @property
    def l1_share(self) -> float:
        return getattr(self, "l1_ratio", 1.0)

    def fit_sets(self, train: Summaries) -> Fit:
        def fit_sparse(penalties: Floats) -> Floats:
            moments = Moments(train, self.design)
            return moments.coefficients(descend(train, moments, penalties))

        def fit_ridge(alphas: Floats) -> Floats:
            return Ridge(alphas, **self.design._asdict()).fit_sets(_with_unit_weight(train)).coefs

        return Fit(self.fit_path(fit_sparse, fit_ridge))

    def fit_path(
        self, fit_sparse: Callable[[Floats], Floats], fit_ridge: Callable[[Floats], Floats]
    ) -> Floats:
        """As in `Fit`, from the fits for rows of ``(l1, l2)``, and for alphas with no l1."""
        # Strongest first, so that each fit starts from a sparser one nearby.
        alphas, share = np.array(sorted(set(self.path_values), reverse=True)), self.l1_share
        n_sparse, parts = np.count_nonzero(alphas * share), []
        if n_sparse:
            parts.append(fit_sparse(np.outer(alphas[:n_sparse], [share, 1 - share])))
        if n_sparse < len(alphas):
            parts.append(fit_ridge(alphas[n_sparse:]))
        coefs = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if alphas.tolist() == list(self.path_values):
            return coefs
        places = np.searchsorted(-alphas, -np.array(self.path_values))
        by_alpha = coefs.reshape(len(coefs), len(alphas), -1).take(places, axis=1)
        return by_alpha.reshape(len(coefs), -1, coefs.shape[2])

    def entry_penalties(self, moments: Moments) -> Floats:
        """For each column of one set, the alpha below which it would join an empty fit."""
        entries: Floats = np.abs(moments.cross[0]).max(axis=0) / moments.weights[0] / self.l1_share
        return entries

    def grid(self, train: GridData) -> Iterable[Any]:
        total = train.summary()
        if self.l1_share == 0:
            return self.ridge_grid(train, total.weights[0] * total.origin.weight_unit)
        moments = Moments(total, self.design)
        squares = moments.stats[0, SQUARES, : moments.n_columns]
        return self.grid_below(self.entry_penalties(moments), squares, train.n_rows)

    def ridge_grid(self, train: GridData, weight: float) -> Iterable[Any]:
        """The grid with no lasso share, for rows of this total weight."""
        return [alpha / weight for alpha in Ridge().grid(train)]

    def grid_below(self, entries: Floats, squares: Floats, n_rows: int) -> Iterable[Any]:
        """The grid, from each column's entry penalty and its sum of squares."""
        if not entries.any():
            return [1.0]
        # Go further down when columns are in smaller units than the first one to join.
        depth = np.sqrt(squares[squares > 0].min()) / np.sqrt(squares[entries.argmax()])
        depth = depth * 1e-4 if len(entries) < n_rows else min(depth * 1e-2, 1e-3)
        return np.geomspace(entries.max(), entries.max() * depth, _GRID_SIZE)


def _with_unit_weight(train: Summaries) -> Summaries:
    """The same sets with weights that sum to 1, so that one penalty serves them all."""
    origin = copy.copy(train.origin)
    origin.weight_unit = 1.0
    weights = train.weights[:, None, None]
    matrices = train.matrices / (np.sqrt(weights) if train.factored else weights)
    matrices[:, -1] = train.matrices[:, -1] / weights[:, 0]
    return Summaries(matrices, origin, train.factored)


@dataclass(frozen=True, repr=False)
class Lasso(LassoFamily):
    """Least squares with a penalty on absolute coefficients, which sets some of them to zero.

    Parameters
    ----------
    alpha : float or sequence of float, optional
        On scikit-learn's scale; 0 is least squares. A sequence gives candidates; left out, a grid
        from the data.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7]
    >>> fastcv.cross_validate(X, y, fastcv.Lasso(0.5), method="loo").coef.round(6)
    array([1.6, 0. ])
    """


@dataclass(frozen=True, repr=False)
class ElasticNet(LassoFamily):
    """Least squares with a mix of the lasso's penalty and ridge's.

    Parameters
    ----------
    alpha : float or sequence of float, optional
        As for `Lasso`.
    l1_ratio : float or sequence of float, default 0.5
        The lasso's share of the penalty, from 0 to 1. A sequence gives candidates.
    columns, fit_intercept, standardize, impute, degree
        As for `Lasso`.

    Examples
    --------
    >>> import fastcv
    >>> model = fastcv.ElasticNet([0.1, 1], l1_ratio=[0.2, 0.8])
    >>> fastcv.select([0, 1, 2, 3], [1, 3, 5, 7], model, method="loo").model
    ElasticNet(alpha=0.1, l1_ratio=0.8)
    """

    l1_ratio: Setting = 0.5

    other_settings: ClassVar[tuple[str, ...]] = ("l1_ratio",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("l1_ratio", most=1)
