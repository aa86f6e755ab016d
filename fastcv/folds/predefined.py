"""Rounds from the user's own fold labels or test masks."""

from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import label_type
from fastcv.folds.encoding import encode_labels
from fastcv.folds.rounds import CellRound


def label_rounds(labels: Any) -> tuple[CellRound, ...]:
    """One round for each repeat of ``labels``."""
    shape = np.shape(labels)
    if len(shape) != 2 or shape[1] == 1 or shape[0] == 0:
        return (_label_round(labels),)
    if hasattr(labels, "columns"):
        raise InputError(f"labels is a frame of shape {shape}. Pass the one column of folds.")
    return tuple(_label_round(repeat) for repeat in labels)


def mask_rounds(mask: Any) -> tuple[CellRound, ...]:
    """One round for each row of ``mask``."""
    masks = np.asarray(mask)
    if masks.dtype != np.bool_ or masks.ndim not in (1, 2) or not masks.size:
        raise InputError(
            f"mask has type {masks.dtype} and shape {masks.shape}, but must hold one boolean per "
            "row. For fold numbers use Folds.from_labels; for indices pass (train, test) pairs."
        )
    masks = np.atleast_2d(masks)
    if masks.all(axis=1).any() or not masks.any(axis=1).all():
        raise InputError("mask must be True for some rows, to test, and False for some, to train.")
    return tuple(CellRound.partition((~is_test).astype(np.int8), 2, (0,)) for is_test in masks)


def _label_round(labels: Any) -> CellRound:
    codes, levels = encode_labels(labels, "labels")
    if len(levels) < 2:
        raise InputError(
            f"labels must have at least 2 distinct values, so that each split has rows to train "
            f"on, but has {len(levels)}."
        )
    tested = (levels != -1).nonzero()[0] if levels.dtype.kind in "ifO" else None
    return CellRound.partition(codes.astype(label_type(len(levels))), len(levels), tested)
