"""Logistic and Poisson regression. With the negative log-likelihood as the loss, both minimise::

    sum(w * loss) + alpha * l1_ratio * sum(abs(b)) + alpha * (1 - l1_ratio) * sum(b**2) / 2

They have no closed form, so `engines.newton` fits them, and not `fit_sets`.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import EPSILON, SQUARES
from fastcv.errors import InputError
from fastcv.models.base import MAX_COLUMNS, GridData, LinearModel, Setting
from fastcv.models.classes import class_shares
from fastcv.models.families.base import Family
from fastcv.models.families.binomial import Binomial
from fastcv.models.families.counts import Counts
from fastcv.models.families.multinomial import Multinomial
from fastcv.models.responses import LOG, LOG_ODDS
from fastcv.runtime.compile import Bools, Floats
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

_STEPS_PER_DECADE = 2
_MAX_GRID = 50


@dataclass(frozen=True, repr=False)
class GLM(LinearModel):
    alpha: Setting | None = 1.0
    l1_ratio: Setting = 0.0
    _: KW_ONLY
    fit_intercept: bool = True

    path_setting: ClassVar[str] = "alpha"
    other_settings: ClassVar[tuple[str, ...]] = ("l1_ratio",)
    max_columns: ClassVar[int] = MAX_COLUMNS
    penalises_mean_loss: ClassVar[bool] = False
    stands_in: ClassVar[bool] = False
    """Whether an outside estimator is to be refitted where this model is refused."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("alpha")
        self._check_numbers("l1_ratio", most=1)

    @property
    def l1_share(self) -> float:
        """``l1_ratio``, on a path."""
        return self.l1_ratio  # type: ignore[return-value]

    def family(self, n_targets: int) -> Family:
        raise NotImplementedError

    def means(self, train: Summaries) -> Floats:
        """Each set's mean of y (sets, 1), or its shares of the classes. Zeros are exact."""
        sums, origin = train.matrices[:, 0], train.origin
        targets = sums[:, origin.n_terms : origin.n_terms + origin.n_targets]
        return self.means_from(targets / sums[:, :1], origin)

    def means_from(self, centres: Floats, origin: Origin) -> Floats:
        """`means`, from those of the targets as measured from the origin."""
        raise NotImplementedError

    def class_weights(self, means: Floats, classes: Any) -> Floats | None:
        """Each set's weight for each class, if there are any."""
        return None

    def penalties(self, alpha: float, weights: Floats, origin: Origin) -> Floats:
        """What an alpha comes to in sets of some total weights, which are in the origin's unit."""
        if self.penalises_mean_loss:
            return alpha * weights
        return np.full(len(weights), origin.penalty(alpha))

    def ridge_shares(self, present: Bools) -> Floats:
        """The ridge's share of the penalty in sets that fit the ``present`` outputs."""
        # A softmax of two classes splits each slope in halves, which would halve the penalty.
        return (1 - self.l1_share) * np.where(present.sum(axis=1) == 2, 2.0, 1.0)

    def check_size(self, n_rows: int, n_columns: int, n_targets: int) -> None:
        if n_columns * n_targets > MAX_COLUMNS:
            classes = f" for each of {n_targets} classes" * (n_targets > 1)
            raise InputError(
                f"{type(self).__name__} takes at most {MAX_COLUMNS:,} coefficients here, but "
                f"got {n_columns:,} columns{classes}. Choose some with columns=, or load the data "
                "into memory, where there is no limit."
            )

    def grid(self, train: GridData) -> Iterable[Any]:
        moments = Moments(train.summary(), self.design)
        squares = moments.stats[0, SQUARES, : moments.n_columns] * moments.origin.weight_unit
        slopes = np.abs(moments.cross[0]).max(axis=0) * moments.origin.weight_unit
        return self.grid_from(squares, slopes, self.means(train.summary())[0], train.n_rows)

    def grid_from(
        self, squares: Floats, slopes: Floats, means: Floats, n_rows: int
    ) -> Iterable[Any]:
        """From each column's sum of squares and largest product with a target, and the `means`."""
        if not slopes.any():
            return [1.0]
        least = squares[squares > 0].min()
        if self.l1_share:
            # From where the first column joins the fit. Classes are coded 2 apart.
            high = slopes.max() / self.l1_share / (2 if self.is_classifier else 1)
            depth = math.sqrt(least / squares[slopes.argmax()])
            depth *= 1e-4 if len(squares) < n_rows else 1e-2
            return np.geomspace(high, high * depth, _MAX_GRID)
        # From a hundredth of one row's curvature in any column, to enough to silence them all.
        curvature = max((means * (1 - means) if self.is_classifier else means).max(), EPSILON)
        low = math.floor(math.log10(curvature * least / n_rows) - 2)
        high = math.ceil(math.log10(curvature * squares.sum()) + 2)
        return np.logspace(low, high, min(_MAX_GRID, (high - low) * _STEPS_PER_DECADE + 1))


