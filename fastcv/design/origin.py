"""The point from which rows are measured.

Subtracting a typical row keeps large offsets, such as timestamps, out of the cross-products. Each
value of the shift is a median of values in the data, so constant columns and dummies become exact
zeros, and a few outliers cannot drag it away.
"""

import math
from collections.abc import Callable

import numpy as np

from fastcv.data.table import Table
from fastcv.data.tiles import Located, Target, load_tile, new_tile, scratch_size
from fastcv.errors import InputError
from fastcv.runtime.compile import (
    Floats,
    OutMatrix,
    OutVector,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.simd import padded

_N_SAMPLES = 9
SMALLEST_SPREAD = 1e-120  # Below this, squares of rounding errors underflow.

Spreads = tuple[float, float]  # That of y, and the finest step in any column.


class Origin:
    """What all summaries of the same data share.

    ``shift`` is subtracted from rows of ``[0, X, y]``. Weights are divided by ``weight_unit``, and
    losses by a power of ``target_unit`` before they are squared, so that neither overflows.

    Sums of squares past ``suspect_squares`` may hold a row that swamps the others. Factors have a
    row for each of the first ``n_factored`` columns: the terms, unless a model needs the targets'.
    """

    __slots__ = ("is_weighted", "least_weight", "n_factored", "n_targets", "n_terms",
                 "shift", "suspect_squares", "target_unit", "weight_unit", "width")  # fmt: skip

    def __init__(
        self, table: Table, shift: Floats, spreads: Spreads, weight_unit: float, least_weight: float
    ) -> None:
        self.shift, self.width = shift, len(shift)
        self.n_terms = self.n_factored = 1 + table.n_features
        self.n_targets, self.is_weighted = table.n_targets, table.weights is not None
        self.weight_unit, self.least_weight = weight_unit, least_weight
        self.target_unit = spreads[0] or 1.0
        self.suspect_squares = (1e11 * spreads[1]) ** 2 * least_weight

    def penalty(self, alpha: float) -> float:
        """A ridge penalty, for weights in their unit."""
        return alpha if self.weight_unit == 1.0 else min(alpha / self.weight_unit, 1e300)

    @property
    def feature_shift(self) -> Floats:
        return self.shift[1 : self.n_terms]

    @property
    def target_shift(self) -> Floats:
        return self.shift[self.n_terms : self.n_terms + self.n_targets]


def measure_weights(weights: Floats) -> tuple[float, float]:
    """A unit for weights, and the least positive weight in it.

    The unit is a power of four near the largest: dividing by it changes no digit of a root.
    """
    most, least = weights.max(), weights.min()
    unit = math.ldexp(1.0, (math.frexp(most)[1] - 1) & -2)
    return unit, float(least or weights.min(where=weights > 0, initial=most)) / unit


def find_origin(table: Table, name_of: Callable[[int], str]) -> Origin:
    """Choose the origin from nine rows spread over those that count."""
    weighing, n_terms = (1.0, 1.0), 1 + table.n_features
    if table.weights is not None:
        weights = table.read_weights(0, table.n_rows)
        weighing = measure_weights(weights)
        if weights.min() == 0 < weighing[1]:
            table = table.take(np.flatnonzero(weights))
    if table.n_rows * n_terms > 4096 and not table.is_in_place:
        table = table.take(np.arange(1, 2 * _N_SAMPLES, 2) * table.n_rows // (2 * _N_SAMPLES))
    shift = np.zeros(padded(n_terms + table.n_targets))
    piece = table.piece(0, table.n_rows)
    spreads = _sample_shift(piece.rows, n_terms, shift)
    if spreads[0] < 0:
        column = int(-spreads[0]) - 1
        name = f"Column {name_of(column)} of X" if column < table.n_features else "y"
        raise InputError(
            f"{name} varies by less than {SMALLEST_SPREAD:g}, too little to square in float64. "
            "Multiply it by a large number."
        )
    return Origin(table, shift, spreads, *weighing)


def read_shifted(table: Table, shift: Floats) -> Floats:
    """A copy of all rows as ``[0, X, y] - shift``, padded like the shift."""
    rows = np.empty((table.n_rows, len(shift)))
    for start, stop in table.spans():
        piece = table.piece(start, stop)
        _load(piece.rows, shift, rows[start:stop])
    return rows


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _sample_shift(located: Located, n_terms: int, shift: OutVector) -> Spreads:
    """Set ``shift``, which is zero. In place of y's spread comes minus a column with too little."""
    (layout, picks, first, count), width = located, len(shift)
    memory, target, scratch, _ = new_tile(_N_SAMPLES, width, at(shift, 0), 0)
    rows, places = target[0], target[2]
    for i in range(_N_SAMPLES):
        places[0] = i
        row = first + (2 * i + 1) * count // (2 * _N_SAMPLES)
        load_tile((layout, picks, row, 1), target, scratch)
    shift[0], result, finest = -1.0, 0.0, 1.0
    for j in range(width - 1, 0, -1):
        for i in range(3):
            third = at(rows, i * width + j)
            scratch[i] = _median(third[0], third[3 * width], third[6 * width])
        shift[j], spread = _median(scratch[0], scratch[1], scratch[2]), 0.0
        for i in range(_N_SAMPLES):
            spread = max(spread, abs(rows[i * width + j] - shift[j]))
            step = abs(rows[i * width + j] - rows[max(i - 1, 0) * width + j])
            finest = step if 0.0 < step < finest else finest
        if 0.0 < spread < SMALLEST_SPREAD:
            result = -j
        elif j >= n_terms and result >= 0.0:
            result = max(result, spread)
    keep_alive(memory)
    return result, finest


@kernel
def _load(located: Located, shift: Vector, out: OutMatrix) -> None:
    count = located[3]
    places, scales, scratch = np.arange(count), np.ones(count), np.empty(scratch_size(len(shift)))
    target = Target(at(out, 0), len(shift), at(places, 0), at(shift, 0), at(scales, 0))
    load_tile(located, target, at(scratch, 0))
    keep_alive((places, scales, scratch))
