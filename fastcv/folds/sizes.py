"""Check the numbers that size a split."""

import functools
import reprlib
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastcv.errors import InputError

_NOT_COUNTS = (bool, np.timedelta64)  # Both pass for integers.


def whole_number(value: Any, name: str, least: int) -> int:
    """``value``, which must be an integer of at least ``least``."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, _NOT_COUNTS) or not isinstance(value, Integral) or int(value) < least:
        shown = f"<{type(value).__name__}>" if getattr(value, "ndim", 0) else reprlib.repr(value)
        raise InputError(f"{name}={shown} must be an integer of at least {least}.")
    return int(value)


def check_enough(n_splits: int, n_units: int, grouped: bool) -> None:
    """Refuse more folds than there are rows, or groups, to fill them."""
    if n_splits > n_units:
        unit, holder = ("groups", "groups") if grouped else ("rows", "the data")
        way_out = f'Use n_splits={n_units}, or method="loo".' if n_units > 1 else f"Add {unit}."
        raise InputError(
            f"n_splits={n_splits} needs at least {n_splits} {unit}, but {holder} has {n_units}. "
            + way_out
        )


def exact_size(size: Any, name: str, total: int, round_up: bool) -> int:
    """A count, or a fraction of ``total`` taken as its digits read: 0.07 of 100 is exactly 7."""
    if type(size) is float or not isinstance(size, Integral):
        if isinstance(size, (float, Real)) and 0 < float(size) < 1:
            top, bottom = _as_written(size)  # type: ignore[arg-type]
            return (top * total + round_up * (bottom - 1)) // bottom
    elif not isinstance(size, _NOT_COUNTS) and int(size) >= 1:
        return int(size)
    raise InputError(
        f"{name}={size!r} must be a count of at least 1, or a fraction between 0 and 1."
    )


@functools.lru_cache(maxsize=64, typed=True)
def _as_written(fraction: float) -> tuple[int, int]:
    return Fraction(str(fraction)).as_integer_ratio()


def holdout_sizes(total: int, test_size: Any, train_size: Any, unit: str) -> list[int]:
    """The numbers of test and training units, and of unused ones if there are any."""
    n_test = None if test_size is None else exact_size(test_size, "test_size", total, True)
    if train_size is None:
        n_train = total - (n_test or 0)
    else:
        n_train = exact_size(train_size, "train_size", total, False)
    if n_test is None:
        n_test = total - n_train
    if isinstance(test_size, Real) and isinstance(train_size, Real):
        _check_fractions(test_size, train_size)
    if min(n_test, n_train) < 1 or n_test + n_train > total:
        sizes = {"test_size": test_size, "train_size": train_size}
        given = " with ".join(f"{name}={size}" for name, size in sizes.items() if size is not None)
        raise InputError(
            f"{given} asks for {max(n_test, 0)} test and {max(n_train, 0)} training {unit} out of "
            f"{total}. Choose sizes that fit, with at least one on each side."
        )
    n_unused = total - n_test - n_train
    return [n_test, n_train, n_unused] if n_unused else [n_test, n_train]


def _check_fractions(test_size: Any, train_size: Any) -> None:
    """On a few rows, rounding would make room for fractions that overlap."""
    if max(test_size, train_size) < 1 < test_size + train_size:
        raise InputError(
            f"test_size={test_size} and train_size={train_size} add up to more than 1. "
            "Lower one, or leave one out."
        )
