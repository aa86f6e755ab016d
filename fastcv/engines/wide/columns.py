"""Read one training set as `Columns`, with the map that its rows give."""

import numpy as np

from fastcv.data.compressed import Entries, Places
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.design.transform import SQUARES, ColumnSums, LinearMap, Transform
from fastcv.models.solvers.columns import Columns
from fastcv.runtime.compile import (
    Floats,
    Ints,
    OutIndices,
    OutLabels,
    OutMatrix,
    OutVector,
    Vector,
    kernel,
)


def dense_columns(
    table: Table, shares: Floats, origin: Origin, design: Transform
) -> tuple[Columns, LinearMap]:
    """``shares`` are the rows' weights, and sum to 1."""
    matrix = read_shifted(table, origin.shift * design.centres)[:, 1 : origin.n_terms]
    fitted, roots = design.fit_rows(matrix, shares, origin.feature_shift, origin), np.sqrt(shares)
    matrix *= roots[:, None]
    return _columns(matrix, roots, np.zeros(table.n_features), fitted), fitted


def sparse_columns(
    entries: Entries, rows: Ints, shares: Floats, origin: Origin, design: Transform
) -> tuple[Columns, LinearMap]:
    """From all rows' ``entries`` by column, for some ``rows`` that do not repeat.

    Columns that are mostly filled are centred outright. In the others it cannot cancel.
    """
    places, roots = np.full(origin.n_rows, -1, np.int32), np.sqrt(shares)
    places[rows] = np.arange(len(rows))
    shift, means, squares = sums = np.zeros((3, len(entries[0]) - 1))
    starts, _, values = own = _weighted_entries(entries, places, roots, design.centres, sums)
    means *= design.centres
    fitted = design.fit(ColumnSums(1.0, means, np.maximum(squares - means**2, 0.0), shift), origin)
    fitted.centres[:] = (shift - origin.feature_shift) + means
    if (fitted.scales != 1).any():
        values /= fitted.scales[0].repeat(np.diff(starts))
    return _columns(own, roots, means / fitted.scales[0], fitted), fitted


@kernel
def _weighted_entries(
    entries: Entries, places: Places, roots: Vector, centres: bool, sums: OutMatrix
) -> tuple[OutIndices, OutLabels, OutVector]:
    """Those of the rows with ``places``. ``sums`` gets each column's shift, mean and squares."""
    (starts, rows, values), own_starts = entries, np.zeros(len(entries[0]), np.int64)
    for column in range(len(starts) - 1):
        count, share, mean = 0, 0.0, 0.0
        for entry in range(starts[column], starts[column + 1]):
            place = places[np.uint32(rows[entry])]
            weight = roots[max(place, 0)] ** 2 * (place >= 0)
            count, share, mean = count + (place >= 0), share + weight, mean + weight * values[entry]
        if centres and share > 0.5:
            count, sums[0, column] = len(roots), mean
        own_starts[column + 1] = own_starts[column] + count
    own_rows, own_values = np.empty(own_starts[-1] + 1, np.int32), np.empty(own_starts[-1] + 1)
    for column in range(len(starts) - 1):
        first, stop, shift = own_starts[column], own_starts[column + 1], sums[0, column]
        is_full, last = stop - first == len(roots), first
        for place in range(len(roots) * is_full):
            own_rows[first + place], own_values[first + place] = place, -shift
        for entry in range(starts[column], starts[column + 1]):
            place = places[np.uint32(rows[entry])]
            if not is_full:  # Writing every entry spares a branch that the CPU cannot foresee.
                own_rows[last], own_values[last] = place, values[entry]
                last += place >= 0
            elif place >= 0:
                own_values[first + place] += values[entry]
        mean, squares = 0.0, 0.0
        for entry in range(first, stop):
            root = roots[np.uint32(own_rows[entry])]
            value = own_values[entry] = root * own_values[entry]
            mean, squares = mean + root * value, squares + value * value
        sums[1, column], sums[2, column] = mean, squares
    return own_starts, own_rows[:-1], own_values[:-1]


def _columns(matrix: Floats | Entries, roots: Floats, means: Floats, fitted: LinearMap) -> Columns:
    return Columns(matrix, roots, means, np.sqrt(fitted.stats[0, SQUARES]), fitted.noise[0])
