"""Centre and scale the columns of sparse rows, in each lane.

A fit's *parameters* are its slopes on the columns as its training set centres and scales them, and
its output at their centre. The rows stay sparse, because that map is applied to the parameters.
"""

from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import CENTRE, NOISE, SCALE, SQUARES, ColumnSums, Transform
from fastcv.engines.sparse.products import FullRows, SparseRows, dots, lanes
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.simd import LANES


class ColumnMaps(NamedTuple):
    """Each lane's, by term. A gain is one over the scale, or 0 for a term that is not fitted."""

    gains: Floats
    centres: Floats

    @classmethod
    def fit(
        cls, rows: SparseRows, weights: Floats, design: Transform, origin: Origin
    ) -> tuple["ColumnMaps", Floats]:
        """The maps for rows of these weights, and the mapped terms' sums of squares."""
        sums = lanes(1, rows.n_terms)
        rows.add_transposed(weights[None], (0, rows.n_rows), sums)
        totals, means = sums[0, 0], sums[0] / sums[0, 0]
        by_lane = zip(
            totals, means[1:].T.copy(), rows.squares(weights, means)[1:].T.copy(), strict=True
        )
        gains, centres, squares = np.zeros((3, LANES, rows.n_terms))
        for lane, own in enumerate(by_lane):
            (stats,) = design.fit(ColumnSums(*own, rows.shift), origin).stats
            varies = stats[SQUARES] > stats[NOISE]
            gains[lane, 1:], centres[lane, 1:] = varies / stats[SCALE], stats[CENTRE]
            squares[lane, 1:] = varies * stats[SQUARES]
        gains[:, 0], squares[:, 0] = design.fit_intercept, totals * design.fit_intercept
        return cls(gains.T.copy(), centres.T.copy()), squares.T.copy()

    def mapped(self, rows: FullRows, lane: int, places: Ints) -> Floats:
        """A copy of the rows at ``places``, under one lane's map."""
        matrix = rows.take(places, lane)
        matrix -= self.centres[:, lane].copy()
        matrix *= self.gains[:, lane].copy()
        return matrix

    def coefficients(self, parameters: Floats) -> Floats:
        coefs = np.multiply(parameters, self.gains, out=lanes(*parameters.shape[:2]))
        coefs[:, 0] -= [dots(own, self.centres) for own in coefs]
        return coefs

    def gradients(self, by_coefficient: Floats) -> Floats:
        """By the parameters, in place."""
        by_coefficient -= by_coefficient[:, :1] * self.centres
        by_coefficient *= self.gains
        return by_coefficient
