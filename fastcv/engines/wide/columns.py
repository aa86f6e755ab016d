"""Read one training set as `Columns`, with the map that its rows give."""

import numpy as np

from fastcv.data.compressed import Entries, Places
from fastcv.design.origin import Origin
from fastcv.design.transform import MAGNITUDE, NOISE, SQUARES, ColumnSums, LinearMap, Transform
from fastcv.models.solvers.columns import Columns, ColumnsInPlace
from fastcv.runtime.compile import (
    Floats,
    Indices,
    Ints,
    Matrix,
    OutIndices,
    OutLabels,
    OutMatrix,
    OutVector,
    Vector,
    kernel,
)
from fastcv.runtime.memory import at
from fastcv.runtime.vectors import subtract


def dense_columns(
    matrix: Floats, rows: Ints, shares: Floats, origin: Origin, design: Transform
) -> tuple[ColumnsInPlace, LinearMap]:
    """From a ``matrix`` of all rows, which is measured from the origin if the design centres.

    ``shares`` are the weights of some ``rows``, which do not repeat, and sum to 1.
    """
    means, squares = sums = np.zeros((2, origin.n_terms - 1))
    _sum_columns(matrix, rows, shares, design.centres, sums)
    shift, roots = origin.feature_shift * design.centres, np.sqrt(shares)
    fitted = design.fit(ColumnSums(1.0, means, squares, shift), origin)
    fitted.centres[:] = (shift - origin.feature_shift) + means
    sizes = np.sqrt(fitted.stats[0, [MAGNITUDE, SQUARES, NOISE]])
    return ColumnsInPlace(matrix, rows, roots, means, 1 / fitted.scales[0], *sizes), fitted


@kernel
def _sum_columns(
    matrix: Matrix, rows: Indices, shares: Vector, centres: bool, sums: OutMatrix
) -> None:
    """Add each feature's mean, if the design ``centres``, and then its squares about that."""
    size, means, squares = sums.shape[1], at(sums, 0), at(sums, sums.shape[1])
    for i in range(len(rows) * centres):
        subtract(means, -shares[i], at(matrix, rows[i] * matrix.shape[1] + 1), size)
    for i in range(len(rows)):
        row, share = at(matrix, rows[i] * matrix.shape[1] + 1), shares[i]
        for j in range(size):
            squares[j] += share * (row[j] - means[j]) ** 2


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
    norms = np.sqrt(fitted.stats[0, SQUARES])
    return Columns(own, roots, means / fitted.scales[0], norms, fitted.noise[0]), fitted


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
