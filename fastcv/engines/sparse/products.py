"""Products with sparse rows, for one vector of fits at a time.

The last axis of every array has a *lane* for each of ``LANES`` fits, so that an entry of X is read
once for all of them, and touches one cache line. Arrays by term have the shape (outputs, terms,
lanes), where term 0 is the intercept. Arrays by row have the shape (outputs, rows, lanes).
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcv.data.compressed import Entries, Places, compress, entries_of
from fastcv.data.table import Table
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Matrix,
    OutStack,
    OutVector,
    Pointer,
    Stack,
    inner,
    inner_inlined,
    kernel,
)
from fastcv.runtime.memory import CACHE_LINE, address_of, at, prefetch
from fastcv.runtime.simd import LANES, add, load, multiply, splat, store, subtract
from fastcv.runtime.threads import checkpoint

_SPAN_ROWS = (1 << 15) // LANES  # So that NumPy's temporaries stay in cache.
_SPAN_OUTPUTS = 1 << 17
_AHEAD = 32  # Entries. Asking for their terms early can halve the time of a product.
_CACHED_TERMS = (1 << 16) // LANES  # So few need no asking for.


def lanes(*shape: int) -> Floats:
    """Zeros with a last axis of lanes, none of whose vectors straddles two cache lines."""
    size = math.prod(shape) * LANES
    memory = np.zeros(size + LANES)
    first = -memory.ctypes.data % min(CACHE_LINE, 8 * LANES) // 8
    return memory[first : first + size].reshape(*shape, LANES)


def dots(left: Floats, right: Floats) -> Floats:
    """Each lane's sum of products."""
    totals = np.empty(LANES)
    _dots(left.reshape(-1, LANES), right.reshape(-1, LANES), totals)
    return totals


def twin_lanes(values: Floats) -> list[int]:
    """For each lane, the first with the same ``values`` (n, lanes). Spare lanes repeat the last."""
    keys = [own.tobytes() for own in values.T]
    return list(map(keys.index, keys))


