"""The point from which rows are measured.

Subtracting a typical row keeps large offsets, such as timestamps, out of the cross-products. Each
value of the shift is a median of values in the data, so constant columns and dummies become exact
zeros, and a few outliers cannot drag it away.
"""

import math

import numpy as np

from fastcv.data.table import Table
from fastcv.data.tiles import Located, Target, load_tile, new_tile, scratch_size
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
SMALLEST_RANGE = 1e-120  # Below this, squares of rounding errors underflow.


class Origin:
    """What all summaries of the same data share.

    ``shift`` is subtracted from rows of ``[0, X, y]``. Weights are divided by ``weight_unit``, and
    losses by a power of ``target_unit`` before they are squared, so that neither overflows.
    The sampled rows give two hints: a sum of squares past ``large_sum`` may hold an extreme row,
    and if ``looks_faint``, a column may vary too little to square. Factors have a row for each of
    the first ``n_factored`` columns: the terms, unless a model needs the targets'. Ridge
    ``counts_rank`` even where its penalty makes that needless for the fit.
    """

    __slots__ = ("counts_rank", "is_weighted", "large_sum", "least_weight", "looks_faint",
                 "n_factored", "n_rows", "n_targets", "n_terms", "shift", "target_unit",
                 "weight_unit", "width")  # fmt: skip

    def __init__(self, sample: Table, n_rows: int) -> None:
        """Choose it from nine rows of a source's ``sample``, spaced over those that count."""
        n_terms = self.n_terms = self.n_factored = 1 + sample.n_features
        self.n_rows, self.n_targets, self.counts_rank = n_rows, sample.n_targets, False
        self.is_weighted, self.weight_unit, self.least_weight = False, 1.0, 1.0
        if sample.weights is not None:
            weights, self.is_weighted = sample.read_weights(0, sample.n_rows), True
            self.weight_unit, self.least_weight = measure_weights(weights)
            if weights.min() == 0 < self.least_weight:
                sample = sample.take(np.flatnonzero(weights))
        if sample.n_rows * n_terms > 4096 and not sample.is_in_place:
            odd = np.arange(1, 2 * _N_SAMPLES, 2)
            sample = sample.take(odd * sample.n_rows // (2 * _N_SAMPLES))
        self.width = padded(n_terms + sample.n_targets)
        self.shift, piece = np.zeros(self.width), sample.piece(0, sample.n_rows)
        self.target_unit, finest, self.looks_faint = _sample_shift(piece.rows, n_terms, self.shift)
        self.large_sum = 1e12 * finest * finest * self.least_weight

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


def read_shifted(table: Table, shift: Floats, span: tuple[int, int] | None = None) -> Floats:
    """A copy of a span of rows, or of all, as ``[0, X, y] - shift``, padded like the shift."""
    first, last = span or (0, table.n_rows)
    rows = np.empty((last - first, len(shift)))
    for start, stop in table.spans(span):
        piece = table.piece(start, stop)
        _load(piece.rows, shift, rows[start - first : stop - first])
    return rows


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _sample_shift(located: Located, n_terms: int, shift: OutVector) -> tuple[float, float, bool]:
    """Set ``shift``, from zero. Returns y's unit, the finest step, and if a column is faint."""
    (layout, picks, first, count), width = located, len(shift)
    memory, target, scratch, _ = new_tile(_N_SAMPLES, width, at(shift, 0), 0)
    rows, places = target.tile, target.places
    for i in range(_N_SAMPLES):
        places[0] = i
        row = first + (2 * i + 1) * count // (2 * _N_SAMPLES)
        load_tile((layout, picks, row, 1), target, scratch)
    shift[0], target_reach, finest, is_faint = -1.0, 0.0, 1.0, False
    for j in range(width - 1, 0, -1):
        for i in range(3):
            third = at(rows, i * width + j)
            scratch[i] = _median(third[0], third[3 * width], third[6 * width])
        shift[j], reach = _median(scratch[0], scratch[1], scratch[2]), 0.0
        least, second = 1.0, 1.0  # Among thousands of columns, some least step is tiny by chance.
        for i in range(_N_SAMPLES):
            reach = max(reach, abs(rows[i * width + j] - shift[j]))
            step = abs(rows[i * width + j] - rows[max(i - 1, 0) * width + j])
            if step > 0.0:
                least, second = min(least, step), min(second, max(least, step))
        finest = min(finest, second if second < 1.0 else least)
        is_faint |= 0.0 < reach < SMALLEST_RANGE
        target_reach = max(target_reach, reach) if j >= n_terms else target_reach
    keep_alive(memory)
    return target_reach if target_reach >= SMALLEST_RANGE else 1.0, finest, is_faint


@kernel
def _load(located: Located, shift: Vector, out: OutMatrix) -> None:
    _, _, _, count = located
    places, scales, scratch = np.arange(count), np.ones(count), np.empty(scratch_size(len(shift)))
    target = Target(at(out, 0), len(shift), at(places, 0), at(shift, 0), at(scales, 0))
    load_tile(located, target, at(scratch, 0))
    keep_alive((places, scales, scratch))
