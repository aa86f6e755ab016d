"""scikit-learn's ``cv`` argument, in a form that gives the same splits each time."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from fastcv.folds.folds import Folds
from fastcv.folds.given import is_splitter
from fastcv.folds.splitters.base import Splitter
from fastcv.folds.splitters.kfold import KFold, StratifiedKFold
from fastcv.runtime.extras import sklearn_name

_UNSHUFFLED_TWINS = {twin.__name__: twin for twin in (KFold, StratifiedKFold)}
_SEEDLESS = ("LeaveOneOut", "LeaveOneGroupOut", "TimeSeriesSplit")


def repeatable(cv: Any, X: Any, y: Any, groups: Any = None, classifies: bool = False) -> Any:
    """With scikit-learn's defaults, and with whatever is random drawn as it would draw it.

    The result can still be handed to it, with nothing drawn twice from a generator or a seed.
    """
    if cv is None or isinstance(cv, Integral):
        return (StratifiedKFold if classifies else KFold)(5 if cv is None else int(cv))
    name = sklearn_name(cv)
    if name == "KFold" and cv.shuffle:
        from sklearn.utils import check_random_state

        # It cuts one permutation into runs. Making its index arrays would outlast all our fits.
        sizes, labels = KFold(cv.n_splits).folds(len(y)).test_sizes, np.empty(len(y), np.int32)
        order = check_random_state(cv.random_state).permutation(len(y))
        labels[order] = np.arange(cv.n_splits).repeat(sizes)
        return Folds.from_labels(labels)
    if name in _UNSHUFFLED_TWINS and not cv.shuffle:
        return _UNSHUFFLED_TWINS[name](cv.n_splits)
    if isinstance(cv, Splitter) or name in _SEEDLESS or not is_splitter(cv):
        return list(cv) if isinstance(cv, Iterator) else cv
    return list(cv.split(X, y, groups))
