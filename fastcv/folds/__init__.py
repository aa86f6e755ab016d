"""Ways to split rows into training and test sets."""

from fastcv.folds.encoding import Encoded, encode_labels
from fastcv.folds.folds import Folds
from fastcv.folds.given import given_folds, takes_groups
from fastcv.folds.methods import METHODS, make_folds
from fastcv.folds.rounds import CellRound, PairRound, Round, RowRound
from fastcv.folds.splitters.holdout import (
    GroupShuffleSplit,
    ShuffleSplit,
    StratifiedShuffleSplit,
)
from fastcv.folds.splitters.kfold import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
)
from fastcv.folds.splitters.seedless import (
    BlockedKFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
)
from fastcv.folds.splitters.train_test import train_test_split

__all__ = [
    "METHODS",
    "BlockedKFold",
    "CellRound",
    "Encoded",
    "Folds",
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "PairRound",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "Round",
    "RowRound",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "encode_labels",
    "given_folds",
    "make_folds",
    "takes_groups",
    "train_test_split",
]
