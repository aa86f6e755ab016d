"""Linear discriminant analysis.

Class k has a share ``s[k]`` of the weight, and a mean that lies ``d[k]`` from the mean of all rows.
The covariance within classes is ``W = cov(X) - sum(s[k] * outer(d[k], d[k]))``, shrunk to
``S = (1 - shrinkage) * W + shrinkage * mean(diag(W)) * I``. Up to a term common to all classes::

    log P(k | x) = (x - mean(X) - d[k] / 2) @ pinv(S) @ d[k] + log(s[k])

Targets of 1 and -1 hold all of this: their means give ``s``, and their products with X give ``d``.
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from fastcv.design.transform import CENTRE, EPSILON, MAGNITUDE, SQUARES
from fastcv.errors import InputError
from fastcv.models.base import MAX_COLUMNS, Fit, GridData, LinearModel, Setting
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.responses import LOG_ODDS
from fastcv.models.solvers.cholesky import solve_in_place
from fastcv.models.solvers.factors import factor_rows
from fastcv.runtime.compile import Floats
from fastcv.runtime.threads import checkpoint
from fastcv.summaries.dependence import reduce_problem
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

_BLUR = 1e-3  # The largest rounding error that is allowed in a log probability.


@dataclass(frozen=True, repr=False)
class LDA(LinearModel):
    """Linear discriminant analysis: normal classes that share one covariance.

    Parameters
    ----------
    shrinkage : float or sequence of float, default 0
        From 0 to 1: how far to move the covariance towards a multiple of the identity, as in
        scikit-learn. A sequence gives candidates, and None gives 0, 0.1 and so on.
    columns, standardize, impute, degree
        As for `OLS`. At most 3,000 columns.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [0, 1, 2, 7, 8, 9], ["low"] * 3 + ["high"] * 3
    >>> fastcv.cross_validate(X, y, fastcv.LDA(), n_splits=3).score
    1.0
    """

    shrinkage: Setting | None = 0.0

    path_setting: ClassVar[str] = "shrinkage"
    is_classifier: ClassVar[bool] = True
    link: ClassVar[str] = LOG_ODDS
    uses_nulls: ClassVar[bool] = True
    factors_targets: ClassVar[bool] = True
    max_columns: ClassVar[int] = MAX_COLUMNS

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("shrinkage", most=1)

    def grid(self, train: GridData) -> Iterable[Any]:
        return np.arange(11) / 10

    def fit_sets(self, train: Summaries) -> Fit:
        moments = Moments(train, self.design)
        classes = Classes.of(moments)
        shares, sizes, offsets = classes
        solver = _solve_by_factors if train.factored else _solve_by_cholesky
        parts = []
        for solved in solver(train, moments, classes, self.path_values):
            slopes = _by_class(solved) * (moments.weights[:, None, None] / (2 * sizes))
            if train.factored:
                _refuse_blurred_classes(slopes, offsets, shares)
            levels = np.log(np.where(shares > 0, shares, 1.0)) - np.vecdot(slopes, offsets) / 2
            parts.append(classes.coefficients(moments, slopes, levels))
        return Fit(np.concatenate(parts, axis=1))


class Classes(NamedTuple):
    """In n training sets, each class's ``s`` (n, k), its weight (n, k, 1) and its ``d`` (n, k, p).

    The weight of an absent class is infinite, so that its ``d`` is zero.
    """

    shares: Floats
    sizes: Floats
    offsets: Floats

    @classmethod
    def of(cls, moments: Moments) -> "Classes":
        shares = class_shares(moments.stats[:, CENTRE, moments.n_columns :], moments.origin)
        sizes = np.where(shares > 0, shares, np.inf)[:, :, None] * moments.weights[:, None, None]
        return cls(shares, sizes, _by_class(moments.cross) / (2 * sizes))

    def within(self, moments: Moments) -> Floats:
        """The sums of squares within classes. Only the upper triangle is right."""
        sums = _by_class(moments.cross) / (2 * np.sqrt(self.sizes))
        within: Floats = moments.gram - sums.mT @ sums
        return within

    def coefficients(self, moments: Moments, slopes: Floats, levels: Floats) -> Floats:
        """From each class's slopes, and its output at the mean of X."""
        if self.shares.shape[1] == 2:
            slopes, levels = np.diff(slopes, axis=1), np.diff(levels, axis=1)
        coefs = moments.coefficients(np.ascontiguousarray(slopes), levels)
        return bar_absent_classes(coefs, self.shares)


