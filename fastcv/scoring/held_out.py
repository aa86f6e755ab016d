"""Held-out rows and their predictions, kept for a function to score or for the user to read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.dropped import type_with_nan
from fastcv.folds import Folds
from fastcv.runtime.compile import Floats, Ints


class HeldOut(NamedTuple):
    """``truth`` is y, or class codes. ``predictions`` maps forms to (rows, candidates, ...)."""

    rows: Ints
    slots: Ints
    truth: NDArray[Any]
    weights: Floats | None
    predictions: dict[str, NDArray[Any]]

    def take(self, which: Any) -> "HeldOut":
        """Some of the rows."""
        weights = None if self.weights is None else self.weights[which]
        predictions = {form: each[which] for form, each in self.predictions.items()}
        return HeldOut(self.rows[which], self.slots[which], self.truth[which], weights, predictions)


def concatenate(parts: Sequence[HeldOut]) -> HeldOut:
    """The parts' rows, in arrays that share no memory with the user's."""
    rows, slots, truth, weights, predictions = zip(*parts, strict=True)
    return HeldOut(
        np.concatenate(rows),
        np.concatenate(slots),
        np.concatenate(truth),
        None if weights[0] is None else np.concatenate(weights),
        {form: np.concatenate([each[form] for each in predictions]) for form in predictions[0]},
    )


def in_row_order(
    rounds: Sequence[HeldOut], values: Sequence[NDArray[Any]], folds: Folds, are_labels: bool
) -> NDArray[Any]:
    """Each round's ``values`` by row: NaN where a row is never tested, by repeat if repeated."""
    rows = rounds[0].rows
    if len(rounds) == 1 and len(rows) == folds.n_rows and (rows[1:] > rows[:-1]).all():
        return values[0]
    tested, layers, layer = np.zeros((folds.n_repeats, folds.n_rows), bool), list[int](), 0
    for held in rounds:
        if layers and (len(rounds) == len(tested) or tested[layer][held.rows].any()):
            layer += 1
        tested[layer][held.rows] = True
        layers.append(layer)
    dtype, has_gaps = np.result_type(*{each.dtype for each in values}), not tested.all()
    if has_gaps:
        dtype = type_with_nan(dtype, are_labels)
    placed = np.empty((*tested.shape, *values[0].shape[1:]), dtype)
    if has_gaps:
        placed[:] = np.nan
    for layer, held, own in zip(layers, rounds, values, strict=True):
        placed[layer][held.rows] = own
    return placed if len(placed) > 1 else placed[0]
