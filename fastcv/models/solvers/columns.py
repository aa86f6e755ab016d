"""One training set's columns, centred, scaled and weighted, whether dense or sparse.

Centring would fill a sparse matrix, so it is only implied: ``X = matrix - roots means'``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcv.runtime.compile import Floats, Ints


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
        products: Floats = residuals @ self.matrix
        if self.is_sparse:
            products -= (residuals @ self.roots)[..., None] * self.means
        return products

    def gram(self, others: "Columns") -> Floats:
        """The cross-products with some other columns of the same set."""
        products = self.matrix.T @ others.matrix
        if self.is_sparse:
            products = products.toarray() - np.outer(self.means, others.means)
        return np.asarray(products)

    def dense(self) -> Floats:
        matrix = self.matrix.toarray() if self.is_sparse else self.matrix
        return np.asarray(matrix - np.outer(self.roots, self.means))
