"""Products of features that lie far from zero, such as years or timestamps.

If a feature is c plus a part of size s, only a share ``(s / c)^d`` of its d-th power is new, beside
the lower powers, and rounding that power can drown it. The powers of ``x - c`` span the same
functions and keep their digits. So a model with an intercept and no penalty is fitted to those, and
the binomial theorem gives its coefficients for the powers of x.
"""

import math
from functools import partial

import numpy as np

from fastcv.data.derived import derive
from fastcv.data.source import Source
from fastcv.data.table import Computed, Table
from fastcv.design.expansion import NO_FACTOR
from fastcv.runtime.compile import Floats, Ints

_MOST_LOST = 1e7  # The ratio (c / s)^d up to which raw powers keep enough digits.
_SAMPLED_ROWS = 63


def far_centres(source: Source, numeric: Ints, degree: int) -> Floats | None:
    """A typical value of each feature whose powers would lose digits, and 0 for the others."""
    sample = source.sample()
    sample = sample.take(np.linspace(0, sample.n_rows - 1, _SAMPLED_ROWS).astype(np.int64))
    values, centres = sample.read_features(0, sample.n_rows), np.zeros(source.n_features)
    for feature in numeric:
        if len(own := np.sort(values[np.isfinite(values[:, feature]), feature])):
            low, middle, high = (float(own[int(share * len(own))]) for share in (0.1, 0.5, 0.9))
            if abs(middle) > _MOST_LOST ** (1 / degree) * ((high - low) / 2 or 1.0):
                centres[feature] = middle
    return centres if centres.any() else None


def centred(source: Source, centres: Floats) -> Source:
    return derive(source, partial(_centred_table, centres), source.n_features)


def _centred_table(centres: Floats, table: Table) -> Table:
    panels, first = [], 0
    for panel in table.features:
        own = centres[first : first + panel.shape[1]]
        panels.append(Computed(panel, len(own), partial(np.add, -own)) if own.any() else panel)
        first += len(own)
    return Table(panels, table.targets, table.weights, table.offset, table.picks)


def for_raw_products(
    slopes: Floats, intercepts: Floats, products: Ints, centres: Floats
) -> tuple[Floats, Floats]:
    """From a fit to the features and all products of the centred ones, that to their own products.

    ``slopes`` has the features and then the ``products`` along its last axis.
    """
    coefs = np.concatenate([intercepts[..., None], slopes], axis=-1)
    terms = [(), *((feature,) for feature in range(len(centres)))]
    terms += [tuple(factor for factor in own if factor != NO_FACTOR) for own in products.tolist()]
    places = {term: place for place, term in enumerate(terms)}
    coefs[..., 0] += slopes[..., : len(centres)] @ centres  # Now the features are centred too.
    for feature in np.flatnonzero(centres).tolist():
        for place, term in enumerate(terms):  # Each term adds only to earlier ones.
            power = term.count(feature)
            for n_fewer in range(1, power + 1):
                first = term.index(feature)
                factor = math.comb(power, n_fewer) * (-centres[feature]) ** n_fewer
                lower = places[term[:first] + term[first + n_fewer :]]
                coefs[..., lower] += factor * coefs[..., place]
    return coefs[..., 1:], coefs[..., 0]