@dataclass(frozen=True, repr=False)
class Logistic(GLM):
    """Logistic regression: for two classes or, by softmax, for more.

    Parameters
    ----------
    alpha : float or sequence of float or None, default 1
        The penalty, which is scikit-learn's ``1 / C``; 0 is maximum likelihood. A sequence gives
        candidates, and None a grid from the data.
    l1_ratio : float or sequence of float, default 0
        The lasso's share of the penalty, from 0 to 1. A sequence gives candidates.
    class_weight : dict or "balanced", optional
        Weights the fit, and not the score. A class that a dict leaves out weighs 1. "balanced"
        gives the classes of each training set the same total weight.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [0, 1, 2, 7, 8, 9], ["low"] * 3 + ["high"] * 3
    >>> result = fastcv.cross_validate(X, y, fastcv.Logistic(), method="loo")
    >>> result.predict_proba([4.5]).round(6)
    array([[0.5, 0.5]])
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = field(default=None, hash=False)

    is_classifier: ClassVar[bool] = True
    link: ClassVar[str] = LOG_ODDS

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.class_weight
        if isinstance(given, Mapping):
            self._set("class_weight", dict(given))
        if not is_class_weight(given):
            raise InputError(
                f'class_weight={given!r} must be "balanced", or a dict from classes to finite '
                "numbers of 0 or more."
            )

    def family(self, n_targets: int) -> Family:
        return Binomial() if n_targets == 1 else Multinomial(n_targets)

    def means_from(self, centres: Floats, origin: Origin) -> Floats:
        return class_shares(centres, origin)

    def class_weights(self, means: Floats, classes: Any) -> Floats | None:
        given = self.class_weight
        if given is None:
            return None
        if isinstance(given, str):
            n_present = np.count_nonzero(means, axis=1, keepdims=True)
            balanced: Floats = 1 / np.where(means > 0, n_present * means, np.inf)
            return balanced
        labels = classes.tolist()
        for label in given:
            if label not in labels:
                raise InputError(
                    f"class_weight has {label!r}, which is not a class of y. "
                    f"Use some of {labels!r:.200}."
                )
        return np.tile([float(given.get(label, 1)) for label in labels], (len(means), 1))


@dataclass(frozen=True, repr=False)
class Poisson(GLM):
    """Poisson regression with a log link, for counts or rates.

    For an exposure, pass the rate as y and the exposure as ``sample_weight``.

    Parameters
    ----------
    alpha, l1_ratio
        As for `Logistic`. scikit-learn's ``alpha`` is this one over the total weight.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`.

    Examples
    --------
    >>> import fastcv
    >>> result = fastcv.cross_validate([0, 1, 2, 3], [1, 2, 4, 8], fastcv.Poisson(0), method="loo")
    >>> result.predict([4]).round(6)
    array([16.])
    """

    link: ClassVar[str] = LOG

    def family(self, n_targets: int) -> Family:
        if n_targets > 1:
            raise InputError(
                f"y has {n_targets} columns, but Poisson takes one. Score each by itself."
            )
        return Counts()

    def means_from(self, centres: Floats, origin: Origin) -> Floats:
        means = centres + origin.target_shift
        return np.where(means > 64 * EPSILON * origin.target_shift, means, 0.0)


def is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(w, Real) and 0 <= float(w) < math.inf for w in value.values())
    return value is None or (isinstance(value, str) and value == "balanced")
