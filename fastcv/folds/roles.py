"""What each split does with each row, thinned to the size of a picture."""

import numpy as np

from fastcv.folds.rounds import Round, RowRound
from fastcv.runtime.compile import Ints

_MOST_SPLITS, _MOST_ROWS = 50, 2000


def thinned_roles(rounds: tuple[Round, ...], n_rows: int) -> tuple[Ints, Ints, Ints]:
    """Roles (0 unused, 1 training, 2 test) by split and row, then the numbers of both."""
    first_splits = np.cumsum([0] + [part.n_splits for part in rounds])
    splits, rows = (
        _evenly_spaced(int(first_splits[-1]), _MOST_SPLITS),
        _evenly_spaced(n_rows, _MOST_ROWS),
    )
    if isinstance(rounds[0], RowRound):  # Keep the rows that the shown splits test.
        splits = rows[_evenly_spaced(len(rows), _MOST_SPLITS)]
    roles = np.zeros((len(splits), len(rows)), np.int8)
    owners = first_splits.searchsorted(splits, "right") - 1
    for owner in np.unique(owners):
        shown = owners == owner
        roles[shown] = rounds[owner].roles(splits[shown] - first_splits[owner], rows)
    return roles, splits, rows


def _evenly_spaced(total: int, most: int) -> Ints:
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)
