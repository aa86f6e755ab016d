"""Logistic and Poisson regression on dense rows with too many coefficients to form a Hessian.

The steps are those of the sparse engine. Only the products with the rows differ: they are made in
registers, for all classes and lanes at once. So few columns would not repay BLAS's packing.
"""

from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.engines.base import Job
from fastcv.engines.newton.rotated_lanes import RotatedFits
from fastcv.engines.sparse.costs import Costs, dense_costs
from fastcv.engines.sparse.fits import SparseFits
from fastcv.engines.sparse.newton import SparseNewtonEngine
from fastcv.engines.sparse.products import FullRows, SparseRows, lanes
from fastcv.models.glm import GLM
from fastcv.runtime.compile import Floats, Ints, Matrix, OutMatrix, OutStack, Stack, kernel
from fastcv.runtime.lazy import lazy
from fastcv.runtime.limits import require_memory
from fastcv.runtime.memory import address_of, at
from fastcv.runtime.products import GROUP, Block, add_block
from fastcv.runtime.simd import LANES, add, load, multiply, padded, splat, store, subtract
from fastcv.stability.faint_columns import refuse_faint_columns

_FEW_COEFFICIENTS = 200  # Their Hessians are quick, and serve however ill conditioned.
# Each set's rotation repays its cost under so many rows for each output, and columns for each row.
_ROTATED_ROWS, _WIDE = 150, 5
_ROTATED_VALUES = 1 << 26  # Each lane holds a copy of X.
_STRIP_ROWS, _STRIP_TERMS = 32, 2048  # So that what a block reads again stays in cache.


class DenseNewtonEngine(SparseNewtonEngine):
    name = "newton"

    @classmethod
    def supports(cls, model: Any, n_columns: int, job: Job) -> bool:
        if not isinstance(model, GLM) or model.stands_in or not job.data.in_memory:
            return False
        if n_columns * job.data.source.n_targets <= _FEW_COEFFICIENTS:
            return False
        costs = dense_costs(model, n_columns, job)
        return costs.iterative < costs.direct

    def _costs(self, model: Any) -> Costs:
        return dense_costs(model, self.table.n_features, self.job)

    def solver(self, model: Any) -> type[SparseFits]:
        n_rows, n_columns = self.table.n_rows, self.table.n_features
        is_ridge = not model.l1_share and 0 not in model.path_values
        is_quick = n_rows < _ROTATED_ROWS * (1 + self.n_together) and n_columns > _WIDE * n_rows
        is_quick &= n_rows * n_columns * LANES <= _ROTATED_VALUES
        return RotatedFits if model.standardize and is_ridge and is_quick else SparseFits

    @lazy
    def rows(self) -> SparseRows:
        store, table = self.store, self.table
        refuse_bad_values(table, store.name_of)
        if store.origin.looks_faint:
            refuse_faint_columns(store)
        require_memory(table.n_rows * store.origin.width, "A copy of X", "Use fewer columns.")
        return DenseRows(table, store.origin)


class DenseRows(FullRows):
    """``matrix`` has spare rows, so that any span fills whole blocks."""

    def __init__(self, table: Table, origin: Origin) -> None:
        rows = np.arange(table.n_rows + LANES) % table.n_rows
        self.matrix = read_shifted(table.take(rows), origin.shift)
        self.n_rows, self.n_terms, self.shift = table.n_rows, origin.n_terms, origin.feature_shift
        self.columns, self.order = np.arange(table.n_features), slice(None)
        self.counts = np.full(table.n_features, table.n_rows)

    def take(self, rows: Ints, lane: int) -> Floats:
        return self.matrix[rows, : self.n_terms]

    def times(self, coefs: Floats, span: tuple[int, int], squared: bool = False) -> Floats:
        rows = self.matrix[span[0] : span[1] + LANES]
        return _product(rows**2 if squared else rows, False, coefs, span[1] - span[0])

    def add_transposed(self, by_row: Floats, span: tuple[int, int], sums: Floats) -> None:
        sums += _product(self.matrix[slice(*span)], True, by_row, self.n_terms)

    def squares(self, weights: Floats, centres: Floats) -> Floats:
        squares = lanes(self.n_terms)
        _add_squares(self.matrix, weights, centres, squares)
        squares[0] = weights.sum(axis=0)
        return squares


def _product(matrix: Floats, is_transposed: bool, right: Floats, height: int) -> Floats:
    """The first ``height`` rows of the product with each output's lanes."""
    out = np.zeros((padded(height), len(right), LANES))
    _add_product(matrix, is_transposed, _swapped(np.ascontiguousarray(right), len(right)), out)
    return _swapped(out, height)


def _swapped(values: Floats, count: int) -> Floats:
    """The first ``count`` of a stack, with its first two axes exchanged."""
    if 1 in values.shape[:2]:
        return values[:count].swapaxes(0, 1)
    out = np.empty((values.shape[1], count, LANES))
    _swap(values, out)
    return out


@kernel
def _swap(values: Stack, out: OutStack) -> None:
    width, count, _ = out.shape
    for i in range(count):
        for j in range(width):
            store(out, (j * count + i) * LANES, load(values, (i * width + j) * LANES))


@kernel
def _add_product(matrix: Matrix, is_transposed: bool, right: Stack, out: OutStack) -> None:
    """``right`` and ``out`` have the shape (n, outputs, lanes)."""
    (depth, n_outputs, _), width = right.shape, matrix.shape[1]
    row_step, depth_step = (1, width) if is_transposed else (width, 1)
    step, strip = n_outputs * LANES, _STRIP_ROWS if is_transposed else _STRIP_TERMS
    pace = 8 * (width if is_transposed else LANES)  # Bytes to prefetch at each depth.
    for k in range(0, depth, strip):
        for i in range(0, len(out), LANES):
            left, count = at(matrix, i * row_step + k * depth_step), min(strip, depth - k)
            for j in range(0, step, GROUP * LANES):
                own, other = at(out, i * step + j), at(right, k * step + j)
                ahead = address_of(at(left, 4 * LANES * row_step))
                block = Block(
                    own, step, left, row_step, depth_step, other, step, count, ahead, pace, 0
                )
                add_block(LANES, min(GROUP, n_outputs - j // LANES), block)


@kernel
def _add_squares(matrix: Matrix, weights: Matrix, centres: Matrix, squares: OutMatrix) -> None:
    for i in range(len(weights)):
        weight = load(weights, i * LANES)
        for term in range(len(squares)):
            gap = subtract(splat(matrix[i, term]), load(centres, term * LANES))
            total = add(load(squares, term * LANES), multiply(multiply(weight, gap), gap))
            store(squares, term * LANES, total)
