"""Summaries as a model sees them: its own columns, centred and scaled as it asks."""

import math
from typing import NamedTuple

import numpy as np

from fastcv.runtime.compile import Floats, Indices, Ints, OutStack, Stack, Vector, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

CENTRE, SCALE, MAGNITUDE, SQUARES = range(4)
LARGEST_SQUARES = 1e300
EPSILON = float(np.finfo(np.float64).eps)
EVERY_COLUMN = np.array([-1])


class Design(NamedTuple):
    """How a model reads the features. ``columns`` is None for all of them."""

    columns: tuple[int, ...] | None
    fit_intercept: bool
    standardize: bool

    @property
    def centres(self) -> bool:
        return self.fit_intercept or self.standardize

    def positions(self, n_features: int) -> Ints:
        return np.arange(n_features) if self.columns is None else np.array(self.columns, np.int64)


def rounding_noise(shifted_squares: Floats, raw_squares: Floats) -> Floats:
    """How large a column's error can be, from rounding its values and then from reducing them."""
    noise: Floats = EPSILON * (4 * np.sqrt(raw_squares) + 64 * np.sqrt(shifted_squares))
    return noise


def mirrored(upper: Floats) -> Floats:
    """Symmetric matrices from their upper triangles, which have zeros below."""
    return upper + np.triu(upper, 1).mT


class Moments:
    """Cross-products for a stack of n training sets, with p columns and t targets.

    ``gram`` (n, p, p) is the upper triangle of X'WX and ``cross`` (n, t, p) is y'WX, for X centred
    and scaled by the design. ``stats`` (n, 4, p + t) holds, per column and then per target: the
    value subtracted, measured from the origin; the scale; the sum of squares that rounding errors
    are relative to; and the sum of squares. A column that is constant in a set is exactly zero.
    """

    __slots__ = ("_columns", "cross", "design", "gram", "origin", "stats", "weights")

    def __init__(self, train: Summaries, design: Design) -> None:
        origin = self.origin = train.origin
        self.design, self.weights = design, train.weights
        n_sets, n_targets = len(train.matrices), origin.n_targets
        self._columns = EVERY_COLUMN if design.columns is None else design.positions(0)
        n_columns = origin.n_terms - 1 if design.columns is None else len(design.columns)
        self.gram = np.zeros((n_sets, n_columns, n_columns))
        self.cross = np.empty((n_sets, n_targets, n_columns))
        self.stats = np.empty((n_sets, 4, n_columns + n_targets))
        products = _centred_products(train) if train.factored else train.matrices
        flags = (train.factored, design.centres, design.standardize)
        if not centre_sets(
            products, self._columns, origin.shift, flags, self.gram, self.cross, self.stats
        ):
            raise TooFewDigitsError

    @property
    def n_columns(self) -> int:
        return int(self.gram.shape[1])

    def symmetric_gram(self) -> Floats:
        return mirrored(self.gram)

    def coefficients(self, slopes: Floats, levels: Floats | None = None) -> Floats:
        """Turn slopes (n, candidates * t, p) into coefficients for rows measured from the origin.

        ``levels`` (n, t) is the prediction at the centre, in the units of y, if not the mean of y.
        """
        stats = self.stats
        if levels is not None or not self.design.fit_intercept:
            stats = stats.copy()
            given = 0.0 if levels is None else levels
            stats[:, CENTRE, self.n_columns :] = given - self.origin.target_shift
        return to_terms(slopes, stats, self._columns, self.origin.width)

    def directions_and_levels(self, directions: Floats) -> tuple[Floats, Floats]:
        """The two parts of ``coefficients``: what each direction adds, and the levels (n, t)."""
        stats = self.stats[:, :, : self.n_columns + 1].copy()
        stats[:, CENTRE, -1] = 0.0
        coefs = to_terms(np.ascontiguousarray(directions), stats, self._columns, self.origin.width)
        return coefs, self.coefficients(np.zeros(self.cross.shape))[:, :, 0]


def to_terms(slopes: Floats, stats: Floats, columns: Ints, width: int) -> Floats:
    """Unscale slopes, put them in their columns, and add the intercept; see ``Moments.stats``."""
    coefs = np.zeros((*slopes.shape[:2], width))
    fill_terms(slopes, stats, columns, coefs)
    return coefs


def _centred_products(train: Summaries) -> Floats:
    """Cross-products about the means, from factors. Row 0 still holds the sums."""
    factors, origin, n_terms = train.matrices, train.origin, train.origin.n_terms
    centred, heads = factors[:, 1:n_terms].copy(), factors[:, :1]
    squares = np.einsum("kij,kij->kj", centred, centred)
    squares[:, n_terms:] += factors[:, n_terms, n_terms:]
    raw = squares + (heads[:, 0] + heads[:, 0, :1] * origin.shift) ** 2
    varies = np.sqrt(squares) > rounding_noise(squares + heads[:, 0] ** 2, raw)
    centred *= varies[:, None]
    products = centred[:, :, 1:n_terms].transpose(0, 2, 1) @ centred
    return np.concatenate([heads * heads[:, :, :1], products, (squares * varies)[:, None]], axis=1)


@kernel
def centre_sets(
    products: Stack,
    columns: Indices,
    shift: Vector,
    flags: tuple[bool, bool, bool],
    gram: OutStack,
    cross: OutStack,
    stats: OutStack,
) -> bool:
    """Returns False if a value is not finite, or centring cancelled too many digits."""
    (n_sets, n_targets, n_columns), (is_centred, centres, standardize) = cross.shape, flags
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
            shifted = products[k, min(place, n_terms), place]
            means[j] = 0.0 if is_centred else mean
            offsets[j] = 0.0 if centres else mean + shift[place]
            squares = shifted + weight * (offsets[j] ** 2 - means[j] ** 2)
            magnitude = max(shifted, squares)
            accurate &= shifted < LARGEST_SQUARES and abs(squares) < LARGEST_SQUARES
            accurate &= magnitude <= MAX_GROWTH * squares
            scaled = standardize and j < n_columns and squares > 0.0
            scale = math.sqrt(squares / weight) if scaled else 1.0
            inverses[j] = 1.0 / scale
            stats[k, CENTRE, j], stats[k, SCALE, j] = mean if centres else -shift[place], scale
            stats[k, MAGNITUDE, j] = magnitude * inverses[j] ** 2
            stats[k, SQUARES, j] = squares * inverses[j] ** 2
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


@kernel
def fill_terms(slopes: Stack, stats: Stack, columns: Indices, coefs: OutStack) -> None:
    n_sets, n_outputs, n_columns = slopes.shape
    n_targets = stats.shape[2] - n_columns
    every_column = len(columns) == 1 and columns[0] < 0
    memory, positions = np.empty(n_columns), at(columns, 0)
    inverses = at(memory, 0)
    for k in range(n_sets):
        centres = at(stats, (4 * k + CENTRE) * stats.shape[2])
        for j in range(n_columns):
            inverses[j] = 1.0 / stats[k, SCALE, j]
        for output in range(n_outputs):
            given = at(slopes, (k * n_outputs + output) * n_columns)
            out, intercept = at(coefs, (k * n_outputs + output) * coefs.shape[2]), 0.0
            for j in range(n_columns):
                intercept -= given[j] * inverses[j] * centres[j]
            out[0] = centres[n_columns + output % n_targets] + intercept
            for j in range(n_columns if every_column else 0):
                out[1 + j] = given[j] * inverses[j]
            for j in range(0 if every_column else n_columns):
                out[1 + positions[j]] = given[j] * inverses[j]
    keep_alive(memory)
