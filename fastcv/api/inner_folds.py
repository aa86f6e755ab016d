"""The splits within each outer training set of nested cross-validation."""

from numbers import Integral
from typing import Any

import numpy as np

from fastcv.api.request import Request
from fastcv.data.dataset import Dataset
from fastcv.errors import InputError
from fastcv.folds import Folds, encode_labels, given_folds, make_folds, takes_groups
from fastcv.folds.generator import choose_seed
from fastcv.folds.given import is_splitter, reads_X, reads_y
from fastcv.folds.time_order import rank_times

MAX_OUTER_SPLITS = 10_000


class InnerFolds:
    """Inner splits inherit the outer ones' groups, strata and time order."""

    def __init__(self, request: Request, inner: Any) -> None:
        data, outer, options = request.data, request.folds, request.options
        if len(outer) > MAX_OUTER_SPLITS:
            raise InputError(
                f"Nesting the choice in each of {len(outer):,} outer splits is past the limit of "
                f"{MAX_OUTER_SPLITS:,}. To choose on these splits, use fastcv.select. For an "
                'honest error, use fewer, as with method="kfold", inner="loo".'
            )
        inner = 5 if inner is None else inner
        self.inner, self.window = inner, outer.window
        self.ordered = outer.ordered or data.times is not None
        self.seed = outer.random_state if options.cv is None else choose_seed(options.random_state)
        self.by_y = outer.stratified and data.stratify is None
        self.is_splitter, self.reads_X = is_splitter(inner), reads_X(inner)
        is_count = isinstance(inner, Integral) and not isinstance(inner, bool) and int(inner) >= 2
        if not (self.is_splitter or is_count or (isinstance(inner, str) and inner == "loo")):
            raise InputError(
                f'inner={inner!r} must be a number of folds, 2 or more, or "loo", or a splitter.'
            )
        if self.is_splitter and data.groups is not None and not takes_groups(inner):
            raise InputError(
                f"inner ({type(inner).__name__}) ignores groups, so a group could be on both sides "
                "of an inner split. Use a number of folds, or a group splitter."
            )
        outer_uses_strata = outer.stratified and options.cv is None
        if request.insists_on_strata and not outer_uses_strata and (self.ordered or not is_count):
            raise InputError(
                "Neither the outer nor the inner splits can use stratify. Leave it out."
            )
        if options.cv is not None:
            _refuse_leaks(outer, data)
        if self.by_y or reads_y(inner):
            data.hold_y()

    def folds(self, data: Dataset) -> Folds:
        try:
            folds = self._split(data)
        except ValueError as error:
            raise InputError(
                f"inner={self.inner!r} cannot split {data.source.n_rows:,} training rows. Make it "
                "smaller, or leave more rows in each outer training set. The inner split said: "
                f"{str(error).partition('. ')[0].rstrip('.')}."
            ) from error
        if self.ordered and not folds.ordered:
            raise InputError(
                f"The outer splits keep time order, but inner={self.inner!r} would train on the "
                "future. Use a number of splits, or TimeSeriesSplit."
            )
        return folds

    def _split(self, data: Dataset) -> Folds:
        inner, n_rows, groups = self.inner, data.source.n_rows, data.groups
        if self.is_splitter and data.times is not None:
            return _split_times(inner, data)
        if self.is_splitter:
            return given_folds(inner, n_rows, data.X, data.y, groups)
        if inner == "loo":
            return make_folds(n_rows, "loo", groups=groups)
        if self.ordered:
            gap, most = self.window
            return make_folds(
                n_rows, "timeseries", n_splits=inner, gap=gap, max_train_size=most, times=data.times
            )
        stratify = data.y if self.by_y else data.stratify
        return make_folds(
            n_rows, n_splits=inner, random_state=self.seed, stratify=stratify, groups=groups
        )


def _split_times(splitter: Any, data: Dataset) -> Folds:
    """A splitter knows no times, so it splits the distinct ones in order, and the rows follow."""
    ranks = rank_times(data.times, data.source.n_rows)
    of_times = given_folds(splitter, int(ranks.max()) + 1)
    pairs = ([np.flatnonzero(np.isin(ranks, side)) for side in pair] for pair in of_times)
    rounds = given_folds(pairs, len(ranks)).rounds
    return of_times.with_rounds(len(ranks), rounds)


def _refuse_leaks(outer: Folds, data: Dataset) -> None:
    """Given splits were not made from the groups and times, so they must be checked."""
    groups = None if data.groups is None else encode_labels(data.groups, "groups")
    ranks = None if data.times is None else rank_times(data.times, outer.n_rows)
    if groups is None and ranks is None:
        return
    for split, (train, test) in enumerate(outer):
        if (
            groups is not None
            and (shared := np.isin(groups.codes[test], groups.codes[train])).any()
        ):
            group = groups.levels[[groups.codes[test[shared.argmax()]]]].tolist()[0]
            raise InputError(
                f"Split {split} of cv has group {group!r} on both sides. Leave cv out, or make it "
                "from the same groups."
            )
        if ranks is not None and ranks[train].max() >= ranks[test].min():
            raise InputError(
                f"Split {split} of cv trains on times that are not before its test rows'. Leave cv "
                'out, and use method="timeseries".'
            )
