"""Cross-products of sparse rows, at a cost set by the entries that are filled.

A row z of ``[1, X, y]`` minus the shift, with weight w, adds ``w z z'`` to its cell's summary. The
shift is zero in a column that is mostly zero, so z keeps few entries, and m of them take about
``m^2 / 2`` products.
"""

import numpy as np

from fastcv.data.arrays import Sparse
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.runtime.compile import (
    Floats,
    Indices,
    Ints,
    Labels,
    Matrix,
    OutStack,
    Vector,
    kernel,
)
from fastcv.runtime.memory import at

_DENSE_ADVANTAGE = 7  # A dense product outruns a scattered one by about the square of this.


def entries_per_row(table: Table, origin: Origin) -> int | None:
    """The mean number that are not zero after the shift; None if dense tiles would be quicker."""
    if len(table.features) != 1 or type(panel := table.features[0]) is not Sparse:
        return None
    n_shifted = np.count_nonzero(origin.feature_shift)
    count = int(panel.matrix.nnz // panel.shape[0] + n_shifted + 1 + origin.n_targets)
    return count if _DENSE_ADVANTAGE * count < origin.n_terms else None


def add_sparse_grams(
    table: Table,
    span: tuple[int, int],
    weights: Floats,
    cells: Ints,
    origin: Origin,
    first_cell: int,
    stop_cell: int,
    sums: Floats,
) -> None:
    """Add a span of rows to the ``sums`` of the cells from ``first_cell`` to ``stop_cell``."""
    (panel,) = table.features
    assert isinstance(panel, Sparse)
    rows = panel.matrix[table.rows(*span)]
    rows.sum_duplicates()  # Also sorts each row's columns. Indexing made a copy.
    entries = (rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.astype(float))
    shifted = np.flatnonzero(np.append(origin.feature_shift, 1.0))
    targets = table.read_targets(*span) - origin.target_shift
    shift = origin.feature_shift
    _add_rows(*entries, shifted, shift, targets, weights, cells, first_cell, stop_cell, sums)


@kernel
def _add_rows(
    starts: Indices,
    columns: Indices,
    values: Vector,
    shifted: Indices,
    shift: Vector,
    targets: Matrix,
    weights: Vector,
    cells: Labels,
    first_cell: int,
    stop_cell: int,
    sums: OutStack,
) -> None:
    """``shifted`` lists the columns whose shift fills them, and then one past the last column."""
    (n_cells, height, width), n_features, n_targets = sums.shape, len(shift), targets.shape[1]
    places, row = np.zeros(width, np.int64), np.ones(width)
    for i in range(len(targets)):
        cell = cells[i] if len(cells) else 0
        cell = cell if cell >= 0 else n_cells - 1
        if not first_cell <= cell < stop_cell:
            continue
        count, entry, next_shifted = 1, starts[i], 0
        while True:
            stored = columns[entry] if entry < starts[i + 1] else n_features
            column = min(stored, shifted[next_shifted])
            if column == n_features:
                break
            places[count] = 1 + column
            row[count] = (values[entry] if column == stored else 0.0) - shift[column]
            entry += column == stored
            next_shifted += column == shifted[next_shifted]
            count += 1
        for t in range(n_targets):
            places[count + t], row[count + t] = 1 + n_features + t, targets[i, t]
        weight, gram = weights[i] if len(weights) else 1.0, at(sums, cell * height * width)
        for a in range(count):
            out, factor = at(gram, places[a] * width), weight * row[a]
            for b in range(a, count + n_targets):
                out[places[b]] += factor * row[b]
        for t in range(count, count + n_targets):
            gram[(1 + n_features) * width + places[t]] += weight * row[t] * row[t]
