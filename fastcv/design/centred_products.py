"""Products of features that lie far from zero, such as years or timestamps.

If a feature is c plus a part of size s, only a share ``(s / c)^d`` of its d-th power is new, beside
the lower powers, and rounding that power can drown it. The products Z of ``x - c`` keep their
digits. By the binomial theorem the raw products are ``Z T`` plus constants, so both span the same
functions, but a penalty or a minimum norm tells them apart.

Let ``T = L Q'``, with Q orthogonal and L triangular. The columns ``Z L`` are the raw products
*rotated* by Q, which changes no sum of squared coefficients. With pivoting, each is a multiple of
one column of Z plus smaller ones, so they keep their digits too.
"""

import decimal
import math
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Source
from fastcv.runtime.compile import Floats, Ints

NO_FACTOR = -1
_MOST_LOST = 1e7  # The ratio (c / s)^d up to which raw powers keep enough digits.
_MOST_ROTATED = 130  # Products of the far features. Their Q takes about half a second.
_SAMPLED_ROWS = 63

Term = tuple[int, ...]


class RotatedProducts(NamedTuple):
    """L (p, p), and Q (1 + p, p) under a row for the intercept, for p features and products."""

    mix: Any
    to_raw: Any


class Centres(NamedTuple):
    """Each feature's c and s, which are 0 where raw powers keep their digits.

    The products are those of ``x - c``. Given ``spreads``, they and the features come as ``Z L``.
    """

    values: Floats
    spreads: Floats = np.empty(0)

    @property
    def rotates(self) -> bool:
        return bool(len(self.spreads))


class FarFeatures(NamedTuple):
    """What decides whether products can be rotated.

    A factor with no more values than the degree *repeats* its powers, as ``b^2 = b``. Its products
    with other features then come close to dependent when they are rotated.
    """

    centres: Centres
    degree: int
    has_repeats: bool

    @property
    def can_rotate(self) -> bool:
        n_far = np.count_nonzero(self.centres.values)
        return math.comb(n_far + self.degree, n_far) <= _MOST_ROTATED

    def drowned(self, degree: int, is_penalised: bool) -> Ints:
        """The features whose raw powers to that degree leave a fit under six digits."""
        far = np.flatnonzero(self.centres.values)
        sizes, spreads = (degree * np.log10(np.abs(each[far])) for each in self.centres)
        # A penalty silences the faintest directions, and all rounding of small values.
        is_lost = (sizes - spreads > 13) & (sizes > 10) if is_penalised else sizes - spreads > 10
        return far[np.flatnonzero(is_lost)]


def far_features(source: Source, numeric: Ints, degree: int) -> FarFeatures | None:
    """Judged from a few dozen rows."""
    sample = source.sample()
    sample = sample.take(np.linspace(0, sample.n_rows - 1, _SAMPLED_ROWS).astype(np.int64))
    values, centres = sample.read_features(0, sample.n_rows), np.zeros((2, source.n_features))
    has_repeats = False
    for feature in numeric:
        if len(own := np.sort(values[np.isfinite(values[:, feature]), feature])):
            low, middle, high = (float(own[int(share * len(own))]) for share in (0.1, 0.5, 0.9))
            spread = (high - low) / 2 or float(own[-1] - own[0]) / 2 or 1.0
            has_repeats |= len(numeric) > 1 and bool(np.count_nonzero(np.diff(own)) < degree)
            if abs(middle) > _MOST_LOST ** (1 / degree) * spread:
                centres[:, feature] = middle, spread
    return FarFeatures(Centres(*centres), degree, has_repeats) if centres.any() else None


