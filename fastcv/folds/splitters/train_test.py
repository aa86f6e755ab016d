"""`train_test_split`: one hold-out split, applied to the data."""

from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds import schemes
from fastcv.folds.encoding import encode_combinations
from fastcv.folds.generator import RandomState, choose_seed, derive_seed, repeat_seed
from fastcv.folds.shuffle import permutation
from fastcv.folds.sizes import holdout_sizes
from fastcv.folds.strata import read_strata
from fastcv.folds.take import count_rows_to_split, take_rows
from fastcv.runtime.compile import Ints


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: RandomState = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Split arrays of equal length into training and test rows.

    Parameters
    ----------
    *arrays : arrays, lists, sparse matrices, or pandas, Polars or Arrow data
    test_size, train_size : int or float, optional
        As in `ShuffleSplit`. With neither, ``test_size`` is 0.25.
    random_state : int, NumPy generator or None
    shuffle : bool, default True
        Choose the rows at random, and return them in random order. Otherwise the first rows train.
    stratify : array-like, optional
        Values whose shares both sides keep, as in `StratifiedShuffleSplit`.

    Returns
    -------
    list
        The training part and the test part of each array in turn, of the array's own type.

    Examples
    --------
    >>> from fastcv import train_test_split
    >>> train_test_split([1, 2, 3, 4], list("abcd"), shuffle=False)
    [[1, 2, 3], [4], ['a', 'b', 'c'], ['d']]
    """
    lengths = [count_rows_to_split(array) for array in arrays if array is not None]
    if len(set(lengths)) != 1:
        raise InputError(
            f"train_test_split needs one or more arrays of equal length, but got lengths {lengths}."
        )
    n_rows = lengths[0]
    if test_size is None and train_size is None:
        test_size = 0.25
    if shuffle:
        sides = _shuffled_sides(n_rows, test_size, train_size, stratify, choose_seed(random_state))
    elif stratify is not None:
        raise InputError("stratify needs shuffle=True. Set that, or leave stratify out.")
    else:
        n_test, n_train = holdout_sizes(n_rows, test_size, train_size, "rows")[:2]
        sides = [np.arange(n_train), np.arange(n_train, n_train + n_test)]
    return [take_rows(array, rows) for array in arrays for rows in sides]


def _shuffled_sides(
    n_rows: int, test_size: Any, train_size: Any, stratify: Any, seed: int
) -> list[Ints]:
    strata = None
    if stratify is not None:
        classes = encode_combinations(stratify, "stratify")
        strata = read_strata(classes, "stratify", n_rows, integers_are_classes=True)
    deal = schemes.holdout(n_rows, test_size, train_size, strata, None)
    sides = zip(("train", "test"), next(deal(repeat_seed(seed, 0)).pairs()), strict=True)
    return [rows[permutation(len(rows), derive_seed(seed, side))] for side, rows in sides]
