"""scikit-learn's estimators that choose a setting by cross-validation, and how each chooses.

All take the first candidate with the best mean score over the splits.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.base import NotClosedFormError
from fastcv.models.lasso import ElasticNet
from fastcv.models.outside.grids import Grid, settings_of, with_each_setting
from fastcv.models.outside.settings import (
    Check,
    is_flag,
    is_seed,
    number,
    odd_setting,
    one_of,
    optional,
    refit_unless,
    sequence_of,
    whole,
)
from fastcv.models.ridge import Ridge
from fastcv.runtime.compile import Floats
from fastcv.runtime.extras import sklearn_name

_MSE = "neg_mean_squared_error"


class Search(NamedTuple):
    """``cv`` and ``scoring`` are as scikit-learn takes them.

    If it ``pools_rows``, it scores all leave-one-out predictions at once, and may choose
    ``per_target``.
    """

    grid: Grid
    cv: Any
    scoring: Any
    pools_rows: bool = False
    per_target: bool = False
    takes_one_target: bool = False


@dataclass(frozen=True, repr=False)
class _GridNet(ElasticNet):
    """With scikit-learn's grid: ``size`` penalties, down to ``eps`` times the largest."""

    size: int = 100
    eps: float = 1e-3

    def grid_below(self, entries: Floats, squares: Floats, n_rows: int) -> Iterable[Any]:
        refit_unless((largest := entries.max()) > 1e-15, "no column is correlated with y")
        return np.geomspace(largest, largest * self.eps, self.size)


def ridge_search(own: Any) -> Search:
    grid = Grid([Ridge(np.atleast_1d(own.alphas), fit_intercept=own.fit_intercept)])
    if own.cv is None:
        return Search(grid, None, own.scoring or _MSE, True, own.alpha_per_target)
    refit_unless(not own.alpha_per_target, "alpha_per_target does not go with cv")
    return Search(grid, own.cv, own.scoring)


def elastic_net_search(own: Any) -> Search:
    """The lasso's too."""
    shares, shared = (
        np.atleast_1d(getattr(own, "l1_ratio", 1.0)),
        {"fit_intercept": own.fit_intercept},
    )
    # Before version 1.9, the default is the text "warn".
    if isinstance(alphas := 100 if isinstance(own.alphas, str) else own.alphas, Integral):
        refit_unless(shares > 0, "l1_ratio=0 needs its alphas to be given")
        paths: Any = [_GridNet(None, each, int(alphas), own.eps, **shared) for each in shares]
    else:
        paths = [ElasticNet(np.sort(alphas)[::-1], each, **shared) for each in shares]
    return Search(Grid(paths), own.cv, _MSE, takes_one_target=True)


def _grid_search(own: Any) -> Search:
    scoring = own.scoring
    if isinstance(scoring, list | tuple | dict):
        refit_unless(own.refit in list(scoring), "refit names none of its scorers")
        refit_unless(_are_scorers(scoring), "its scoring is not valid")
        scoring = scoring[own.refit] if isinstance(scoring, dict) else own.refit
    return Search(
        Grid(with_each_setting(own.estimator, settings_of(own.param_grid))), own.cv, scoring
    )


def _are_scorers(scoring: Any) -> bool:
    from sklearn.metrics import check_scoring

    try:
        return check_scoring(scoring=scoring) is not None
    except (ValueError, TypeError):
        return False


def _is_cv(cv: Any) -> bool:
    """A generator of splits would serve only one fit."""
    return cv is None or whole(2)(cv) or isinstance(cv, list) or (hasattr(cv, "get_n_splits"))


def _is_checked_later(_: Any) -> bool:
    return True


def _one_or_several(check: Check) -> Check:
    return lambda value: check(value) or sequence_of(check)(value)


class _Recognised(NamedTuple):
    """``understood`` has the values of settings that ``search`` honours, beside the defaults."""

    search: Callable[[Any], Search]
    understood: dict[str, Check]


_PENALTY = number(sys.float_info.min, sys.float_info.max)
_DESCENT = {
    "alphas": lambda value: (
        one_of("warn")(value) or whole(1)(value) or sequence_of(_PENALTY)(value)
    ),
    "eps": _PENALTY,
    "fit_intercept": is_flag,
    "precompute": one_of("auto", True, False),
    "max_iter": whole(1000),
    "tol": number(0, 1e-4),  # Stopping early is a way to regularise.
    "copy_X": is_flag,
    "cv": _is_cv,
    "n_jobs": optional(whole()),
    "random_state": is_seed,
    "selection": one_of("cyclic", "random"),
}
_RECOGNISED = {
    "RidgeCV": _Recognised(ridge_search, {
        "alphas": _one_or_several(_PENALTY),
        "fit_intercept": is_flag,
        "scoring": _is_checked_later,
        "cv": _is_cv,
        "gcv_mode": one_of(None, "auto", "svd", "eigen"),
        "alpha_per_target": is_flag,
    }),
    "LassoCV": _Recognised(elastic_net_search, _DESCENT),
    "ElasticNetCV": _Recognised(
        elastic_net_search, _DESCENT | {"l1_ratio": _one_or_several(number(0, 1))}
    ),
    "GridSearchCV": _Recognised(_grid_search, {
        "estimator": _is_checked_later,
        "param_grid": _is_checked_later,
        "scoring": _is_checked_later,
        "n_jobs": optional(whole()),
        "refit": lambda value: value is True or (type(value) is str and value != ""),
        "cv": _is_cv,
        "pre_dispatch": lambda value: isinstance(value, int | str),
        "error_score": lambda value: one_of("raise")(value) or isinstance(value, int | float),
        "return_train_score": is_flag,
    }),
}  # fmt: skip


def _name(estimator: Any) -> str:
    """Our covers choose as the classes that they extend do."""
    kind = type(estimator)
    return (
        kind.__name__ if kind.__module__.startswith("fastcv.sklearn.") else sklearn_name(estimator)
    )


def is_search(estimator: Any) -> bool:
    return _name(estimator) in _RECOGNISED


def search_of(estimator: Any) -> Search:
    """Raises `NotClosedFormError`, with the reason, for a setting that is not understood."""
    search, understood = _RECOGNISED[_name(estimator)]
    if reason := odd_setting(estimator, understood):
        raise NotClosedFormError(reason)
    return search(estimator)
