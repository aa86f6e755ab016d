"""Whether we understand every setting of one of scikit-learn's estimators.

A table of `Check`s names the values under which a closed form gives the estimator's own result.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from fastcv.models.base import NotClosedFormError

Check = Callable[[Any], bool]


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def number(least: float = -math.inf, most: float = math.inf, kind: type = Real) -> Check:
    return lambda value: isinstance(value, kind) and least <= cast(float, value) <= most


def whole(least: float = -math.inf, most: float = math.inf) -> Check:
    return number(least, most, Integral)


def one_of(*values: Any) -> Check:
    return lambda value: any(type(value) is type(each) and value == each for each in values)


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def sequence_of(check: Check) -> Check:
    def passes(values: Any) -> bool:
        values = values.tolist() if isinstance(values, np.ndarray) else values
        return isinstance(values, list | tuple) and len(values) > 0 and all(map(check, values))

    return passes


is_seed = optional(whole(0, 2**32 - 1))


def odd_setting(estimator: Any, understood: dict[str, Check]) -> str:
    """Why its settings have no closed form; empty if they have one.

    A setting that is not in ``understood`` must have its default. Bad settings count too, so that
    the refit raises the estimator's own error.
    """
    if not has_supported_sklearn():
        return "closed forms need scikit-learn 1.7 or later"
    for name, default in defaults(estimator.__class__).items():
        value = getattr(estimator, name)
        if not (understood[name](value) if name in understood else one_of(default)(value)):
            return f"fastcv has no closed form for {name}={value!r:.40}"
    return ""


@functools.cache
def defaults(kind: Any) -> dict[str, Any]:
    """The settings of a class of estimators, each with its default."""
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def refit_unless(holds: Any, reason: str) -> None:
    """For what only the data can tell. ``holds`` may have a value for each training set."""
    if not np.all(holds):
        raise NotClosedFormError(reason)


@functools.cache
def sklearn_version() -> tuple[int, ...]:
    return tuple(map(int, sys.modules["sklearn"].__version__.split(".")[:2]))


def has_supported_sklearn() -> bool:
    """Older versions weight rows differently."""
    return sklearn_version() >= (1, 7)
