"""The free parameters of each training set's fit, and the linear map to its coefficients.

Parameters are slopes on the columns as the model scales them, so the penalty is their plain norm.
The map leaves out what a set does not determine: constant columns, classes that it lacks and,
unless a lasso must see each coefficient by itself, dependent columns and a term common to all
classes. The intercepts come first.
"""

import functools
from typing import Any

import numpy as np
from scipy.linalg import helmert

from fastcv.design.transform import Transform
from fastcv.runtime.compile import Bools, Floats
from fastcv.summaries.moments import Moments, mirrored
from fastcv.summaries.rows import problem_from_factor
from fastcv.summaries.summary import Summaries


class Coordinates:
    """Parameters have the shape (sets, size), and coefficients (sets, outputs, terms).

    ``present`` (sets, outputs) says which outputs are to be fitted.
    """

    def __init__(
        self, train: Summaries, design: Transform, present: Bools, is_sparse: bool
    ) -> None:
        origin, moments = train.origin, Moments(train, design)
        (n_sets, n_outputs), self._n_terms = present.shape, origin.n_terms
        terms = 1 + design.positions(origin.n_terms - 1)
        self._gains = np.zeros((n_sets, origin.n_terms))
        self._gains[:, 0] = design.fit_intercept
        self._gains[:, terms] = 1 / moments.scales
        free_terms = self._gains > 0

        self._centres = None  # With no intercept, the outputs are zero there.
        if not design.fit_intercept:
            self._centres = np.zeros((n_sets, 1, origin.n_terms))
            self._centres[:, 0, terms] = moments.centres

        self._basis = None
        if train.factored and not is_sparse:
            self._basis = np.tile(np.eye(origin.n_terms), (n_sets, 1, 1))
            for own, free, factor in zip(self._basis, free_terms, train.matrices, strict=True):
                reduced = problem_from_factor(factor[:-1], origin, design).reduced
                if reduced.basis is not None:
                    own[1:], rank = 0.0, len(reduced.factor)
                    own[terms, 1 : 1 + rank] = reduced.basis(np.eye(rank))
                    free[1:] = own[1:, 1:].any(axis=0)

        self._contrasts = self._centring = None
        free_outputs: Any = present
        if n_outputs > 1:
            contrasts = np.array([_contrasts(tuple(own)) for own in present.tolist()])
            self._centring = contrasts @ contrasts.mT
            self._contrasts = np.eye(n_outputs) * present[:, None] if is_sparse else contrasts
            free_outputs = self._contrasts.any(axis=1)
        self.n_intercepts = free_outputs.shape[1]
        self.is_free = (free_terms[:, :, None] & free_outputs[:, None]).reshape(n_sets, -1)

    def coefficients(self, parameters: Floats) -> Floats:
        coefs = parameters.reshape(*parameters.shape[:-1], self._n_terms, -1).mT
        if self._contrasts is not None:
            coefs = self._contrasts @ coefs
        if self._basis is not None:
            coefs = coefs @ self._basis.mT
        coefs = coefs * self._gains[:, None]
        if self._centres is not None:
            coefs[..., 0] = -np.vecdot(coefs, self._centres)
        return coefs

    def nearest(self, coefs: Floats) -> Floats:
        """The parameters for coefficients, less what a set does not determine."""
        gains = self._gains[:, None]
        slopes = coefs / np.where(gains > 0, gains, np.inf)
        return self._by_output(slopes if self._basis is None else slopes @ self._basis)

    def centred(self, coefs: Floats) -> Floats:
        """Less the term common to all classes, which changes no probability."""
        return coefs if self._centring is None else self._centring @ coefs

    def gradients(self, by_coefficient: Floats) -> Floats:
        return self._by_output(self._by_term(by_coefficient, slice(None)))

    def hessians(self, parts: list[Summaries], directions: Floats, sets: Bools | slice) -> Any:
        """From some sets' summaries, weighted by the curvature along each direction.

        Only their upper triangles count. From factors come triangular roots of the Hessians.
        """
        n_terms, blocks = self._n_terms, []
        for part in parts:
            block = part.matrices[:, :n_terms, :n_terms]
            if part.factored:
                block = self._by_term(block, sets)
            elif self._centres is None:  # The map only scales, so the upper triangle will do.
                block = self._by_term(block, sets)
                block *= self._gains[sets, :, None]
            else:
                block = self._by_term(self._by_term(mirrored(block), sets).mT, sets)
            blocks.append(block)
        is_factored, size = parts[0].factored, self.is_free.shape[1]
        if self._contrasts is None:
            return np.linalg.qr(blocks[0], "r") if is_factored else blocks[0]
        sides = directions @ self._contrasts[sets]
        if is_factored:
            rows = np.stack(blocks, axis=1)[..., None] * sides[:, :, None, None]
            return np.linalg.qr(rows.reshape(len(sides), -1, size), "r")
        # Products over the pairs, which come out by set, term, side, term and side.
        by_term = np.stack(blocks, axis=2).mT[:, :, None]
        by_side = sides.mT[..., None] * sides[:, None]
        return (by_term @ by_side[:, None]).reshape(-1, size, size)

    def _by_term(self, values: Floats, sets: Bools | slice) -> Floats:
        """Apply the map's transpose along the last axis, which has the terms."""
        if self._centres is not None:
            values = values - values[:, :, :1] * self._centres[sets]
        values = values * self._gains[sets, None]
        return values if self._basis is None else values @ self._basis[sets]

    def _by_output(self, values: Floats) -> Floats:
        values = values.mT if self._contrasts is None else values.mT @ self._contrasts
        parameters: Floats = values.reshape(len(values), -1) * self.is_free
        return parameters


@functools.lru_cache(maxsize=64)
def _contrasts(present: tuple[bool, ...]) -> Floats:
    """Orthonormal columns that sum to zero over the classes that are present."""
    contrasts, count = np.zeros((len(present), len(present) - 1)), sum(present)
    if count > 1:
        contrasts[list(present), : count - 1] = helmert(count).T
    return contrasts
