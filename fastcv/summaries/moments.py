"""Summaries as a model sees them: its own columns, under the map that each training set gives.

With G the sums of products about the origin, W the weight and m the means, the products about the
means are ``G - W m m'``. That cancels if the origin is far from a set's means, and then factors
are asked for, whose rows below the first are centred already. A model that does not centre gets
``W (m + shift)(m + shift)'`` added back.
"""

import numpy as np

from fastcv.design.transform import (
    CENTRE,
    EVERY_COLUMN,
    N_STATS,
    SCALE,
    LinearMap,
    Settings,
    Transform,
    fit_column,
)
from fastcv.runtime.compile import Floats, Indices, OutStack, Stack, Vector, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

LARGEST_SQUARES = 1e300
_STRIP = 16  # Rows that are read side by side, each from one cache line to the next.


def mirrored(upper: Floats) -> Floats:
    """Symmetric matrices from their upper triangles, whatever lies below those."""
    matrices = np.array(upper, np.float64, order="C")
    _mirror(matrices if matrices.ndim == 3 else matrices[None])
    return matrices


@kernel
def _mirror(matrices: OutStack) -> None:
    n_matrices, size, _ = matrices.shape
    for k in range(n_matrices):
        matrix = at(matrices, k * size * size)
        for left in range(0, size, _STRIP):
            for i in range(left, size):
                for j in range(left, min(left + _STRIP, i)):
                    matrix[i * size + j] = matrix[j * size + i]


class Moments(LinearMap):
    """With X as mapped, ``gram`` (n, p, p) is X'WX's upper triangle, and ``cross`` is y'WX."""

    __slots__ = ("cross", "gram", "weights")

    def __init__(self, train: Summaries, design: Transform) -> None:
        origin = self.origin = train.origin
        self.design, self.weights = design, train.weights
        n_sets, n_targets = len(train.matrices), origin.n_targets
        columns = EVERY_COLUMN if design.columns is None else design.positions(0)
        size = self.n_columns = origin.n_terms - 1 if design.columns is None else len(columns)
        gram = self.gram = np.zeros((n_sets, size, size))
        cross = self.cross = np.empty((n_sets, n_targets, size))
        stats = self.stats = np.empty((n_sets, N_STATS, size + n_targets))
        products = _centred_products(train) if train.factored else train.matrices
        settings = (design.centres, design.standardize, origin.n_rows)
        if not _map_sets(
            products, train.factored, columns, origin.shift, settings, gram, cross, stats
        ):
            raise TooFewDigitsError

    def symmetric_gram(self) -> Floats:
        """Fill in the lower triangle of ``gram``, and return it."""
        _mirror(self.gram)
        return self.gram

    def directions_and_levels(self, directions: Floats) -> tuple[Floats, Floats]:
        """The two parts of ``coefficients``: what each direction adds, and the levels (n, t)."""
        stats = self.stats[:, :, : self.n_columns + 1].copy()
        stats[:, CENTRE, -1] = 0.0
        levelless = self.design._replace(fit_intercept=True)
        coefs = LinearMap(levelless, self.origin, stats, self.n_columns).coefficients(
            np.ascontiguousarray(directions)
        )
        return coefs, self.coefficients(np.zeros(self.cross.shape))[:, :, 0]


def _centred_products(train: Summaries) -> Floats:
    """Cross-products about the means, from factors. Row 0 still holds the sums."""
    factors, n_terms = train.matrices, train.origin.n_terms
    centred, heads = factors[:, 1:n_terms], factors[:, :1]
    squares = np.einsum("kij,kij->kj", centred, centred)
    squares[:, n_terms:] += factors[:, n_terms, n_terms:]
    products = centred[:, :, 1:n_terms].mT @ centred
    return np.concatenate([heads * heads[:, :, :1], products, squares[:, None]], axis=1)


@kernel
def _map_sets(
    products: Stack,
    is_centred: bool,
    columns: Indices,
    shift: Vector,
    settings: Settings,
    gram: OutStack,
    cross: OutStack,
    stats: OutStack,
) -> bool:
    """Returns False if a value is not finite, or centring cancelled too many digits."""
    (n_sets, n_targets, n_columns), (centres, _, _) = cross.shape, settings
    n_terms, width = products.shape[1] - 1, products.shape[2]
    size = n_columns + n_targets
    every_column = len(columns) == 1 and columns[0] < 0
    places, factors = np.empty(size, np.int64), np.empty((3, size))
    for j in range(size):
        places[j] = (
            n_terms + j - n_columns if j >= n_columns else 1 + (j if every_column else columns[j])
        )
    means, offsets, inverses = at(factors, 0), at(factors, size), at(factors, 2 * size)
    accurate = True
    for k in range(n_sets):
        weight = products[k, 0, 0]
        accurate &= weight > 0.0
        for j in range(size):
            place = places[j]
            mean = products[k, 0, place] / weight
            summed = products[k, min(place, n_terms), place]
            means[j] = 0.0 if is_centred else mean
            offsets[j] = 0.0 if centres else mean + shift[place]
            sums = (weight, mean, summed - weight * means[j] ** 2, shift[place])
            squares = fit_column(sums, summed, j < n_columns, settings, stats, (k, j))
            inverses[j] = 1.0 / stats[k, SCALE, j]
            accurate &= summed < LARGEST_SQUARES and (centres or squares < LARGEST_SQUARES)
            accurate &= summed <= MAX_GROWTH * squares
        for i in range(n_columns):
            row = at(products, (k * (n_terms + 1) + places[i]) * width)
            out = at(gram, (k * n_columns + i) * n_columns)
            mean, offset, inverse = weight * means[i], weight * offsets[i], inverses[i]
            for j in range(i, n_columns):
                value = row[j + 1] if every_column else row[places[j]]
                out[j] = (value - mean * means[j] + offset * offsets[j]) * inverse * inverses[j]
            for j in range(n_columns, size):
                value = row[places[j]] - mean * means[j] + offset * offsets[j]
                cross[k, j - n_columns, i] = value * inverse
    keep_alive(factors)
    return accurate