def _by_class(values: Floats) -> Floats:
    """From a row per target (n, t, p) to a row per class."""
    return np.concatenate([-values, values], axis=1) if values.shape[1] == 1 else values


def _solve_by_cholesky(
    train: Summaries, moments: Moments, classes: Classes, shrinkages: Iterable[float]
) -> Iterable[Floats]:
    """For each shrinkage, ``y'X`` over the shrunk sums of squares within classes."""
    p, within = moments.n_columns, classes.within(moments)
    diagonal = np.arange(p)
    average = np.trace(within, axis1=1, axis2=2)[:, None] / max(p, 1)
    for shrinkage in shrinkages:
        checkpoint()
        shrunk = copy.copy(moments)
        shrunk.gram, shrunk.cross = (1 - shrinkage) * within, moments.cross.copy()
        shrunk.gram[:, diagonal, diagonal] += shrinkage * average
        # Errors stay relative to the sums before the subtraction, and there is no y to explain.
        stats = shrunk.stats = moments.stats.copy()
        magnitudes = stats[:, MAGNITUDE, :p]
        magnitudes += shrinkage * (magnitudes.sum(axis=1, keepdims=True) / max(p, 1) - magnitudes)
        stats[:, SQUARES, p:] = np.inf
        yield solve_in_place(train, shrunk, 0.0)[0]


def _solve_by_factors(
    train: Summaries, moments: Moments, classes: Classes, shrinkages: Iterable[float]
) -> Iterable[Floats]:
    """The same by the stable route, with a pseudo-inverse where the sums are singular."""
    p, roots, noise = moments.n_columns, _within_roots(train, moments, classes.sizes), moments.noise
    for shrinkage in shrinkages:
        solved = np.zeros_like(moments.cross)
        for k, root in enumerate(roots):
            checkpoint()
            if shrinkage:
                ridge = np.sqrt(shrinkage / max(p, 1)) * np.linalg.norm(root) * np.eye(p)
                root = np.vstack([np.sqrt(1 - shrinkage) * root, ridge])
            own_noise = noise[k] if not shrinkage else np.full(p, EPSILON * noise[k].sum())
            reduced = reduce_problem(root, root[:, :0], own_noise, triangular=False)
            if len(factor := reduced.factor):
                basis = reduced.expand(np.eye(len(factor)))
                solved[k] = (basis @ cho_solve((factor, False), (moments.cross[k] @ basis).T)).T
        yield solved


def _within_roots(train: Summaries, moments: Moments, sizes: Floats) -> Floats:
    """Rows (n, height, p) whose cross-products are the sums of squares within classes.

    They are the rows of X, less their projection on the classes' indicators.
    """
    rows, p = factor_rows(train, moments), moments.n_columns
    indicators = _by_class(rows[:, :, p:].mT) / (2 * np.sqrt(sizes))
    _, lengths, directions = np.linalg.svd(indicators, full_matrices=False)
    directions *= lengths[:, :, None] > 0.5  # Each is 1 or 0.
    roots: Floats = rows[:, :, :p] - directions.mT @ (directions @ rows[:, :, :p])
    return roots


def _refuse_blurred_classes(slopes: Floats, offsets: Floats, shares: Floats) -> None:
    """Outputs grow as squared distances, so a far class can drown the gap between two near ones."""
    farthest = np.vecdot(slopes, offsets).max(axis=1)
    for k in np.flatnonzero(farthest * EPSILON > _BLUR):
        own, means = slopes[k, shares[k] > 0], offsets[k, shares[k] > 0]
        gaps = (np.vecdot(own[:i] - own[i], means[:i] - means[i]).min() for i in range(1, len(own)))
        if min(gaps) * _BLUR < farthest[k] * EPSILON:
            raise InputError(
                f"A class lies {np.sqrt(farthest[k]):.0e} standard deviations from others that "
                "are close together, so float64 cannot tell those apart. Drop the column that "
                "gives that class away, or the class itself."
            )
