"""Ways to split rows into training and test sets."""

from fastcv.folds.encoding import Encoded, encode_labels
from fastcv.folds.folds import Folds
from fastcv.folds.methods import METHODS, make_folds
from fastcv.folds.rounds import CellRound, PairRound, Round, RowRound

__all__ = [
    "METHODS",
    "CellRound",
    "Encoded",
    "Folds",
    "PairRound",
    "Round",
    "RowRound",
    "encode_labels",
    "make_folds",
]
