"""From summaries of the terms to those of a model's own columns, and from its coefficients back.

If each row of the model's ``[1, X]`` is a row of the terms times a matrix T, its cross-products are
``T' G T`` and its factor is the triangle of ``R T``. Its coefficients b are ``T b`` for the terms.
"""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from fastcv.design.transform import EPSILON
from fastcv.runtime.compile import Floats
from fastcv.runtime.simd import padded
from fastcv.summaries.moments import mirrored
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

_MAX_CANCELLING = MAX_GROWTH / 10  # The solver's own errors come on top.
_MANY_COLUMNS, _FEW_ENTRIES = 150, 0.03


def _as_sparse(matrix: Floats) -> Any:
    places = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return sparse.csr_array((matrix[places], places), matrix.shape)


class ColumnMap:
    """``matrices`` (sets, terms, 1 + columns) has each set's T, from one origin to the other."""

    def __init__(self, weights: Floats, offsets: Floats, train: Summaries) -> None:
        """``weights`` (sets, terms, columns) are for terms as `Terms` defines them."""
        given, (n_sets, n_terms, n_columns) = train.origin, weights.shape
        at_origin = weights[:, 0] + (given.feature_shift - offsets) @ weights[:, 1:]
        # A set with an outlier may see the origin far away. The others must not lose digits to it.
        shift = at_origin[np.abs(at_origin).argmin(axis=0), np.arange(n_columns)]
        self.matrices = np.zeros((n_sets, n_terms, 1 + n_columns))
        self.matrices[:, 1:, 1:], self.matrices[:, 0, 1:] = weights[:, 1:], at_origin - shift
        self.matrices[:, 0, 0] = 1.0

        origin = self.origin = copy.copy(given)
        origin.n_terms, origin.width = 1 + n_columns, padded(1 + n_columns + given.n_targets)
        origin.n_factored += origin.n_terms - given.n_terms
        origin.shift = np.zeros(origin.width)
        origin.shift[0], origin.feature_shift[:] = given.shift[0], shift
        origin.target_shift[:] = given.target_shift
        self._given = given

    def __getitem__(self, sets: Any) -> "ColumnMap":
        part = copy.copy(self)
        part.matrices = self.matrices[sets]
        return part

    def summaries(self, train: Summaries) -> Summaries:
        """Those of the model's columns, for the same sets."""
        origin, n_given = self.origin, self._given.n_terms
        n_terms, targets = origin.n_terms, slice(n_given, n_given + origin.n_targets)
        height = origin.n_factored if train.factored else n_terms
        out = np.zeros((len(train), height + 1, origin.width))
        own_targets = slice(n_terms, n_terms + origin.n_targets)
        out[:, -1, own_targets] = train.stored[:, -1, targets]
        if train.factored:
            factors = self._factors(train.stored[:, :-1, :n_given], train.stored[:, :-1, targets])
            out[:, : min(height, factors.shape[1]), : own_targets.stop] = factors[:, :height]
            out[:, -1, own_targets] += (factors[:, height:, n_terms:] ** 2).sum(axis=1)
        else:
            out[:, :-1, :n_terms] = self._products(train.stored[:, :-1, :n_given])
            out[:, :-1, own_targets] = self.matrices.mT @ train.stored[:, :-1, targets]
        mapped = Summaries(out, origin, train.factored)
        mapped.nulls = {
            design: own for design, each in train.nulls.items() if len(own := self._nulls(each))
        }
        return mapped

    def _products(self, upper: Floats) -> Floats:
        used = np.flatnonzero(self.matrices.any(axis=(0, 2)))
        maps = self.matrices
        if len(used) < maps.shape[1]:
            maps, upper = maps[:, used], upper[:, used[:, None], used]
        grams = mirrored(upper)
        if maps.shape[2] < _MANY_COLUMNS or np.count_nonzero(maps) > _FEW_ENTRIES * maps.size:
            products: Floats = maps.mT @ (grams @ maps)
        else:  # Scaling and imputing make each column of a few terms.
            pairs = zip(map(_as_sparse, maps), grams, strict=True)
            products = np.array([own.T @ (own.T @ gram).T for own, gram in pairs])
        summed = (upper.diagonal(0, 1, 2)[:, None] @ maps**2)[:, 0]
        if not (summed <= _MAX_CANCELLING * products.diagonal(0, 1, 2)).all():
            raise TooFewDigitsError
        return products

    def _factors(self, factors: Floats, targets: Floats) -> Floats:
        columns = factors @ self.matrices
        # A column that cancels to its rounding errors is constant, or even zero.
        noise = 64 * EPSILON * (np.linalg.norm(factors, axis=1)[:, None] @ np.abs(self.matrices))
        is_constant = np.linalg.norm(columns[:, 1:], axis=1, keepdims=True) <= noise
        columns[:, 1:] *= ~is_constant
        columns[:, :1, 1:] *= ~(is_constant & (np.abs(columns[:, :1]) <= noise))[:, :, 1:]
        rows = np.concatenate([columns, targets], axis=2)
        centred = np.linalg.qr(rows[:, 1:, 1:], mode="r")
        return np.concatenate([rows[:, :1], np.pad(centred, [(0, 0), (0, 0), (1, 0)])], axis=1)

    def _nulls(self, nulls: Floats) -> Floats:
        """Those of the terms' null directions that the columns have too, as dummies do."""
        slopes = self.matrices[:, 1:, 1:]
        own = nulls[:, (slopes[0] != 0).argmax(axis=0)] * slopes[0].any(axis=0)
        is_kept = (slopes @ own.T == nulls.T).all(axis=(0, 1))
        is_unshifted = not self.matrices[:, 0, 1:][:, own[is_kept].any(axis=0)].any()
        kept: Floats = own[is_kept & is_unshifted]
        return np.ascontiguousarray(kept)

    def for_terms(self, coefs: Floats) -> Floats:
        """Coefficients (..., sets, outputs, 1 + columns or more) as those of the terms."""
        return coefs[..., : self.origin.n_terms] @ self.matrices.mT
