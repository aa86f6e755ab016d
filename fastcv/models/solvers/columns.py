"""One training set's columns, centred, scaled and weighted, whether dense or sparse.

Centring would fill a sparse matrix, so it is only implied: ``X = matrix - roots means'``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcv.data.compressed import Entries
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
    inner,
    kernel,
)
from fastcv.runtime.memory import at


class Columns(NamedTuple):
    """``matrix`` is an array, or `Entries` by column: SciPy's checks cost more than small products.

    ``roots`` are those of the rows' shares. Rounding errors are relative to each column's
    ``norms``, and ``noise`` is its own error.
    """

    matrix: Any
    roots: Floats
    means: Floats
    norms: Floats
    noise: Floats

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @property
    def magnitudes(self) -> Floats:
        """What the errors in `products` are relative to."""
        return self.norms

    @property
    def n_entries(self) -> int:
        return len(self.matrix[2]) if self.is_sparse else int(self.matrix.size)

    def take(self, places: Ints) -> "Columns":
        matrix = _taken(self.matrix, places) if self.is_sparse else self.matrix[:, places]
        return Columns(matrix, self.roots, *(each[places] for each in self[2:]))

    def outputs(self, slopes: Floats) -> Floats:
        """``X b``, for one vector of slopes or for each row of them."""
        if not self.is_sparse:
            return np.asarray(slopes @ self.matrix.T)
        outputs = -(slopes @ self.means)[..., None] * self.roots
        _add_outputs(self.matrix, _as_rows(slopes), np.atleast_2d(outputs))
        return np.asarray(outputs)

    def products(self, residuals: Floats) -> Floats:
        """``X'r``, for one vector of residuals or for each row of them."""
        if not self.is_sparse:
            return np.asarray(residuals @ self.matrix)
        products = -(residuals @ self.roots)[..., None] * self.means
        _add_products(self.matrix, _as_rows(residuals), np.atleast_2d(products))
        return np.asarray(products)

    def gram(self, others: "Columns") -> Floats:
        """The cross-products with some other columns of the same set."""
        if not self.is_sparse:
            return np.asarray(self.matrix.T @ others.matrix)
        products = np.outer(-self.means, others.means)
        _add_gram(self.matrix, others.matrix, len(self.roots), products)
        return products

    def dense(self) -> Floats:
        return self.outputs(np.eye(len(self.means))).T if self.is_sparse else self.matrix


class ColumnsInPlace(NamedTuple):
    """A training set within dense rows that all sets share. Only the columns taken are copied.

    ``matrix`` has ``[1, X, y]``, of which the set has some ``rows``, in order. Products are made
    before centring, so their errors are relative to the ``magnitudes``.
    """

    matrix: Floats
    rows: Ints
    roots: Floats
    means: Floats
    gains: Floats
    magnitudes: Floats
    norms: Floats
    noise: Floats

    def take(self, places: Ints) -> Columns:
        matrix = np.empty((len(self.rows), len(places)))
        means, gains = self.means[places], self.gains[places]
        _map_dense(self.matrix, self.rows, self.roots, places, means, gains, matrix)
        zeros = np.zeros(len(places))
        return Columns(matrix, self.roots, zeros, self.norms[places], self.noise[places])

    def products(self, residuals: Floats) -> Floats:
        """As for `Columns`."""
        first, stop = self.rows[0], self.rows[-1] + 1
        by_row = np.zeros((*residuals.shape[:-1], stop - first))
        by_row[..., self.rows - first] = residuals * self.roots
        sums = by_row @ self.matrix[first:stop]
        products: Floats = sums[..., 1 : 1 + len(self.means)]
        products -= by_row.sum(axis=-1, keepdims=True) * self.means
        products *= self.gains
        return products


@kernel
def _map_dense(
    matrix: Matrix,
    rows: Indices,
    roots: Vector,
    places: Indices,
    means: Vector,
    gains: Vector,
    out: OutMatrix,
) -> None:
    for i in range(len(rows)):
        row, own = at(matrix, rows[i] * matrix.shape[1] + 1), at(out, i * len(places))
        for j in range(len(places)):
            own[j] = (row[places[j]] - means[j]) * gains[j] * roots[i]


def _as_rows(values: Floats) -> Floats:
    return np.ascontiguousarray(np.atleast_2d(values))


@kernel
def _taken(entries: Entries, places: Indices) -> tuple[OutIndices, OutLabels, OutVector]:
    (starts, rows, values), own = entries, np.zeros(len(places) + 1, np.int64)
    for i, column in enumerate(places):
        own[i + 1] = own[i] + starts[column + 1] - starts[column]
    own_rows, own_values = np.empty(own[-1], np.int32), np.empty(own[-1])
    for i, column in enumerate(places):
        first, out = np.uint64(starts[column]), np.uint64(own[i])
        for k in range(np.uint64(own[i + 1] - own[i])):
            own_rows[out + k], own_values[out + k] = rows[first + k], values[first + k]
    return own, own_rows, own_values


@inner
def column_dot(entries: Entries, column: int, vector: Floats) -> float:
    (starts, rows, values), total = entries, 0.0
    for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
        total += values[entry] * vector[np.uint32(rows[entry])]
    return total


@inner
def add_column(entries: Entries, column: int, multiple: float, vector: Floats) -> None:
    starts, rows, values = entries
    for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
        vector[np.uint32(rows[entry])] += values[entry] * multiple


@kernel
def _add_outputs(entries: Entries, slopes: Matrix, outputs: OutMatrix) -> None:
    for k in range(len(slopes)):
        own = outputs[k]
        for column in range(slopes.shape[1]):
            if slopes[k, column] != 0.0:
                add_column(entries, column, slopes[k, column], own)


@kernel
def _add_products(entries: Entries, residuals: Matrix, products: OutMatrix) -> None:
    for k in range(len(residuals)):
        own = residuals[k]
        for column in range(products.shape[1]):
            products[k, column] += column_dot(entries, column, own)


@kernel
def _add_gram(entries: Entries, others: Entries, n_rows: int, products: OutMatrix) -> None:
    """The ``others`` are sorted into rows, so that each entry meets only those of its own."""
    (starts, rows, values), edges = others, np.zeros(n_rows + 2, np.int64)
    for row in rows:
        edges[row + 2] += 1
    for row in range(n_rows):
        edges[row + 2] += edges[row + 1]
    by_row = edges, np.empty(len(rows), np.int32), np.empty(len(rows))
    for column in range(len(starts) - 1):
        for entry in range(starts[column], starts[column + 1]):
            place = edges[rows[entry] + 1]
            by_row[1][place], by_row[2][place] = column, values[entry]
            edges[rows[entry] + 1] += 1
    starts, rows, values = entries
    for column in range(len(products)):
        own = products[column]
        for entry in range(starts[column], starts[column + 1]):
            add_column(by_row, rows[entry], values[entry], own)
