"""How splits lie along the rows, so that more can be made of the same kind."""

from typing import Any, Literal, NamedTuple

import numpy as np

from fastcv.folds.folds import Folds
from fastcv.folds.given import is_splitter
from fastcv.folds.time_order import order_times
from fastcv.runtime.compile import Ints

_ROWS_PER_RUN = 10  # A random split changes sides about five times as often, or more.


class Layout(NamedTuple):
    """The kind of some splits, and the rows or times that they leave out of training.

    "forward" splits train on the past. "blocked" ones test contiguous rows, and "blocked strata"
    contiguous rows of each stratum. Any others count as "shuffled".
    """

    kind: Literal["shuffled", "forward", "blocked", "blocked strata"]
    gap: int | str | None = None
    max_train_size: int | str | None = None


def find_layout(folds: Folds, cv: Any, times: Any, groups: Any) -> Layout:
    """The layout of ``folds``, which were made from ``cv`` if that is not None."""
    is_given = folds.method == "given"
    if folds.method == "blocked":
        return Layout("blocked", folds.window[0] or None)
    if times is not None and (is_given or is_splitter(cv)):
        return _forward_layout(folds, order_times(times, folds.n_rows).codes)
    if folds.ordered or times is not None:
        return _forward_layout(folds) if is_given else Layout("forward", *folds.window)
    if folds.stratified:
        is_blocked = getattr(cv, "shuffle", True) is False and groups is None
        return Layout("blocked strata" if is_blocked else "shuffled")
    if folds.leave_one_out or folds.random_state is not None:
        return Layout("shuffled")
    layout = _measure_blocks(folds) if is_given else Layout("blocked", folds.window[0])
    # Groups are reason enough for contiguous test sets, and shuffled folds can keep them whole.
    return layout if groups is None or layout.gap else Layout("shuffled")


def _forward_layout(folds: Folds, ranks: Ints | None = None) -> Layout:
    """The narrowest gap and, if any training set has dropped the earliest rows, the longest one."""
    gaps, starts, lengths = [], [], []
    for pair in folds:
        train, test = pair if ranks is None else (ranks[side] for side in pair)
        gaps.append(int(test.min() - train.max()) - 1)
        starts.append(int(train.min()))
        lengths.append(int(train.max()) + 1 - starts[-1])
    return Layout("forward", min(gaps) or None, max(lengths) if len(set(starts)) > 1 else None)


def _measure_blocks(folds: Folds) -> Layout:
    """Blocked if each test set is one run of rows, or a few long runs that a gap sets apart.

    The gap is the narrowest on the side where that is wider, as purging and an embargo can differ.
    """
    before, after, most_runs = list[int](), list[int](), 1
    for train, test in folds:
        sides = np.zeros(folds.n_rows, np.int8)
        sides[train], sides[test] = -1, 1
        n_runs = int(np.diff(sides == 1, prepend=False, append=False).sum()) // 2
        if n_runs > max(1, min(len(train), len(test)) // _ROWS_PER_RUN) or (sides[train] > 0).any():
            return Layout("shuffled")
        used = np.flatnonzero(sides)
        steps, skipped = np.diff(sides[used]), np.diff(used) - 1
        before += skipped[steps > 0].tolist()
        after += skipped[steps < 0].tolist()
        most_runs = max(most_runs, n_runs)
    gap = max(min(before, default=0), min(after, default=0))
    # A lone test set at the end is often just a test file that was appended to a training file.
    if not gap and (most_runs > 1 or folds.test_sizes.max() == 1 or len(folds) == 1):
        return Layout("shuffled")
    return Layout("blocked" if after else "forward", gap or None)
