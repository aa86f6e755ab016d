"""The losses and gradients of many fits, in one sweep over the rows.

For a tile T of rows and a matrix B with a row per output of each fit, the outputs are ``B T'``.
A family turns them into weighted residuals R, and the gradients grow by ``R T``. Vectors run along
the rows, so that a single fit fills them as well as many do.
"""

from typing import Any, NamedTuple

from fastcv.data.tiles import Located, load_tile, new_tile, next_rows, prefetch_rest
from fastcv.runtime.compile import (
    IndexTable,
    Labels,
    Matrix,
    OutMatrix,
    OutVector,
    Pointer,
    Vector,
    inner,
    inner_allocating,
)
from fastcv.runtime.memory import address_of, at, keep_alive, words_at
from fastcv.runtime.products import add_product
from fastcv.runtime.simd import LANES, padded, store, transpose

RUN = 96  # Rows at a time. Each output, and each target, has this many values in a row.
_GROUP = 16  # Fits at a time.

# The rows, the shift, and each row's weight, cell and class. Empty ones stand for 1, 0 and 0.
Rows = tuple[Located, Vector, Vector, Labels, Labels]
# Coefficients (an even number of outputs, terms), and per fit: two ranges of the cells that it
# trains on, and a weight for each class.
Fits = tuple[Matrix, IndexTable, Matrix]
# Each fit's loss, a gradient per output, and room for the first few outputs of every row.
Sums = tuple[OutVector, OutMatrix, OutMatrix]


class Run(NamedTuple):
    """One fit on some rows. ``spare`` has room for three values per row."""

    outputs: Pointer
    truth: Pointer
    weights: Pointer
    spare: Pointer
    n_rows: int
    n_outputs: int


@inner_allocating
def sweep(to_residuals: Any, n_outputs: int, rows: Rows, fits: Fits, sums: Sums) -> None:
    """Add to ``sums``. ``to_residuals(run)`` overwrites a run's outputs, and returns its loss."""
    (layout, picks, first, count), shift = rows[0], rows[1]
    coefs, (losses, gradients, kept) = fits[0], sums
    width, n_terms, n_fits = len(shift), coefs.shape[1], len(losses)
    n_spare = RUN * (width + _GROUP * n_outputs + 4)
    memory, target, scratch, columns = new_tile(RUN, width, at(shift, 0), n_spare)
    tile, weights, spare = target[0], at(columns, RUN * width), at(columns, RUN * (width + 1))
    outputs, truth = at(spare, 3 * RUN), at(columns, RUN * n_terms)
    for start in range(0, count, RUN):
        n_rows = min(RUN, count - start)
        load_tile((layout, picks, first + start, n_rows), target, scratch)
        _transpose_tile(tile, n_rows, width, columns, scratch)
        prefetch_rest(layout, picks, first + start + RUN, n_rows)
        ahead, row_bytes = next_rows(layout, picks, first + start + RUN, n_rows)
        half = row_bytes * n_rows // 2
        for first_fit in range(0, n_fits, _GROUP):
            top, size = first_fit * n_outputs, min(_GROUP, n_fits - first_fit)
            height = (size * n_outputs + 1) & -2
            for i in range(height * RUN):
                outputs[i] = 0.0
            shape, steps = (height, n_terms, padded(n_rows)), (RUN, n_terms, RUN)
            add_product(outputs, at(coefs, top * n_terms), columns, shape, steps, ahead, half)
            for output in range(top, min(top + height, len(kept))):
                out, values = at(kept, output * count + start), at(outputs, (output - top) * RUN)
                for i in range(n_rows):
                    out[i] = values[i]
            for fit in range(first_fit, first_fit + size):
                _weigh(rows, start, n_rows, fits, fit, weights)
                own = at(outputs, (fit - first_fit) * n_outputs * RUN)
                losses[fit] += to_residuals(Run(own, truth, weights, spare, n_rows, n_outputs))
            shape, steps = (height, n_rows, padded(n_terms)), (padded(n_terms), RUN, width)
            out = at(gradients, top * padded(n_terms))
            add_product(out, outputs, tile, shape, steps, ahead + half, half)
    keep_alive(memory)


@inner
def _transpose_tile(tile: Pointer, n_rows: int, width: int, out: Pointer, scratch: Pointer) -> None:
    addresses = words_at(address_of(scratch))
    for top in range(0, n_rows, LANES):
        for i in range(LANES):
            addresses[i] = address_of(at(tile, (top + i) * width))
        for left in range(0, width, LANES):
            columns = transpose(addresses, left)
            for j in range(LANES):
                store(out, (left + j) * RUN + top, columns[j])


@inner
def _weigh(rows: Rows, start: int, n_rows: int, fits: Fits, fit: int, out: Pointer) -> None:
    """Each row's weight in one fit, which is 0 outside its training set."""
    (_, _, all_weights, all_cells, all_codes), (_, ranges, class_weights) = rows, fits
    weights, cells, codes = at(all_weights, start), at(all_cells, start), at(all_codes, start)
    low, stop, resume, high = ranges[fit, 0], ranges[fit, 1], ranges[fit, 2], ranges[fit, 3]
    if len(all_cells):
        for i in range(n_rows):
            cell = cells[i]
            trains = ((low <= cell) & (cell < stop)) | ((resume <= cell) & (cell < high))
            out[i] = 1.0 if trains else 0.0
    else:
        for i in range(n_rows):
            out[i] = 1.0
    for i in range(n_rows if len(all_weights) else 0):
        out[i] *= weights[i]
    for i in range(n_rows if len(all_codes) else 0):
        out[i] *= class_weights[fit, codes[i]]
