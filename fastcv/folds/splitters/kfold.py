"""The k-fold splitter classes, with scikit-learn's names, arguments and defaults."""

from typing import Any

from fastcv.errors import InputError, InputTypeError
from fastcv.folds import schemes
from fastcv.folds.encoding import Encoded
from fastcv.folds.generator import RandomState
from fastcv.folds.sizes import whole_number
from fastcv.folds.splitters.base import GroupSplitter, Splitter
from fastcv.folds.strata import Strata


class _KFoldSplitter(Splitter):
    _method = "kfold"

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        if shuffle not in (True, False):
            raise InputTypeError(f"shuffle={shuffle!r} must be True or False.")
        if random_state is not None and not shuffle:
            raise InputError(
                f"random_state={random_state!r} does nothing while shuffle is False. "
                "Set shuffle=True, or leave random_state out."
            )
        self.n_splits = whole_number(n_splits, "n_splits", 2)
        self.shuffle = shuffle
        self.random_state = random_state

    @property
    def _is_shuffled(self) -> bool:
        return bool(self.shuffle)

    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> schemes.Dealer:
        return schemes.kfold(n_rows, self.n_splits, strata, groups, self.shuffle)


class _RepeatedSplitter(_KFoldSplitter):
    _method = "repeated"

    def __init__(
        self, *, n_splits: int = 5, n_repeats: int = 10, random_state: RandomState = None
    ) -> None:
        super().__init__(n_splits, shuffle=True, random_state=random_state)
        self.n_repeats = whole_number(n_repeats, "n_repeats", 1)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits over all repeats."""
        return self.n_splits * self.n_repeats

    @property
    def _n_rounds(self) -> int:
        return self.n_repeats


class KFold(_KFoldSplitter):
    """Test each of ``n_splits`` folds in turn. Their sizes are within one row.

    Parameters
    ----------
    n_splits : int, default 5
    shuffle : bool, default False
        Without it, the folds are consecutive rows.
    random_state : int, NumPy generator or None
        The seed of the shuffle. With ``None``, each call of `split` draws its own.

    Examples
    --------
    >>> from fastcv import KFold
    >>> [test.tolist() for _, test in KFold(2).split(range(5))]
    [[0, 1, 2], [3, 4]]
    """


class StratifiedKFold(_KFoldSplitter):
    """K-fold that keeps the shares of ``y``: each class's counts are within one row.

    More than 20 distinct numbers that are not all whole are stratified by rank.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As in `KFold`.

    Examples
    --------
    >>> from fastcv import StratifiedKFold
    >>> [test.tolist() for _, test in StratifiedKFold(2).split(range(4), ["a", "a", "b", "b"])]
    [[0, 2], [1, 3]]
    """

    _method = "stratified"
    _stratified = True


class GroupKFold(GroupSplitter, _KFoldSplitter):
    """K-fold that keeps each group in one fold, and balances the folds in rows.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As in `KFold`.

    Examples
    --------
    >>> from fastcv import GroupKFold
    >>> [test.tolist() for _, test in GroupKFold(2).split(range(4), groups=[7, 8, 9, 7])]
    [[0, 3], [1, 2]]
    """


class StratifiedGroupKFold(GroupSplitter, _KFoldSplitter):
    """K-fold that keeps each group in one fold, and the shares of ``y`` as far as that allows.

    Parameters
    ----------
    n_splits, shuffle, random_state
        As in `KFold`.

    Examples
    --------
    >>> from fastcv import StratifiedGroupKFold
    >>> splits = StratifiedGroupKFold(2).split(range(6), [0, 0, 0, 0, 1, 1], [1, 1, 2, 2, 3, 4])
    >>> [test.tolist() for _, test in splits]
    [[0, 1, 4], [2, 3, 5]]
    """

    _method = "stratified"
    _stratified = True

    def __init__(
        self, n_splits: int = 5, shuffle: bool = False, random_state: RandomState = None
    ) -> None:
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)


class RepeatedKFold(_RepeatedSplitter):
    """Shuffled `KFold`, with a new shuffle for each repeat.

    Parameters
    ----------
    n_splits : int, default 5
    n_repeats : int, default 10
    random_state : int, NumPy generator or None

    Examples
    --------
    >>> from fastcv import RepeatedKFold
    >>> len(list(RepeatedKFold(n_splits=2, n_repeats=3).split(range(10))))
    6
    """


class RepeatedStratifiedKFold(_RepeatedSplitter):
    """Shuffled `StratifiedKFold`, with a new shuffle for each repeat.

    Parameters
    ----------
    n_splits, n_repeats, random_state
        As in `RepeatedKFold`.

    Examples
    --------
    >>> from fastcv import RepeatedStratifiedKFold
    >>> len(list(RepeatedStratifiedKFold(n_splits=2).split(range(4), [0, 0, 1, 1])))
    20
    """

    _stratified = True
