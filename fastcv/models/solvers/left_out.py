"""A row's output under the fit that leaves it out, from the fit to all rows, with an error bound.

Take coordinates in which the whole fit is 0 and its Hessian is I. Row j is then ``z[j]``, and
``q = |z|^2``. Without a row of weighted curvature c, the Hessian is ``A = I - c z z'``, whose
inverse has norm ``k = 1 / (1 - c q)``. If the gradient is then g, the new fit d solves::

    d = d0 - inv(A) (N(d) + E d),    d0 = -inv(A) g

E is what leaving the row out changes in the penalty or the class weights, and N is the part of the
gradient that is not linear. Let ``C[j]`` be row j's largest weighted curvature for any d within
``radius``, which bounds its third and fourth derivatives too. Let ``K3`` and ``K4`` be the largest
eigenvalues of ``sum(C sqrt(q) z z')`` and ``sum(C q z z')``. Taylor and Cauchy-Schwarz give::

    |N(d)| <= K3 |d|^2 / 2,    |N(d) - T(d, d) / 2| <= K4 |d|^3 / 6,    |T(a, b)| <= K3 |a| |b|

where T is the tensor of third derivatives. If ``r <= radius`` solves
``r = |d0| + k (K3 r^2 / 2 + |E| r)``, the right side maps the ball of that size into itself. So
the fit exists (Brouwer), and lies within ``e = r - |d0|`` of ``d0``. The row's output is then
``z'd0`` to within ``sqrt(q) e``, and ``z'(d0 - inv(A) T(d0, d0) / 2)`` to within::

    k sqrt(q) (K3 e (r + |d0|) / 2 + K4 r^3 / 6 + |E| r)
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.families.base import OneOutputFamily
from fastcv.runtime.compile import Floats

_PAIR_VALUES = 1 << 16


class Rows(NamedTuple):
    """``terms`` has a column per row. ``weights`` count the class's weight in the whole fit."""

    terms: Floats
    truth: Floats
    weights: Floats


class Change(NamedTuple):
    """What leaving out each row does, beyond taking away its own loss.

    ``gradients`` (size, rows or 1) is the objective's, with the row still in. The Hessian changes
    by at most ``hessian``, and no row's weight grows more than ``most`` times, its own by ``own``.
    """

    gradients: Floats
    hessian: Any
    own: Any = 1.0
    most: Any = 1.0


class Expansion(NamedTuple):
    """The objective near the fit ``coefs``. ``whitener`` (size, terms) takes a row to its z.

    ``bounds`` has K3 and K4, and ``tensor`` T, with a row for each pair of coordinates.
    """

    family: OneOutputFamily
    coefs: Floats
    whitener: Floats
    radius: float
    bounds: tuple[float, float] = (np.inf, np.inf)
    tensor: Floats | None = None

    def bounding_sums(self, rows: Rows) -> Floats:
        """These rows' share of the two matrices behind ``bounds``."""
        z = self.whitener @ rows.terms
        norms = np.sqrt(np.einsum("ij,ij->j", z, z))
        most = self.family.most_curvature(self.coefs @ rows.terms, self.radius * norms)
        z *= np.sqrt(most * rows.weights * norms)
        third = z @ z.T
        z *= np.sqrt(norms)
        return np.array([third, z @ z.T])

    def with_bounds(self, sums: Floats) -> "Expansion":
        if not np.isfinite(sums).all():
            return self
        third, fourth = np.linalg.eigvalsh(sums)[:, -1].tolist()
        return self._replace(bounds=(third, fourth))

    def tensor_sums(self, rows: Rows) -> Floats:
        """These rows' share of ``tensor``."""
        z = self.whitener @ rows.terms
        third = self.family.derivatives(self.coefs @ rows.terms, rows.truth)[2]
        weighted = z * (third * rows.weights)
        tensor: Floats = sum(pairs @ weighted[:, run].T for run, pairs in _pair_products(z))  # type: ignore[assignment]
        first, second = np.triu_indices(len(z))
        tensor[first != second] *= 2
        return tensor

    def left_out(self, rows: Rows, change: Change) -> tuple[Floats, Floats]:
        """Each row's output, and the bound on its error, which is NaN if there is none."""
        z, outputs = self.whitener @ rows.terms, self.coefs @ rows.terms
        first, second, third = (
            each * (rows.weights * change.own)
            for each in self.family.derivatives(outputs, rows.truth)
        )
        q, pull = np.einsum("ij,ij->j", z, z), np.einsum("ij,ij->j", z, change.gradients)
        gain = 1 / (1 - second * q)
        along = gain * (first - second * pull)  # d0 is this times z, less the gradients.
        norms, move = np.sqrt(q), along * q - pull
        length = np.abs(along) * norms + np.linalg.norm(change.gradients, axis=0)

        k3, k4 = (bound * change.most for bound in self.bounds)
        room = 1 - gain * change.hessian
        reach = 2 * length / (room + np.sqrt(room**2 - 2 * gain * k3 * length))
        reach[~((gain > 0) & (room > 0) & (reach <= self.radius))] = np.nan
        linear = change.hessian * reach
        miss = gain * (k3 * reach**2 / 2 + linear)
        if self.tensor is None:
            return outputs + move, norms * miss

        bend = -third * q * move**2
        for run, pairs in _pair_products(along * z - change.gradients):
            bend[run] += np.einsum("ij,ij->j", self.tensor.T @ pairs, z[:, run])
        rest = k3 * miss * (reach + length) / 2 + k4 * reach**3 / 6 + linear
        rest += (change.most - 1 / change.most) * k3 * length**2  # T has the whole fit's weights.
        return outputs + move - gain * bend / 2, gain * norms * rest


def _pair_products(z: Floats) -> Iterator[tuple[slice, Floats]]:
    """Runs of the columns, and in each the products of all pairs of rows."""
    size = len(z)
    n_pairs = size * (size + 1) // 2
    step = max(128, _PAIR_VALUES // n_pairs)
    for start in range(0, z.shape[1], step):
        own, top = z[:, start : start + step], 0
        pairs = np.empty((n_pairs, own.shape[1]))
        for i in range(size):
            np.multiply(own[i], own[i:], out=pairs[top : top + size - i])
            top += size - i
        yield slice(start, start + step), pairs
