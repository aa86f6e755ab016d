"""The hold-out splitter classes, with scikit-learn's names, arguments and defaults."""

from typing import Any, ClassVar

from fastcv.folds import schemes
from fastcv.folds.encoding import Encoded, encode_combinations
from fastcv.folds.generator import RandomState
from fastcv.folds.sizes import whole_number
from fastcv.folds.splitters.base import GroupSplitter, Splitter
from fastcv.folds.strata import Strata


class _HoldoutSplitter(Splitter):
    _method = "holdout"
    _default_test_size: ClassVar[float] = 0.1

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_splits = whole_number(n_splits, "n_splits", 1)
        self.test_size = test_size
        self.train_size = train_size
        self.random_state = random_state

    @property
    def _is_shuffled(self) -> bool:
        return True

    @property
    def _n_rounds(self) -> int:
        return self.n_splits

    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> schemes.Dealer:
        is_unsized = self.test_size is None and self.train_size is None
        test_size = self._default_test_size if is_unsized else self.test_size
        return schemes.holdout(n_rows, test_size, self.train_size, strata, groups)


class ShuffleSplit(_HoldoutSplitter):
    """Independent random hold-out splits.

    Parameters
    ----------
    n_splits : int, default 10
    test_size, train_size : int or float, optional
        Counts or fractions. A test fraction is rounded up, and a training fraction down. One that
        is left out takes the other rows; with neither, ``test_size`` is 0.1.
    random_state : int, NumPy generator or None
        With ``None``, each call of `split` draws its own seed.

    Examples
    --------
    >>> from fastcv import ShuffleSplit
    >>> [len(test) for _, test in ShuffleSplit(2, test_size=0.07).split(range(100))]
    [7, 7]
    """


class StratifiedShuffleSplit(_HoldoutSplitter):
    """Random hold-out splits that keep the shares of ``y``.

    A class with two rows or more is on both sides, if the sizes leave room for every class. For a
    2-D ``y``, each distinct row is a class.

    Parameters
    ----------
    n_splits, test_size, train_size, random_state
        As in `ShuffleSplit`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcv import StratifiedShuffleSplit
    >>> y = np.arange(100) < 2
    >>> [int(y[test].sum()) for _, test in StratifiedShuffleSplit(3, test_size=0.2).split(y, y)]
    [1, 1, 1]
    """

    _stratified = True

    def _read_strata(self, y: Any, n_rows: int) -> Strata:
        return super()._read_strata(encode_combinations(y, "y"), n_rows)


class GroupShuffleSplit(GroupSplitter, _HoldoutSplitter):
    """Random hold-out splits of whole groups.

    Parameters
    ----------
    n_splits : int, default 5
    test_size, train_size : int or float, optional
        As in `ShuffleSplit`, but they count groups. With neither, ``test_size`` is 0.2.
    random_state : int, NumPy generator or None

    Examples
    --------
    >>> from fastcv import GroupShuffleSplit
    >>> splits = GroupShuffleSplit(2, test_size=1).split(range(6), groups=list("aabbcc"))
    >>> [len(test) for _, test in splits]
    [2, 2]
    """

    _default_test_size = 0.2

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: float | None = None,
        train_size: float | None = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            n_splits, test_size=test_size, train_size=train_size, random_state=random_state
        )
