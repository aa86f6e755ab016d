"""More columns from each row, by rules that learn nothing from the other rows.

The expanded row is ``[features, marks, products]``. Missing features are filled with fixed values.
A *mark* is 1 where its feature was missing, and a product multiplies some features and marks.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.derived import derive
from fastcv.data.source import Source
from fastcv.data.table import Computed, Panel, RowIndex, Table
from fastcv.design.centred_products import NO_FACTOR, Centres, rotation
from fastcv.runtime.compile import Floats, Ints

NO_FEATURES: Ints = np.empty(0, np.int64)
_PRODUCT_VALUES = 1 << 15  # Made at a time, so that their factors stay in cache.


class Expansion(NamedTuple):
    """Each part may be left out.

    Attributes
    ----------
    fills : ndarray of shape (features,)
        What stands for a missing value in each; NaN leaves it missing.
    products : ndarray of shape (products, degree)
        Their factors, as places among the features and then the marks, padded with `NO_FACTOR`.
    marked : ndarray
        The features that get a mark, in increasing order.
    centres : Centres
        What is subtracted from each feature before it is multiplied.
    """

    fills: Floats | None = None
    products: Ints | None = None
    marked: Ints = NO_FEATURES
    centres: Centres | None = None

    def apply(self, source: Source) -> Source:
        """The expanded rows, which are made a few at a time."""
        n_products = 0 if self.products is None else len(self.products)
        return derive(source, self.expand, source.n_features + len(self.marked) + n_products)

    def expand(self, table: Table) -> Table:
        if self.fills is None and self.products is None and not len(self.marked):
            return table
        panels, first = [], 0
        for panel in table.features:
            width = panel.shape[1]
            fills = None if self.fills is None else self.fills[first : first + width]
            is_filled = fills is not None and not np.isnan(fills).all()
            panels.append(Computed(panel, width, partial(_filled, fills)) if is_filled else panel)
            first += width
        for panel in table.select(self.marked.tolist()).features:
            panels.append(Computed(panel, panel.shape[1], np.isnan))
        if self.products is not None and self.centres is not None and self.centres.rotates:
            panels = _rotated(Table(panels, table.targets), self.products, self.centres)
        elif self.products is not None and len(self.products):
            centres = np.zeros(first + len(self.marked))
            centres[:first] = 0.0 if self.centres is None else self.centres.values
            panels.append(_Products(Table(list(panels), table.targets), self.products, centres))
        return Table(panels, table.targets, table.weights, table.offset, table.picks)


def _filled(fills: Any, values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isnan(values), fills, values) if values.dtype.kind == "f" else values


def _rotated(table: Table, products: Ints, centres: Centres) -> list[Panel]:
    """Features that are no factors, such as dummies, keep their panels."""
    mix, n_features = rotation(products, centres).mix, table.n_features
    terms = np.vstack([np.full((n_features, products.shape[1]), NO_FACTOR), products])
    terms[:n_features, 0] = np.arange(n_features)
    is_mixed = np.append(np.isin(terms[:n_features, 0], products), np.ones(len(products), bool))
    panels: list[Panel] = []
    for run in np.split(np.arange(len(terms)), 1 + np.flatnonzero(np.diff(is_mixed))):
        if is_mixed[run[0]]:
            used = np.unique(mix[:, run].nonzero()[0])
            base = _Products(table, terms[used], centres.values)
            panels.append(Computed(base, len(run), partial(_mixed, mix[used][:, run].T)))
        else:
            panels += table.select(run.tolist()).features
    return panels


def _mixed(mix: Any, values: Floats) -> Any:
    return (mix @ values.T).T


class _Products:
    """A panel of products of some of a table's features."""

    def __init__(self, table: Table, products: Ints, centres: Floats) -> None:
        used = np.unique(products[products != NO_FACTOR])
        self._panels, self._centres = table.select(used.tolist()).features, centres[used, None]
        self._factors = np.where(products == NO_FACTOR, len(used), used.searchsorted(products)).T
        self.shape = (table.targets.shape[0], len(products))

    def __getitem__(self, rows: RowIndex, /) -> Floats:
        parts = [panel[rows].T for panel in self._panels]
        n_rows, (first, *others) = parts[0].shape[1], self._factors
        factors, products = (
            np.ones((len(self._centres) + 1, n_rows)),
            np.empty((len(first), n_rows)),
        )
        np.subtract(np.concatenate(parts), self._centres, out=factors[:-1])
        step = max(1, _PRODUCT_VALUES // max(n_rows, 1))
        with np.errstate(over="ignore", invalid="ignore"):  # Bad values show in the sums.
            for start in range(0, len(first), step):
                own = slice(start, start + step)
                products[own] = factors[first[own]]
                for places in others:
                    products[own] *= factors[places[own]]
        return products.T


def all_products(features: Sequence[int], degree: int) -> Ints:
    """Those of two to ``degree`` factors, in the order of scikit-learn's ``PolynomialFeatures``."""
    sizes = range(2, degree + 1)
    found = (itertools.combinations_with_replacement(features, size) for size in sizes)
    return as_products(list(itertools.chain.from_iterable(found)))


def as_products(factors: Sequence[Sequence[int]]) -> Ints:
    """Lists of factors, padded to one length."""
    degree = max(map(len, factors), default=2)
    padded = [(*own, *[NO_FACTOR] * (degree - len(own))) for own in factors]
    return np.array(padded, np.int64).reshape(len(factors), degree)


def product_names(names: Sequence[str], products: Ints) -> list[str]:
    """Such as "age^2 height", from the features' names."""

    def name(factors: list[int]) -> str:
        powers = ((factor, len(list(run))) for factor, run in itertools.groupby(factors))
        return " ".join(
            names[factor] + f"^{power}" * (power > 1)
            for factor, power in powers
            if factor != NO_FACTOR
        )

    return list(map(name, products.tolist()))
