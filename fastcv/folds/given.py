"""Whatever users pass as ``cv=``, as `Folds`."""

import inspect
from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.folds.encoding import Encoded, encode_combinations
from fastcv.folds.folds import Folds, Provenance
from fastcv.folds.packing import checked_pairs, pack_splits
from fastcv.folds.splitters.base import Splitter
from fastcv.folds.splitters.seedless import (
    BlockedKFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
)
from fastcv.runtime.extras import sklearn_name

# Our twins of these give the same splits without making each one's index arrays.
_TWINS: dict[str, type[Splitter]] = {
    twin.__name__: twin for twin in (LeaveOneOut, LeaveOneGroupOut, TimeSeriesSplit)
}


def given_folds(
    cv: Any,
    n_rows: int,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    groups_used_elsewhere: bool = False,
) -> Folds:
    """Check given splits, and put them in the cheapest form for the engines.

    Parameters
    ----------
    cv : Folds, splitter or iterable of (train, test) index arrays
    n_rows : int
    X, y, groups : array-like, optional
        What a splitter's ``split`` receives.
    groups_used_elsewhere : bool, default False
        Allow ``groups`` with a ``cv`` that ignores them.

    Examples
    --------
    >>> given_folds([([0, 1], [2]), ([2, 0], [1])], 3)
    <Folds of 3 rows: 2 given splits>
    """
    _check_kind(cv)
    if groups is not None and not takes_groups(cv):
        if not groups_used_elsewhere:
            name = type(cv).__name__ if hasattr(cv, "split") else "a sequence of splits"
            raise InputError(
                f"groups was given, but cv ({name}) would ignore it, so a group could be on both "
                "sides of a split. Leave cv out, use a group splitter such as GroupKFold, or drop "
                "groups if the splits already honour them."
            )
        groups = None
    if isinstance(cv, Folds):
        cv.check_rows(n_rows)
        return cv
    name = sklearn_name(cv)
    if twin := _TWINS.get(name):
        cv = twin(**{option: getattr(cv, option) for option in inspect.signature(twin).parameters})
    if _is_ours(cv):
        return cv.folds(n_rows, y, groups)
    if hasattr(cv, "split"):
        rows = np.empty((n_rows, 0)) if X is None else X
        cv = cv.split(rows, _decoded(y), _decoded(encode_combinations(groups, "groups")))
    provenance = Provenance(stratified="Stratified" in name, grouped=groups is not None)
    return pack_splits(checked_pairs(cv, n_rows), n_rows, provenance, name.endswith("ShuffleSplit"))


def takes_groups(cv: Any) -> bool:
    """Whether ``cv`` may use ``groups``: false when it is known to ignore them.

    Examples
    --------
    >>> takes_groups(LeaveOneGroupOut()), takes_groups(LeaveOneOut())
    (True, False)
    """
    if not is_splitter(cv):
        return False
    if _is_ours(cv):
        return cv.uses_groups
    name = sklearn_name(cv)
    return not name or "Group" in name


def is_splitter(cv: Any) -> bool:
    """Whether ``cv`` makes splits of the rows that it is given."""
    return hasattr(cv, "split") and not isinstance(cv, str | Folds)


def reads_X(cv: Any) -> bool:
    """Whether ``cv`` may look at X. Our splitters and scikit-learn's only count its rows."""
    return is_splitter(cv) and not (_is_ours(cv) or sklearn_name(cv))


def reads_y(cv: Any) -> bool:
    """Whether ``cv`` may look at y. Of ours, only the stratified splitters do."""
    return bool(cv._stratified) if _is_ours(cv) else is_splitter(cv)


def follows_row_order(cv: Any) -> bool:
    """Whether ``cv`` takes the order of the rows as that of time."""
    return isinstance(cv, TimeSeriesSplit | BlockedKFold) or sklearn_name(cv) == "TimeSeriesSplit"


def _is_ours(cv: Any) -> TypeGuard[Splitter]:
    return isinstance(cv, Splitter) and type(cv).split is Splitter.split


def _check_kind(cv: Any) -> None:
    if isinstance(cv, str | bytes):
        raise InputTypeError(f"cv={cv!r} is text. To name a method, use method={cv!r}.")
    if isinstance(cv, type):
        raise InputTypeError(f"cv is the class {cv.__name__}. Pass an instance: {cv.__name__}().")
    if not hasattr(cv, "split") and not isinstance(cv, Iterable):
        raise InputTypeError(f"cv={cv!r} must be a Folds, a splitter, or (train, test) pairs.")


def _decoded(values: Any) -> Any:
    return values.levels[values.codes] if isinstance(values, Encoded) else values
