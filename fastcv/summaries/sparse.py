"""Cross-products of sparse rows, at a cost set by the entries that are filled.

A row z of ``[1, X, y]`` minus the shift, with weight w, adds ``w z z'`` to its cell's summary. The
shift is zero in a column that is mostly zero, so z keeps few entries, and m of them take about
``m^2 / 2`` products.
"""

import numpy as np

from fastcv.data.compressed import Entries, compress, entries_of, filled_per_row
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Labels,
    Matrix,
    OutStack,
    Vector,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive

_DENSE_ADVANTAGE = 7  # A dense product outruns a scattered one by about the square of this.


def entries_per_row(table: Table, origin: Origin) -> int | None:
    """The mean number that are not zero after the shift; None if dense tiles would be quicker."""
    if table.is_in_place:
        return None
    n_shifted = np.count_nonzero(origin.feature_shift)
    count = int(filled_per_row(table) + n_shifted + 1 + origin.n_targets)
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
    entries = entries_of(compress(table, span, origin.feature_shift))
    targets = table.read_targets(*span) - origin.target_shift
    _add_rows(entries, table.n_features, targets, weights, cells, first_cell, stop_cell, sums)


@kernel
def _add_rows(
    entries: Entries,
    n_features: int,
    targets: Matrix,
    weights: Vector,
    cells: Labels,
    first_cell: int,
    stop_cell: int,
    sums: OutStack,
) -> None:
    starts, columns, values = entries
    (n_cells, height, width), n_targets = sums.shape, targets.shape[1]
    memory = np.zeros(width, np.int64), np.ones(width)
    places, row = at(memory[0], 0), at(memory[1], 0)
    for i in range(len(targets)):
        cell = cells[i] if len(cells) else 0
        cell = cell if cell >= 0 else n_cells - 1
        if not first_cell <= cell < stop_cell:
            continue
        count = 1
        for entry in range(starts[i], starts[i + 1]):
            places[count], row[count] = 1 + columns[entry], values[entry]
            count += 1
        for t in range(n_targets):
            places[count + t], row[count + t] = 1 + n_features + t, targets[i, t]
        weight, gram = weights[i] if len(weights) else 1.0, at(sums, cell * height * width)
        for b in range(count % 2 * (count + n_targets)):
            gram[places[b]] += weight * row[b]
        for a in range(count % 2, count, 2):  # Two rows of the summary share their reads.
            out, factor = at(gram, places[a] * width), weight * row[a]
            below, next_factor = at(gram, places[a + 1] * width), weight * row[a + 1]
            out[places[a]] += factor * row[a]
            for b in range(a + 1, count + n_targets):
                place, value = places[b], row[b]
                out[place] += factor * value
                below[place] += next_factor * value
        for t in range(count, count + n_targets):
            gram[(1 + n_features) * width + places[t]] += weight * row[t] * row[t]
    keep_alive(memory[0])
    keep_alive(memory[1])