class SparseRows:
    """A table's features less a shift. Its terms are 1 and the ``columns`` that have any entry.

    The rows are in the ``order`` of their lengths, so that the CPU foresees where each one ends.
    """

    def __init__(self, table: Table, shift: Floats) -> None:
        matrix = compress(table, None, shift)
        lengths = np.diff(matrix.indptr).clip(max=2**16 - 1).astype(np.uint16)  # For a radix sort.
        self.order: Ints | slice = slice(None)
        if lengths.min() < lengths.max():
            self.order = lengths.argsort(kind="stable")
            matrix = matrix[self.order]
        starts, places, values = entries_of(matrix)
        counts = np.bincount(places, minlength=table.n_features)
        is_used = (counts > 0) | (shift != 0)
        if not is_used.all():
            places = (is_used.cumsum(dtype=np.int32) - np.int32(1)).take(places)
        self.entries: Entries = (starts, places, values)
        self.columns = np.flatnonzero(is_used)
        self.shift, self.counts = shift[is_used], counts[is_used]
        self.n_rows, self.n_terms = table.n_rows, 1 + len(self.columns)

    def spans(self, n_outputs: int = 1) -> Iterator[tuple[int, int]]:
        step = max(64, min(_SPAN_ROWS, _SPAN_OUTPUTS // n_outputs))
        for span in itertools.pairwise([*range(0, self.n_rows, step), self.n_rows]):
            yield span
            checkpoint()

    def _within(self, span: tuple[int, int]) -> Entries:
        starts, places, values = self.entries
        return starts[span[0] : span[1] + 1], places, values

    def times(self, coefs: Floats, span: tuple[int, int], squared: bool = False) -> Floats:
        """``[1, X] @ coefs`` for a span of rows, perhaps with X's entries ``squared``."""
        outputs = np.empty((len(coefs), span[1] - span[0], LANES))
        _multiply(self._within(span), coefs, squared, outputs)
        return outputs

    def add_transposed(self, by_row: Floats, span: tuple[int, int], sums: Floats) -> None:
        """``sums += [1, X]' @ by_row`` for a span of rows."""
        _add_transposed(self._within(span), by_row, sums)

    def add_hessian_product(
        self, coefs: Floats, curvatures: Floats, shares: Floats, sums: Floats
    ) -> Floats:
        """Add ``H @ coefs`` to ``sums``, and return ``coefs' H coefs``.

        A row's Hessian in its outputs is its curvature if it has one output. Otherwise it is that
        times ``diag(p) - outer(p, p)``, for its ``shares`` p.
        """
        totals = np.zeros(LANES)
        for span in self.spans(len(coefs)):
            own = curvatures[slice(*span)]
            if len(coefs) == 1:
                _add_hessian_product(self._within(span), coefs, own, sums, totals)
            else:  # One output at a time, so that its terms stay in cache.
                moves = self.times(coefs, span)
                _times_softmax_hessians(own, shares, span[0], moves, totals)
                self.add_transposed(moves, span, sums)
        return totals

    def squares(self, weights: Floats, centres: Floats) -> Floats:
        """Each term's weighted sum of squares about its centre, with no cancellation."""
        sums = lanes(self.n_terms, 2)
        _add_squares(self.entries, weights, centres, sums)
        # All sums of weights are in row order, so a full column leaves exactly none for its zeros.
        squares: Floats = sums[:, 0] + np.maximum(sums[0, 1] - sums[:, 1], 0.0) * centres**2
        squares[0] = sums[0, 1]
        return squares


class FullRows(SparseRows):
    """Rows that are held with every term. Subclasses give the products with them."""

    def take(self, rows: Ints, lane: int) -> Floats:
        """A copy of some rows' terms, as one lane has them."""
        raise NotImplementedError

    def add_hessian_product(
        self, coefs: Floats, curvatures: Floats, shares: Floats, sums: Floats
    ) -> Floats:
        if len(coefs) > 1:
            return super().add_hessian_product(coefs, curvatures, shares, sums)
        totals = np.zeros(LANES)
        for span in self.spans():
            moves = self.times(coefs, span)
            changes = moves * curvatures[slice(*span)]
            totals += dots(changes, moves)
            self.add_transposed(changes, span, sums)
        return totals


@inner
def _look_ahead(places: Places, entry: int, count: int, by_column: Pointer, step: int) -> None:
    later = at(places, min(entry + _AHEAD, len(places) - count))
    for i in range(count):
        prefetch(address_of(at(by_column, later[i] * step)))


@inner
def _scaled(entries: Entries, entry: int, factors: Any) -> Any:
    return multiply(splat(at(entries[2], entry)[0]), factors)


@inner
def _term(entries: Entries, entry: int, by_term: Pointer) -> Pointer:
    return at(by_term, (1 + at(entries[1], entry)[0]) * LANES)


@inner
def _entry_times(entries: Entries, entry: int, coefs: Pointer, squared: bool) -> Any:
    product = _scaled(entries, entry, load(_term(entries, entry, coefs), 0))
    return _scaled(entries, entry, product) if squared else product


@inner_inlined
def _row_times(entries: Entries, row: int, coefs: Pointer, squared: bool, n_terms: int) -> Any:
    """Four entries at a time, in two sums, since each addition waits for the last."""
    entry, stop, total, other = entries[0][row], entries[0][row + 1], load(coefs, 0), splat(0.0)
    while entry + 4 <= stop:
        if n_terms > _CACHED_TERMS:
            _look_ahead(entries[1], entry, 4, at(coefs, LANES), LANES)
        for own in (entry, entry + 2):
            total = add(total, _entry_times(entries, own, coefs, squared))
            other = add(other, _entry_times(entries, own + 1, coefs, squared))
        entry += 4
    while entry < stop:
        total, entry = add(total, _entry_times(entries, entry, coefs, squared)), entry + 1
    return add(total, other)


@inner
def _add_entry(entries: Entries, entry: int, factors: Any, sums: Pointer) -> None:
    own = _term(entries, entry, sums)
    store(own, 0, add(load(own, 0), _scaled(entries, entry, factors)))


@inner_inlined
def _add_row(entries: Entries, row: int, factors: Any, sums: Pointer, n_terms: int) -> None:
    entry, stop = entries[0][row], entries[0][row + 1]
    store(sums, 0, add(load(sums, 0), factors))
    while entry + 4 <= stop:
        if n_terms > _CACHED_TERMS:
            _look_ahead(entries[1], entry, 4, at(sums, LANES), LANES)
        for i in range(4):
            _add_entry(entries, entry + i, factors, sums)
        entry += 4
    while entry < stop:
        _add_entry(entries, entry, factors, sums)
        entry += 1


@kernel
def _multiply(entries: Entries, coefs: Stack, squared: bool, outputs: OutStack) -> None:
    n_outputs, n_rows, _ = outputs.shape
    for output in range(n_outputs):
        own = at(coefs, output * coefs.shape[1] * LANES)
        for i in range(n_rows):
            total = _row_times(entries, i, own, squared, coefs.shape[1])
            store(outputs, (output * n_rows + i) * LANES, total)


@kernel
def _add_transposed(entries: Entries, by_row: Stack, sums: OutStack) -> None:
    n_outputs, n_rows, _ = by_row.shape
    for output in range(n_outputs):
        own = at(sums, output * sums.shape[1] * LANES)
        for i in range(n_rows):
            _add_row(entries, i, load(by_row, (output * n_rows + i) * LANES), own, sums.shape[1])


@kernel
def _add_hessian_product(
    entries: Entries, coefs: Stack, curvatures: Matrix, sums: OutStack, totals: OutVector
) -> None:
    total = load(totals, 0)
    for i in range(len(curvatures)):
        move = _row_times(entries, i, at(coefs, 0), False, coefs.shape[1])
        change = multiply(load(curvatures, i * LANES), move)
        _add_row(entries, i, change, at(sums, 0), sums.shape[1])
        total = add(total, multiply(change, move))
    store(totals, 0, total)


@kernel
def _times_softmax_hessians(
    curvatures: Matrix, shares: Stack, first_row: int, moves: OutStack, totals: OutVector
) -> None:
    """Multiply each row's ``moves`` in place. ``shares`` alone has all rows."""
    total, step, share_step = load(totals, 0), moves.shape[1] * LANES, shares.shape[1] * LANES
    for i in range(len(curvatures)):
        own, row, mean = at(shares, (first_row + i) * LANES), at(moves, i * LANES), splat(0.0)
        for k in range(len(moves)):
            mean = add(mean, multiply(load(own, k * share_step), load(row, k * step)))
        for k in range(len(moves)):
            move = subtract(load(row, k * step), mean)
            change = multiply(
                multiply(load(curvatures, i * LANES), load(own, k * share_step)), move
            )
            store(row, k * step, change)
            total = add(total, multiply(change, move))
    store(totals, 0, total)


@kernel
def _add_squares(entries: Entries, weights: Matrix, centres: Matrix, sums: OutStack) -> None:
    """``sums`` (terms, 2, lanes) gets the squares of the stored entries, and then their weight."""
    starts, places, values = entries
    for i in range(len(weights)):
        weight = load(weights, i * LANES)
        store(sums, LANES, add(load(sums, LANES), weight))
        for entry in range(starts[i], starts[i + 1]):
            if len(centres) > _CACHED_TERMS:
                _look_ahead(places, entry, 1, at(centres, LANES), LANES)
                _look_ahead(places, entry, 1, at(sums, 2 * LANES), 2 * LANES)
            place, value = (1 + at(places, entry)[0]) * LANES, at(values, entry)[0]
            gap, own = subtract(splat(value), load(centres, place)), at(sums, 2 * place)
            store(own, 0, add(load(own, 0), multiply(multiply(weight, gap), gap)))
            store(own, LANES, add(load(own, LANES), weight))


@kernel
def _dots(left: Matrix, right: Matrix, totals: OutVector) -> None:
    total = splat(0.0)
    for place in range(0, left.size, LANES):
        total = add(total, multiply(load(left, place), load(right, place)))
    store(totals, 0, total)
