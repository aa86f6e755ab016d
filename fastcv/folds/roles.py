"""What each split does with each row, thinned to the size of a picture."""

from typing import Any, NamedTuple

import numpy as np

from fastcv.folds.encoding import Encoded
from fastcv.folds.rounds import Round, RowRound
from fastcv.runtime.compile import Ints

_MOST_SPLITS, _MOST_ROWS = 50, 2000


class Captions(NamedTuple):
    """Some ``rows`` in the order of their groups or times, which are their ``row_labels``.

    ``split_labels`` has the group that each split tests, or its first time, if it has one.
    ``follow_rows`` says that every row has a label of its own, and that they rise.
    """

    role: str
    rows: Ints
    row_labels: Any
    split_labels: Any
    follow_rows: bool

    @classmethod
    def of(cls, role: str, labels: Encoded, split_labels: Any = None) -> "Captions":
        rows = _evenly_spaced(len(labels.codes), _MOST_ROWS)
        rows = rows[np.argsort(labels.codes[rows], kind="stable")]
        codes = labels.codes
        follow_rows = len(labels.levels) == len(codes) and bool((codes[1:] > codes[:-1]).all())
        return cls(role, rows, labels.levels[codes[rows]], split_labels, follow_rows)


def thinned_roles(
    rounds: tuple[Round, ...], n_rows: int, rows: Ints | None = None
) -> tuple[Ints, Ints, Ints]:
    """Roles (0 unused, 1 training, 2 test) by split and row, then the numbers of both."""
    first_splits = np.cumsum([0] + [part.n_splits for part in rounds])
    splits = _evenly_spaced(int(first_splits[-1]), _MOST_SPLITS)
    rows = _evenly_spaced(n_rows, _MOST_ROWS) if rows is None else rows
    if isinstance(rounds[0], RowRound):  # Keep the rows that the shown splits test.
        splits = rows[_evenly_spaced(len(rows), _MOST_SPLITS)]
    roles = np.zeros((len(splits), len(rows)), np.int8)
    owners = first_splits.searchsorted(splits, "right") - 1
    for owner in np.unique(owners):
        shown = owners == owner
        roles[shown] = rounds[owner].roles(splits[shown] - first_splits[owner], rows)
    return roles, splits, rows


def _evenly_spaced(total: int, most: int) -> Ints:
    return np.arange(total) if total <= most else np.arange(most) * (total - 1) // (most - 1)
