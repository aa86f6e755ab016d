"""Least squares and ridge, for numbers and for classes.

All minimise ``sum(w * (y - intercept - X @ b)**2) + alpha * sum(b**2)``. Where the rows leave ``b``
undetermined, the answer is the limit as alpha goes to 0: the solution of minimum norm.
"""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastcv.design.origin import Origin
from fastcv.models.base import Fit, GridData, LinearModel, Setting
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.solvers.cholesky import solve_in_place
from fastcv.models.solvers.factors import solve_if_held
from fastcv.models.solvers.hat import Hat, hat_matrix
from fastcv.models.solvers.many_targets import path_errors
from fastcv.models.solvers.spectrum import built_in_penalty, path_slopes, spectra_of, stable_slopes
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import Problem, problems_of
from fastcv.summaries.summary import Summaries

_STEPS_PER_DECADE = 4
_MAX_GRID = 100
_MANY_TARGETS = 32


@dataclass(frozen=True, repr=False)
class RidgeFamily(LinearModel):
    """Models whose predictions are linear in y. They have leverages and a dual form."""

    _: KW_ONLY
    fit_intercept: bool = True

    uses_nulls: ClassVar[bool] = True
    fits_targets_apart: ClassVar[bool] = True

    @property
    def has_hat(self) -> bool:  # type: ignore[override]
        return not self.standardize

    def penalties(self, origin: Origin) -> Floats:
        """The candidates' alphas, for weights in the origin's unit."""
        values = self.path_values
        return np.array(list(map(origin.penalty, values)) if origin.is_weighted else values, float)

    def fit_sets(self, train: Summaries) -> Fit:
        design, alphas = self.design, self.penalties(train.origin)
        if train.factored:
            if len(alphas) == 1 and alphas[0] and (held := solve_if_held(train, design, alphas[0])):
                return Fit(*held)
            fits = [(self.solve(each), each.rank) for each in problems_of(train, design)]
            return Fit(*map(np.array, zip(*fits, strict=True)))
        moments = Moments(train, design)
        if len(alphas) == 1:
            slopes, ranks = solve_in_place(train, moments, alphas[0])
            return Fit(moments.coefficients(slopes), ranks)
        slopes, ranks = path_slopes(train, moments, alphas)
        return Fit(moments.coefficients(slopes), ranks)

    def errors(self, train: Summaries, test: Summaries) -> tuple[Floats, Ints] | None:
        origin, alphas = train.origin, self.penalties(train.origin)
        if train.factored or len(alphas) < 3 or origin.n_targets < _MANY_TARGETS:
            return None
        moments, least = Moments(train, self.design), built_in_penalty(train, alphas)
        (spectra, ranks), alphas = spectra_of(train, moments, least), alphas - least
        bases, levels = moments.directions_and_levels(spectra.directions.swapaxes(1, 2))
        errors = []
        for k, summary in enumerate(test.matrices):
            basis = bases[k, :, : origin.n_terms]
            errors.append(path_errors(spectra.of_set(k), alphas, basis, levels[k], summary))
            if errors[-1] is None:
                return None
        return np.array(errors), ranks

    def solve(self, problem: Problem) -> Floats:
        """The coefficients for one training set, by the stable route."""
        return problem.coefficients(stable_slopes(problem.reduced, self.penalties(problem.origin)))

    def hat(self, total: Summaries) -> Hat:
        """The hat matrix on all rows."""
        return hat_matrix(total, self.design, self.penalties(total.origin))

    def grid(self, train: GridData) -> Iterable[Any]:
        # From too little to matter in any column, to enough to silence them all.
        squares, n_rows = train.mean_squares(), train.n_rows
        varying = [each for each in squares if each > 0] or [1.0]
        low = math.floor(math.log10(min(varying)) - 4)
        high = math.ceil(math.log10(sum(varying) * n_rows) + 3)
        return np.logspace(low, high, min(_MAX_GRID, (high - low) * _STEPS_PER_DECADE + 1))


@dataclass(frozen=True, repr=False)
class OLS(RidgeFamily):
    """Ordinary least squares.

    Parameters
    ----------
    columns : list of int or str, or a list of such lists, optional
        The features to use; all by default. A list of lists gives candidates.
    fit_intercept : bool, default True
    standardize : bool, default False
        Centre and scale the features, as learned from each training set alone.
    impute : {"mean", "median"}, optional
        Fill missing numbers with that statistic of each training set. Missing text becomes a
        level of its own. By default a missing value is an error.
    degree : int or sequence of int, default 1
        Add all products of the numeric columns up to that degree. A sequence gives candidates.

    Examples
    --------
    >>> import fastcv
    >>> result = fastcv.cross_validate([0, 1, 2, 3], [1, 3, 5, 7], fastcv.OLS(), method="loo")
    >>> result.coef.round(6), round(result.intercept, 6)
    (array([2.]), 1.0)
    """


@dataclass(frozen=True, repr=False)
class Ridge(RidgeFamily):
    """Least squares with a penalty of ``alpha`` times the sum of squared coefficients.

    Parameters
    ----------
    alpha : float or sequence of float, optional
        On scikit-learn's scale. A sequence gives candidates; left out, a grid from the data.
    alpha_per_target : bool, default False
        Choose a penalty for each column of y.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`.

    Examples
    --------
    >>> import fastcv
    >>> fastcv.select([0, 1, 2, 3], [1, 3, 5, 7], fastcv.Ridge([0.1, 10]), method="loo").model
    Ridge(alpha=0.1)
    """

    alpha: Setting | None = None
    _: KW_ONLY
    alpha_per_target: bool = False

    path_setting: ClassVar[str] = "alpha"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("alpha")
        if self.alpha_per_target is not False:
            self._check_flags("alpha_per_target")
            if self.alpha_per_target and isinstance(self.alpha, float):
                self._set("alpha", (self.alpha,))

    def candidate(self, value: Any) -> Self:
        return replace(self, alpha=value, alpha_per_target=False)


@dataclass(frozen=True, repr=False)
class RidgeClassifier(RidgeFamily):
    """Ridge on classes coded as -1 and 1, which predicts the class with the largest output.

    Parameters
    ----------
    alpha, columns, fit_intercept, standardize, impute, degree
        As for `Ridge`.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [0, 1, 2, 7, 8, 9], ["low"] * 3 + ["high"] * 3
    >>> fastcv.cross_validate(X, y, fastcv.RidgeClassifier(1.0), n_splits=3).score
    1.0
    """

    alpha: Setting | None = None

    path_setting: ClassVar[str] = "alpha"
    is_classifier: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("alpha")

    @property
    def has_hat(self) -> bool:  # type: ignore[override]
        # A class that the training rows lack has output -1, and only an intercept keeps that last.
        return self.fit_intercept and not self.standardize

    def fit_sets(self, train: Summaries) -> Fit:
        fit, origin = super().fit_sets(train), train.origin
        if self.fit_intercept:
            return fit
        sums = train.matrices[:, 0]
        means = sums[:, origin.n_terms : origin.n_terms + origin.n_targets] / sums[:, :1]
        return fit._replace(coefs=bar_absent_classes(fit.coefs, class_shares(means, origin)))
