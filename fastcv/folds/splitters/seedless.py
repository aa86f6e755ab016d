"""The splitter classes that never shuffle, with scikit-learn's names, arguments and defaults."""

import sys
from typing import Any

from fastcv.folds import schemes
from fastcv.folds.durations import in_words
from fastcv.folds.encoding import Encoded, encode_combinations, encode_labels
from fastcv.folds.sizes import whole_number
from fastcv.folds.splitters.base import GroupSplitter, Splitter
from fastcv.folds.strata import Strata
from fastcv.folds.take import count_rows_to_split
from fastcv.folds.time_order import blocked_round, forecast_spans, span_round


class _LeaveOutSplitter(Splitter):
    _method = "loo"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of rows, or of groups."""
        if self.uses_groups:
            groups = encode_combinations(self._needed(groups, "groups"), "groups")
            return len(encode_labels(groups, "groups").levels)
        return count_rows_to_split(self._needed(X, "X"))

    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> schemes.Dealer:
        only_round = schemes.leave_one_out(n_rows, groups)
        return lambda _: only_round


class LeaveOneOut(_LeaveOutSplitter):
    """Test each row in turn.

    Examples
    --------
    >>> from fastcv import LeaveOneOut
    >>> [train.tolist() for train, _ in LeaveOneOut().split(range(3))]
    [[1, 2], [0, 2], [0, 1]]
    """

    def __getattr__(self, name: str) -> Any:
        # CalibratedClassifierCV looks for n_splits, and then refuses instances of scikit-learn's
        # class. This is the moment to count as one: scikit-learn may be imported after we are made.
        if name == "n_splits" and (theirs := sys.modules.get("sklearn.model_selection")):
            theirs.LeaveOneOut.register(LeaveOneOut)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class LeaveOneGroupOut(GroupSplitter, _LeaveOutSplitter):
    """Test each group in turn, in sorted order.

    Examples
    --------
    >>> from fastcv import LeaveOneGroupOut
    >>> [test.tolist() for _, test in LeaveOneGroupOut().split(range(3), groups=["b", "a", "b"])]
    [[1], [0, 2]]
    """


class TimeSeriesSplit(Splitter):
    """Test the last ``n_splits`` blocks of rows in turn, training on the rows before each.

    Parameters
    ----------
    n_splits : int, default 5
    max_train_size : int, optional
        The most rows to train on, for a rolling window.
    test_size : int, optional
        The rows in a block; by default ``n_rows // (n_splits + 1)``.
    gap : int, default 0
        The rows left out before each test block.

    Examples
    --------
    >>> from fastcv import TimeSeriesSplit
    >>> list(TimeSeriesSplit(2, test_size=1, gap=1).split(range(5)))
    [(array([0, 1]), array([3])), (array([0, 1, 2]), array([4]))]
    """

    _method = "timeseries"

    def __init__(
        self,
        n_splits: int = 5,
        *,
        max_train_size: int | None = None,
        test_size: int | None = None,
        gap: int = 0,
    ) -> None:
        self.n_splits = whole_number(n_splits, "n_splits", 2)
        self.max_train_size = max_train_size
        self.test_size = test_size
        self.gap = whole_number(gap, "gap", 0)

    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> schemes.Dealer:
        test_size, most = self.test_size, self.max_train_size
        sizes = in_words(test_size, "test_size"), self.gap, in_words(most, "max_train_size")
        only_round = span_round(forecast_spans(range(n_rows), self.n_splits, *sizes), n_rows)
        return lambda _: only_round


class BlockedKFold(Splitter):
    """Test contiguous blocks of rows in turn, training on both sides of each.

    Parameters
    ----------
    n_splits : int, default 5
    gap : int, default 0
        The rows left out on each side of the test block.

    Examples
    --------
    >>> from fastcv import BlockedKFold
    >>> [train.tolist() for train, _ in BlockedKFold(3, gap=1).split(range(6))]
    [[3, 4, 5], [0, 5], [0, 1, 2]]
    """

    _method = "blocked"

    def __init__(self, n_splits: int = 5, *, gap: int = 0) -> None:
        self.n_splits = whole_number(n_splits, "n_splits", 2)
        self.gap = whole_number(gap, "gap", 0)

    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> schemes.Dealer:
        only_round = blocked_round(n_rows, self.n_splits, self.gap)
        return lambda _: only_round
