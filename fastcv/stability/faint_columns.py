"""Refuse a column that varies so little, over all rows, that its squares underflow."""

from functools import partial
from typing import Any

import numpy as np

from fastcv.design.origin import SMALLEST_RANGE
from fastcv.errors import InputError
from fastcv.runtime.compile import Floats
from fastcv.stability.training_sets import Rows, over_rows
from fastcv.summaries.store import SummaryStore


def refuse_faint_columns(store: SummaryStore) -> None:
    """Sums of squares can clear every column. Only the rows tell underflow from a constant."""
    origin, squares = store.origin, store.squares()
    if squares.min() >= SMALLEST_RANGE**2 * squares[0]:
        return
    work: Any = partial(_reach, origin.shift[: len(squares)])
    refuse_faint_reach(store, over_rows(store.source, origin, work, np.maximum))


def refuse_faint_reach(store: SummaryStore, reach: Floats) -> None:
    """``reach`` has the largest size of each column of ``[1, X, y]``, measured from the origin."""
    origin = store.origin
    if len(faint := np.flatnonzero((reach > 0) & (reach < SMALLEST_RANGE))):
        name = f"Column {store.name_of(faint[0] - 1)} of X" if faint[0] < origin.n_terms else "y"
        raise InputError(
            f"{name} varies by less than {SMALLEST_RANGE:g}, too little to square in float64. "
            "Multiply it by a large number."
        )


def _reach(shift: Floats, rows: Rows) -> Any:
    return np.abs(rows.values - shift).max(axis=0, initial=0)
