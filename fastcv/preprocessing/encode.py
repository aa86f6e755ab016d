"""Dummies as scikit-learn's encoder makes them: for the levels that each training set has."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.base import NotClosedFormError
from fastcv.preprocessing.columns import Columns, Learned, Training
from fastcv.preprocessing.terms import Factor
from fastcv.runtime.compile import Bools

MODE = object()  # As a fill: each training set's commonest level.


class Labels(NamedTuple):
    """A column's sorted ``levels``, and their dummies. One more dummy marks any missing rows.

    ``has_none`` says that those hold None, as in Polars. scikit-learn's imputer fills only NaN.
    """

    levels: list[Any]
    features: range
    has_none: bool

    @property
    def has_missing(self) -> bool:
        return len(self.features) > len(self.levels)


def one_hot(
    labels: Labels, fill: Any, drop: str | None, refuses_unknown: bool, is_sparse: bool
) -> Columns:
    """Missing rows join the level ``fill``, or the commonest if that is `MODE`, or none if None."""
    dummies = [(Factor(feature),) for feature in labels.features]
    n_levels = len(labels.levels)
    is_filled = labels.has_missing and fill is not None and not labels.has_none
    owners = list(range(len(dummies)))  # Each dummy's column.
    if is_filled:
        owners[-1] = 0 if fill is MODE else bisect_left(labels.levels, fill)
        if fill is not MODE and fill not in labels.levels:
            # The fill is a new level, so those that sort after it move up.
            owners[owners[-1] : -1] = range(owners[-1] + 1, n_levels + 1)
    n_columns = max(owners) + 1
    terms = [frozenset[Any]()] * n_columns
    for dummy, owner in zip(dummies, owners, strict=True):
        terms[owner] |= {dummy, dummies[-1]} if is_filled and fill is MODE else {dummy}

    def learn(train: Training) -> Learned:
        places, sets = train.terms.places(dummies), np.arange(len(train))[:, None]
        shares, own = train.shares(places), np.tile(owners, (len(train), 1))
        if is_filled and (shares[:, -1] == 1).any():
            raise NotClosedFormError("a training set has no value in one of its text columns")
        if is_filled and fill is MODE:
            own[:, -1] = train.counts(places[:-1]).argmax(axis=1)
        weights = np.zeros((len(train), len(train.terms), n_columns))
        weights[sets, places, own] = 1.0
        filled = (shares[:, None] @ weights[:, places])[:, 0]
        if refuses_unknown and (weights.any(axis=1) & (filled == 0)).any():
            raise NotClosedFormError("its encoder may meet a level that it has not seen")
        kept = _without_dropped(filled > 0, drop)
        n_stored = (filled * kept).sum(axis=1) if is_sparse else None
        return Learned(weights, kept, n_stored).keeping(kept)

    return Columns(terms, learn)


def _without_dropped(is_seen: Bools, drop: str | None) -> Bools:
    is_first = is_seen & (is_seen.cumsum(axis=1) == 1)
    if drop == "if_binary":
        is_first &= is_seen.sum(axis=1, keepdims=True) == 2
    return is_seen & ~is_first if drop else is_seen
