"""Leave out rows of a problem that has few of them, from one decomposition of the rows.

Let the centred, weighted rows have left singular vectors U and squared singular values e, and let
N span what they leave out. Then ``I - H = N N' + U diag(alpha / (e + alpha)) U'``, with no
cancellation, and a test set T has residuals ``inv((I - H)[T, T]) @ ((I - H) y)[T]``.

Where N is zero on T, each test row carries rank of its own. Then alpha cancels from the quotient,
which gives the minimum-norm refit even at alpha = 0.
"""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints


class RowSpace:
    """``vectors`` is U, ``projections`` is U'y, and ``roots`` are the roots of the weights."""

    vectors: Floats
    eigenvalues: Floats
    projections: Floats

    def __init__(self, table: Table, origin: Origin, model: RidgeFamily) -> None:
        self.origin, self.model, self.alphas = origin, model, model.penalties(origin)
        self.truth = table.read_targets(0, table.n_rows) - origin.target_shift
        weights = table.read_weights(0, table.n_rows, origin.weight_unit)
        self.roots = np.sqrt(weights) if len(weights) else np.ones(table.n_rows)

    @property
    def rank(self) -> int:
        raise NotImplementedError

    def for_model(self, model: RidgeFamily) -> Self:
        """The same decomposition, with other penalties."""
        other = copy.copy(self)
        other.model, other.alphas = model, model.penalties(self.origin)
        return other

    def leave_each_out(self) -> tuple[Floats, int]:
        """Each row's held-out outputs, and the least rank."""
        raise NotImplementedError

    def leave_out(self, test: Ints) -> tuple[Floats, int]:
        """The outputs for a set of rows that is held out together, and the rank without it."""
        raise NotImplementedError

    def coefficients(self) -> Floats:
        """The path's coefficients on all the rows."""
        shrunk = self.projections.T / (self.eigenvalues + self.alphas[:, None, None])
        return self._from_shrunk(np.concatenate(shrunk))

    def coefficients_without(
        self, sets: Sequence[Ints], outputs: Sequence[Floats], chosen: Ints
    ) -> Floats:
        """Some outputs' coefficients without each set of rows, from its held-out ``outputs``.

        Leaving rows out fits as if their y were replaced by its held-out prediction.
        """
        places, targets = np.divmod(chosen, self.origin.n_targets)
        whole, divisors = self.projections.T[targets], self.eigenvalues + self.alphas[places, None]
        shrunk, levels = [], []
        for rows, own in zip(sets, outputs, strict=True):
            changes = (own[:, chosen] - self.truth[rows][:, targets]).T * self.roots[rows]
            shrunk.append((whole + changes @ self.vectors[rows]) / divisors)
            levels.append(changes @ self.roots[rows])
        coefs = self._from_shrunk(np.vstack(shrunk)).reshape(len(sets), len(chosen), -1)
        if self.model.fit_intercept:
            coefs[:, :, 0] += np.array(levels) / (self.roots @ self.roots)
        return coefs

    def _from_shrunk(self, shrunk: Floats) -> Floats:
        """Coefficients for rows of ``U'y / (e + alpha)``, which run through the targets."""
        raise NotImplementedError

    def _gains(self) -> Floats:
        """``1 / (e + alpha)``, up to a factor per alpha. Shape (alphas, rank)."""
        shrunk = self.eigenvalues + self.alphas[:, None]
        gains: Floats = shrunk.min(axis=1, keepdims=True, initial=np.inf) / shrunk
        return gains

    def _shares(self) -> Floats:
        """What turns each alpha's `_gains` into ``alpha / (e + alpha)``."""
        shares: Floats = self.alphas / (self.eigenvalues.min(initial=np.inf) + self.alphas)
        return shares

    def _single_sums(self, rows: Ints, gains: Floats) -> tuple[Floats, Floats]:
        """For single rows, the U parts of ``(I - H) y`` and of the diagonal of ``I - H``."""
        vectors = self.vectors[rows]
        sums = np.tensordot(vectors, gains.T[:, :, None] * self.projections[:, None], axes=1)
        return sums, (vectors**2 @ gains.T)[:, :, None]

    def _outputs(self, rows: Ints, residuals: Floats) -> Floats:
        """From weighted residuals (rows, alphas, targets)."""
        outputs = self.truth[rows, None] - residuals / self.roots[rows, None, None]
        return outputs.reshape(len(rows), -1)
