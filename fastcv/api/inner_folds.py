"""The splits within each outer training set of nested cross-validation."""

import contextlib
from numbers import Integral
from typing import Any

import numpy as np

from fastcv.api.request import Request
from fastcv.data.dataset import Dataset
from fastcv.errors import InputError
from fastcv.folds import Folds, encode_labels, given_folds, make_folds, schemes, takes_groups
from fastcv.folds.folds import Provenance
from fastcv.folds.given import is_splitter, reads_X, reads_y
from fastcv.folds.layout import Layout, find_layout
from fastcv.folds.strata import read_strata
from fastcv.folds.time_order import blocked_round, order_times

MAX_OUTER_SPLITS = 10_000
DEFAULT_SPLITS = 5


class InnerFolds:
    """Inner splits inherit the outer ones' groups, strata, layout and gap.

    ``inner=None`` asks for `DEFAULT_SPLITS`, or as many as a training set allows.
    """

    def __init__(self, request: Request, inner: Any) -> None:
        data, outer, options = request.data, request.folds, request.options
        _check_inner(inner, outer, data)
        if options.cv is not None:
            refuse_leaks(outer, data)
        self.inner, self.reads_X = inner, reads_X(inner)
        self.blocked = outer.method == "blocked"
        self.ordered = not self.blocked and (outer.ordered or data.times is not None)
        self.seed = request.seed()
        self.by_y = outer.stratified and data.stratify is None
        is_count = inner is None or isinstance(inner, Integral)
        layout = self.layout = find_layout(outer, options.cv, data.times, data.groups)
        if request.insists_on_strata and not (outer.stratified and options.cv is None):
            if self.ordered or self.blocked or layout.gap or not is_count:
                raise InputError(
                    "Neither the outer nor the inner splits can use stratify. Leave it out."
                )
            if layout.kind != "shuffled":
                self.layout = Layout("blocked strata")
        # Given training sets may be in any order, and a gap must not be counted across a seam.
        self.gap_is_measured = outer.method == "given" and layout.kind != "shuffled"
        if self.blocked and data.times is not None:
            data.row_numbers = order_times(data.times, outer.n_rows).codes
        elif self.gap_is_measured or (layout.kind == "blocked" and layout.gap):
            data.row_numbers = np.arange(outer.n_rows)
        if self.by_y or reads_y(inner):
            data.hold_y()

    def folds(self, data: Dataset) -> Folds:
        """The splits of ``data``, which is an outer training set or all the rows."""
        try:
            folds = self._split(data)
        except ValueError as error:
            asked = "The inner loop" if self.inner is None else f"inner={self.inner!r}"
            way_out = "Leave" if self.inner is None else "Make it smaller, or leave"
            raise InputError(
                f"{asked} cannot split {data.source.n_rows:,} training rows. {way_out} more rows "
                "in each outer training set. The inner split said: "
                f"{str(error).partition('. ')[0].rstrip('.')}."
            ) from error
        if self.ordered and not folds.ordered:
            raise InputError(
                f"The outer splits keep time order, but inner={self.inner!r} would train on the "
                "future. Use a number of splits, or TimeSeriesSplit."
            )
        if self.blocked and not folds.in_time_order:
            raise InputError(
                f"The outer splits are blocks of time, but inner={self.inner!r} would train on "
                "each test row's neighbours. Use a number of splits, or BlockedKFold."
            )
        return folds

    def _split(self, data: Dataset) -> Folds:
        inner, n_rows = self.inner, data.source.n_rows
        if is_splitter(inner) and data.times is not None:
            return _split_times(inner, data)
        if is_splitter(inner):
            return given_folds(inner, n_rows, data.X, data.y, data.groups)
        if inner == "loo":
            return make_folds(n_rows, "loo", groups=data.groups)
        if inner is not None:
            return self._split_in(int(inner), self.layout.gap, data)
        *preferred, last = self._default_sizes()
        for n_splits, gap in preferred:
            with contextlib.suppress(InputError):
                return self._split_in(n_splits, gap, data)
        return self._split_in(*last, data)

    def _default_sizes(self) -> list[tuple[int, Any]]:
        """The numbers of splits and the gaps to try, best first."""
        gaps: list[Any] = [self.layout.gap]
        while self.gap_is_measured and (gap := gaps[-1]):  # It may only be rows that went unused.
            gaps.append(gap // 2 or None)
        fewest = 1 if self.layout.kind == "forward" else 2
        return [(count, gap) for gap in gaps for count in range(DEFAULT_SPLITS, fewest - 1, -1)]

    def _split_in(self, n_splits: int, gap: Any, data: Dataset) -> Folds:
        n_rows, (kind, _, most) = data.source.n_rows, self.layout
        stratify = data.y if self.by_y else data.stratify
        if kind == "shuffled":
            return make_folds(
                n_rows,
                n_splits=n_splits,
                random_state=self.seed,
                stratify=stratify,
                groups=data.groups,
            )
        if kind == "blocked" and stratify is not None and not (gap or self.blocked):
            kind = kind if _blocks_hold_every_class(stratify, n_splits) else "blocked strata"
        if kind == "blocked strata":
            strata = read_strata(stratify, "stratify", n_rows, integers_are_classes=self.by_y)
            deal = schemes.kfold(n_rows, n_splits, strata, None, shuffle=False)
            folds = Folds(n_rows, (deal(0),), Provenance("stratified", stratified=True))
        elif kind == "blocked" and isinstance(gap, str):
            folds = make_folds(n_rows, "blocked", n_splits=n_splits, gap=gap, times=data.times)
        elif kind == "blocked":
            blocks = blocked_round(n_rows, n_splits, gap or 0, data.row_numbers)
            method = "blocked" if self.blocked else "kfold"
            folds = Folds(n_rows, (blocks,), Provenance(method, window=(gap, None)))
        else:
            times = data.row_numbers if data.times is None else data.times
            folds = make_folds(
                n_rows, "timeseries", n_splits=n_splits, gap=gap, max_train_size=most, times=times
            )
        return folds if data.groups is None else _purge_groups(folds, data.groups)


def _check_inner(inner: Any, outer: Folds, data: Dataset) -> None:
    if len(outer) > MAX_OUTER_SPLITS:
        raise InputError(
            f"Nesting the choice in each of {len(outer):,} outer splits is past the limit of "
            f"{MAX_OUTER_SPLITS:,}. To choose on these splits, use fastcv.select. For an "
            'honest error, use fewer, as with method="kfold", inner="loo".'
        )
    is_count = isinstance(inner, Integral) and int(inner) >= 2
    is_loo = isinstance(inner, str) and inner == "loo"
    if not (inner is None or is_count or is_loo or is_splitter(inner)):
        raise InputError(
            f'inner={inner!r} must be a number of folds, 2 or more, or "loo", or a splitter.'
        )
    if is_splitter(inner) and data.groups is not None and not takes_groups(inner):
        raise InputError(
            f"inner ({type(inner).__name__}) ignores groups, so a group could be on both sides "
            "of an inner split. Use a number of folds, or a group splitter."
        )


def _blocks_hold_every_class(classes: Any, n_splits: int) -> bool:
    codes, levels = encode_labels(classes, "stratify")
    blocks = np.array_split(codes, n_splits)
    return all(np.bincount(block, minlength=len(levels)).all() for block in blocks)


def _purge_groups(folds: Folds, groups: Any) -> Folds:
    """Blocks of rows can cut through a group, whose other rows must then not train."""
    codes = encode_labels(groups, "groups").codes
    pairs = ((train[~np.isin(codes[train], codes[test])], test) for train, test in folds)
    return folds.with_rounds(folds.n_rows, given_folds(pairs, folds.n_rows).rounds)


def _split_times(splitter: Any, data: Dataset) -> Folds:
    """A splitter knows no times, so it splits the distinct ones in order, and the rows follow."""
    ranks = order_times(data.times, data.source.n_rows).codes
    of_times = given_folds(splitter, int(ranks.max()) + 1)
    pairs = ([np.flatnonzero(np.isin(ranks, side)) for side in pair] for pair in of_times)
    rounds = given_folds(pairs, len(ranks)).rounds
    return of_times.with_rounds(len(ranks), rounds)


def refuse_leaks(outer: Folds, data: Dataset) -> None:
    """Given splits were not made from the groups and times, so they must be checked."""
    groups = None if data.groups is None else encode_labels(data.groups, "groups")
    ranks = None if data.times is None else order_times(data.times, outer.n_rows).codes
    if ranks is None and (captions := outer.captions) and captions.role == "time":
        has_duration = any(isinstance(size, str) for size in outer.window)
        if has_duration or not captions.follow_rows:
            raise InputError("cv was made from times, which the inner splits need too. Pass times.")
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
        if ranks is None:
            continue
        is_late = ranks[train] >= ranks[test].min()
        if outer.method == "blocked" and (is_late & (ranks[train] <= ranks[test].max())).any():
            raise InputError(
                f"Split {split} of cv trains on times among its test rows'. Leave cv out, and use "
                'method="blocked".'
            )
        if outer.method != "blocked" and is_late.any():
            raise InputError(
                f"Split {split} of cv trains on times that are not before its test rows'. Leave cv "
                'out, and use method="timeseries".'
            )
