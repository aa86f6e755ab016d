"""A row's outputs under the fit that leaves it out, from the fit to all rows, with an error bound.

Take coordinates in which the whole fit is 0 and its Hessian is I. A move d then changes a row's
outputs by ``Z'd``, and none along the family's directions by more than ``s |d|``. Without a row
whose own Hessian is C, the whole is ``A = I - Z C Z'``, and its inverse has a norm of at most
``k = 1 / (1 - trace(C Z'Z))``. If the gradient is then g, the new fit d solves::

    d = d0 - inv(A) (N(d) + E d),    d0 = -inv(A) g

E is what leaving the row out changes in the penalty or the class weights, and N is the part of the
gradient that is not linear. Let M be at least a row's own Hessian for any d within ``radius``. A
loss's third derivative along d is at most ``s |d| M``, and its fourth ``f (s |d|)^2 M``, where f is
the family's ``fourth``. Let ``K3`` and ``K4`` be the largest eigenvalues of ``sum(s Z M Z')`` and
``sum(f s^2 Z M Z')`` over the rows. Taylor and Cauchy-Schwarz give::

    |N(d)| <= K3 |d|^2 / 2,    |N(d) - T(d, d) / 2| <= K4 |d|^3 / 6,    |T(a, b)| <= K3 |a| |b|

where T is the tensor of third derivatives. If ``r <= radius`` solves
``r = |d0| + k (K3 r^2 / 2 + |E| r)``, the right side maps the ball of that size into itself. So
the fit exists (Brouwer), and lies within ``e = r - |d0|`` of ``d0``. The row's outputs then move by
``Z'd0`` to within ``s e``, and by ``Z'(d0 - inv(A) T(d0, d0) / 2)`` to within::

    k s (K3 e (r + |d0|) / 2 + K4 r^3 / 6 + |E| r)

In all arrays here, the last axis runs over the rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.families.base import Family
from fastcv.runtime.compile import Floats

_PAIR_VALUES = 1 << 16
_MOST_GAIN = 1e3  # Past this k, a row all but decides its own outputs, and is better refitted.


class Rows(NamedTuple):
    """``weights`` count the class's weight in the whole fit."""

    terms: Floats
    truth: Floats
    weights: Floats


class Change(NamedTuple):
    """What leaving out each row does, beyond taking away its own loss.

    ``gradients`` (size, rows or 1) is the objective's, with the row still in. The Hessian changes
    by at most ``hessian``. No row's weight changes over ``most`` times, and its own by ``own``.
    """

    gradients: Floats
    hessian: Any
    own: Any = 1.0
    most: Any = 1.0


class Expansion(NamedTuple):
    """The objective near the fit ``coefs``. ``whitener`` (outputs, size, terms) gives a row's Z.

    ``bounds`` has K3 and K4, and ``tensor`` T, with a row for each pair of coordinates.
    """

    family: Family
    coefs: Floats
    whitener: Floats
    radius: float
    bounds: tuple[float, float] = (np.inf, np.inf)
    tensor: Floats | None = None

    def _whiten(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Z, ``Z'Z`` and s."""
        z, directions = self.whitener @ rows.terms, self.family.directions
        products = np.einsum("air,bir->abr", z, z)
        squares = (directions[:, :, None] * directions[:, None]).reshape(len(directions), -1)
        return z, products, np.sqrt(np.dot(squares, products.reshape(len(z) ** 2, -1)).max(axis=0))

    def bounding_sums(self, rows: Rows) -> Floats:
        """These rows' share of the matrices behind ``bounds``: by direction, and in the terms."""
        norms, sums = self._whiten(rows)[2], []
        for most in self.family.most_curvatures(self.coefs @ rows.terms, self.radius * norms):
            scaled = rows.terms * np.sqrt(most * rows.weights * norms)
            third = scaled @ scaled.T
            scaled *= np.sqrt(self.family.fourth * norms)
            sums.append([third, scaled @ scaled.T])
        return np.array(sums)

    def with_bounds(self, sums: Floats) -> "Expansion":
        sides = np.tensordot(self.family.directions, self.whitener, 1)[:, None]
        whitened = (sides @ sums @ sides.mT).sum(axis=0)
        if not np.isfinite(whitened).all():
            return self
        third, fourth = np.linalg.eigvalsh(whitened)[:, -1].tolist()
        return self._replace(bounds=(third, fourth))

    def tensor_sums(self, rows: Rows) -> Floats:
        """These rows' share of ``tensor``."""
        z, size = self.whitener @ rows.terms, self.whitener.shape[1]
        _, axes, _, thirds = self.family.derivatives(self.coefs @ rows.terms, rows.truth)
        first, second = np.triu_indices(size)
        tensor = np.zeros((len(first), size))
        for axis, third in zip(axes, thirds, strict=True):
            along = np.einsum("air,ar->ir", z, axis)
            weighted = along * (third * rows.weights)
            for run, pairs in _pair_products(along):
                tensor += pairs @ weighted[:, run].T
        tensor[first != second] *= 2
        return tensor

    def left_out(self, rows: Rows, change: Change) -> tuple[Floats, Floats]:
        """Each row's outputs, and the bound on their error, which is NaN if there is none."""
        (z, products, norms), outputs = self._whiten(rows), self.coefs @ rows.terms
        first, axes, second, third = self.family.derivatives(outputs, rows.truth)
        weights = rows.weights * change.own
        own = np.einsum("mar,mbr->abr", axes * (second * weights)[:, None], axes)
        hat = np.einsum("abr,bcr->acr", own, products)
        gain, pull = 1 / (1 - hat.trace()), np.einsum("air,ir->ar", z, change.gradients)
        along = _undo(hat, first * weights - _times(own, pull))  # d0 is Z times this, less g.
        move = _times(products, along)
        length = np.sqrt(np.abs((along * move).sum(axis=0)))
        length += np.linalg.norm(change.gradients, axis=0)
        move -= pull

        k3, k4 = (bound * change.most for bound in self.bounds)
        room = 1 - gain * change.hessian
        reach = 2 * length / (room + np.sqrt(room**2 - 2 * gain * k3 * length))
        reach[~((gain > 0) & (gain < _MOST_GAIN) & (room > 0) & (reach <= self.radius))] = np.nan
        linear = change.hessian * reach
        miss = gain * (k3 * reach**2 / 2 + linear)
        if self.tensor is None:
            return outputs + move, norms * miss

        own_bend = _times(axes.swapaxes(0, 1), third * weights * _times(axes, move) ** 2)
        bend = -_times(products, own_bend)
        for run, pairs in _pair_products(np.einsum("air,ar->ir", z, along) - change.gradients):
            bend[:, run] += _times(z[:, :, run], self.tensor.T @ pairs)
        rest = k3 * miss * (reach + length) / 2 + k4 * reach**3 / 6 + linear
        rest += (change.most - 1) * k3 * length**2  # T has the whole fit's weights.
        return outputs + move - _undo(hat.swapaxes(0, 1), bend) / 2, gain * norms * rest


def _times(matrices: Floats, vectors: Floats) -> Any:
    return np.einsum("abr,br->ar", matrices, vectors)


def _undo(hats: Floats, vectors: Floats) -> Any:
    """``inv(I - hat) @ vector`` for each row. It means nothing where k is far past its limit."""
    if len(hats) == 1:
        return vectors / (1 - hats[0])
    matrices = np.eye(len(hats)) - np.where(
        hats.trace() < 1 - 0.1 / _MOST_GAIN, hats, 0.0
    ).transpose(2, 0, 1)
    return np.linalg.solve(matrices, vectors.T[:, :, None])[:, :, 0].T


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
