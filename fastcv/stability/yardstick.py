"""What a typical row of ``[1, X, y]`` looks like, judged from a few dozen rows.

The origin is a median, which is the fill value itself if most rows hold one. So there are two
yardsticks: one from the origin, and one from the smallest row. A poor yardstick can hide a loss of
digits, but a direction that is null within each row's rounding passes under any.
"""

from typing import NamedTuple

import numpy as np

from fastcv.data.chunked.copies import thinned
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.runtime.compile import Floats, Matrix, OutVector, kernel
from fastcv.summaries.store import SummaryStore

UNEVEN = 1e3  # Rows that are within this factor of each other cannot cost many digits.


class Yardstick(NamedTuple):
    """A point, and each column's typical distance from it: 0 for a dummy, whose zeros are exact."""

    centre: Floats
    typical: Floats

    @property
    def units(self) -> Floats:
        return np.where(self.typical > 0, self.typical, 1.0)


class Yardsticks(NamedTuple):
    of_origin: Yardstick
    of_smallest: Yardstick


def read_rows(table: Table, span: tuple[int, int]) -> Floats:
    ones = np.ones((span[1] - span[0], 1))
    return np.hstack([ones, table.read_features(*span), table.read_targets(*span)])


def yardsticks(few: Table, origin: Origin) -> Yardsticks:
    """From the origin, and from the smallest of a ``few`` rows."""
    rows = read_rows(few, (0, few.n_rows))
    smallest = rows[np.log1p(np.abs(rows)).sum(axis=1).argmin()]
    centres = [np.append(0.0, each[1 : rows.shape[1]]) for each in (origin.shift, smallest)]
    return Yardsticks(*(Yardstick(at, _typical(np.abs(rows - at))) for at in centres))


def unevenness(store: SummaryStore) -> Floats:
    """Each column's root mean square, over its typical size. It takes no pass."""
    units = np.min([each.units for each in yardsticks(thinned(store.sample), store.origin)], axis=0)
    squares = store.squares()
    with np.errstate(over="ignore"):
        return np.asarray(np.sqrt(squares / squares[0]) / units)


def _typical(distances: Floats) -> Floats:
    """Each column's median, zeros aside, or the last value before a wide gap if that is smaller.

    Values under the last one up to 1 are passed over: sines and bumps are full of dust.
    """
    by_column, typical = distances.T.copy(), np.zeros(distances.shape[1])
    by_column.sort()
    _pick_typical(by_column, typical)
    return typical


@kernel
def _pick_typical(by_column: Matrix, typical: OutVector) -> None:
    for column in range(len(by_column)):
        ordered, n_zeros, n_small = by_column[column], 0, 0
        for distance in ordered:
            n_zeros, n_small = n_zeros + (distance == 0), n_small + (distance <= 1)
        if n_zeros < len(ordered) and ordered[n_zeros] < ordered[-1]:
            place, middle = max(n_zeros, n_small - 1), (n_zeros + len(ordered)) // 2
            while place < middle and not ordered[place + 1] > 10 * UNEVEN * ordered[place]:
                place += 1
            typical[column] = ordered[place]
