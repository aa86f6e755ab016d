"""One training set's columns, centred, scaled and weighted, whether dense or sparse.

Centring would fill a sparse matrix, so it is only implied: ``X = matrix - roots means'``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcv.data.compressed import Entries, entries_of
from fastcv.runtime.compile import Floats, Ints, Matrix, OutMatrix, inner, kernel


class Columns(NamedTuple):
    """``matrix`` is an array or compressed columns, and ``roots`` are those of the rows' shares.

    Rounding errors are relative to each column's ``norms``, and ``noise`` is its own error.
    """

    matrix: Any
    roots: Floats
    means: Floats
    norms: Floats
    noise: Floats

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def take(self, places: Ints) -> "Columns":
        return Columns(self.matrix[:, places], self.roots, *(each[places] for each in self[2:]))

    def outputs(self, slopes: Floats) -> Floats:
        """``X b``, for one vector of slopes or for each row of them."""
        outputs: Floats = (self.matrix @ slopes.T).T
        return outputs - (slopes @ self.means)[..., None] * self.roots

    def products(self, residuals: Floats) -> Floats:
        """``X'r``, for one vector of residuals or for each row of them."""
        if not self.is_sparse:
            return np.asarray(residuals @ self.matrix)
        # scipy would first make the transpose, which takes longer than a small product.
        products = -(residuals @ self.roots)[..., None] * self.means
        by_row = np.ascontiguousarray(np.atleast_2d(residuals))
        _add_products(entries_of(self.matrix), by_row, np.atleast_2d(products))
        return np.asarray(products)

    def gram(self, others: "Columns") -> Floats:
        """The cross-products with some other columns of the same set."""
        products = self.matrix.T @ others.matrix
        if self.is_sparse:
            products = products.toarray() - np.outer(self.means, others.means)
        return np.asarray(products)

    def dense(self) -> Floats:
        matrix = self.matrix.toarray() if self.is_sparse else self.matrix
        return np.asarray(matrix - np.outer(self.roots, self.means))


@inner
def column_dot(entries: Entries, column: int, vector: Floats) -> float:
    (starts, rows, values), total = entries, 0.0
    for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
        total += values[entry] * vector[np.uint32(rows[entry])]
    return total


@kernel
def _add_products(entries: Entries, residuals: Matrix, products: OutMatrix) -> None:
    for k in range(len(residuals)):
        own = residuals[k]
        for column in range(products.shape[1]):
            products[k, column] += column_dot(entries, column, own)