def rotation(products: Ints, centres: Centres) -> RotatedProducts:
    """T has a block for each product of the other features, and many blocks are the same."""
    from scipy import sparse  # Slow to import, and every result imports this file.

    terms, far = _terms(products, len(centres.values)), np.flatnonzero(centres.values).tolist()
    blocks: dict[Term, dict[Term, int]] = defaultdict(dict)
    for place, term in enumerate(terms):
        others = tuple(factor for factor in term if factor not in far)
        blocks[others][tuple(map(term.count, far))] = place
    values, spreads = (tuple(each[far].tolist()) for each in centres)
    mixes, rotations = [], []
    for others, places in blocks.items():
        mix, to_raw = _rotated_block(tuple(places), values, spreads, not others)
        mixes.append(mix)
        rotations.append(to_raw)
    # The first block starts with the constant, which is no column.
    back = np.argsort([place for places in blocks.values() for place in places.values()])
    mix, to_raw = (sparse.block_diag(each, "csr") for each in (mixes, rotations))
    return RotatedProducts(mix[back[1:] - 1][:, back[1:] - 1], to_raw[back][:, back[1:] - 1])


@lru_cache(64)
def _rotated_block(
    powers: tuple[Term, ...], values: Any, spreads: Any, has_constant: bool
) -> tuple[Floats, Floats]:
    """L and Q by Gram-Schmidt on T's rows, largest first, in digits enough for all that cancels."""
    reach = max(map(sum, powers)) * np.abs(np.log10(np.abs([*values, *spreads]))).max()
    with decimal.localcontext(decimal.Context(prec=40 + 4 * math.ceil(reach))):
        values, spreads = ([decimal.Decimal(each) for each in own] for own in (values, spreads))

        def entry(lower: Term, upper: Term) -> Any:
            parts = zip(values, lower, upper, strict=True)
            return math.prod(math.comb(k, j) * c ** (k - j) for c, j, k in parts)

        columns = powers[has_constant:]
        rows = np.array([[entry(lower, upper) for upper in columns] for lower in powers])
        constant, rows = rows[:has_constant], rows[has_constant:]
        sizes = np.array([math.prod(map(pow, spreads, own)) for own in columns])
        mix, basis, left = np.zeros(rows.shape), np.empty_like(rows), list(range(len(rows)))
        squares = (rows * rows).sum(axis=1)
        while left:
            pivot = left[np.argmax(squares[left] * sizes[left] ** 2)]
            unit = basis[:, pivot] = rows[pivot] / (rows[pivot] @ rows[pivot]).sqrt()
            mix[left, pivot] = shares = rows[left] @ unit
            rows[left] -= np.outer(shares, unit)
            squares[left] -= shares * shares
            left.remove(pivot)
        return mix, np.vstack([-constant @ basis, basis]).astype(float)


def _terms(products: Ints, n_features: int) -> list[Term]:
    """The factors of the constant, the features and the products."""
    terms = [(), *((feature,) for feature in range(n_features))]
    return terms + [tuple(each for each in own if each != NO_FACTOR) for own in products.tolist()]


def for_raw_products(
    slopes: Floats, intercepts: Floats, products: Ints, centres: Centres
) -> tuple[Floats, Floats]:
    """From a fit to an `Expansion` with ``centres``, that to the features and their own products.

    ``slopes`` has the features and then the ``products`` along its last axis.
    """
    if centres.rotates:
        flat = slopes.reshape(-1, slopes.shape[-1])
        raw = (rotation(products, centres).to_raw @ flat.T).T.reshape(*slopes.shape[:-1], -1)
        return raw[..., 1:], intercepts + raw[..., 0]
    coefs = np.concatenate([intercepts[..., None], slopes], axis=-1)
    values = centres.values
    terms = _terms(products, len(values))
    places = {term: place for place, term in enumerate(terms)}
    coefs[..., 0] += slopes[..., : len(values)] @ values  # Now the features are centred too.
    for feature in np.flatnonzero(values).tolist():
        for place, term in enumerate(terms):  # Each term adds only to earlier ones.
            power = term.count(feature)
            for n_fewer in range(1, power + 1):
                first = term.index(feature)
                factor = math.comb(power, n_fewer) * (-values[feature]) ** n_fewer
                lower = places[term[:first] + term[first + n_fewer :]]
                coefs[..., lower] += factor * coefs[..., place]
    return coefs[..., 1:], coefs[..., 0]
