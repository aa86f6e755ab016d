"""Tables that own their values, so that they can outlive a chunk or leave its process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.data.arrays import Sparse
from fastcv.data.compressed import compress, is_mostly_empty
from fastcv.data.table import Panel, Table

_THINNED_ROWS, _N_QUANTILES = 81, 9


def copy_of(table: Table, _: Any = None) -> list[Table]:
    """A list of one copy. Lists merge by addition, and are stacked once at the end."""
    span = (0, table.n_rows)
    weights = None if table.weights is None else table.read_weights(*span).copy()
    features = Sparse(compress(table)) if is_mostly_empty(table) else table.read_features(*span)
    return [Table([features], table.read_targets(*span).copy(), weights)]


def stacked(copies: Sequence[Table]) -> Table:
    """The rows of several copies, one after another."""
    features: Panel
    if any(isinstance(each.features[0], Sparse) for each in copies):
        from scipy import sparse

        features = Sparse(sparse.vstack(list(map(compress, copies)), format="csr"))
    else:
        features = np.concatenate([each.features[0][:] for each in copies])
    targets = np.concatenate([each.targets[:] for each in copies])
    weights = [each.weights for each in copies if each.weights is not None]
    panels = [features] if features.shape[1] else []
    return Table(panels, targets, np.concatenate(weights) if weights else None)


def thinned(table: Table, _: Any = None) -> Table:
    """A copy of a few rows, spread over those of positive weight, with their extreme weights."""
    weights = table.read_weights(0, table.n_rows)
    rows = np.arange(table.n_rows) if table.weights is None else np.flatnonzero(weights)
    (few,) = copy_of(table.take(_evenly_spaced(rows, _THINNED_ROWS)))
    if few.weights is not None:
        few.weights[:] = _extremes(weights[rows], few.n_rows)
    return few


def thinned_pair(left: Table, right: Table) -> Table:
    return thinned(stacked([left, right]))


def quantiles(few: Table) -> Table:
    """Evenly spaced values of each column: all that an origin needs, and no row of the data."""
    places = _evenly_spaced(np.arange(few.n_rows), _N_QUANTILES)
    features, targets = (np.sort(each[:], axis=0)[places] for each in (*few.features, few.targets))
    weights = None if few.weights is None else _extremes(few.weights, len(places))
    return stacked([Table([features], targets, weights)])


def _extremes(weights: Any, count: int) -> Any:
    return np.resize([weights.max(initial=0), weights.min(initial=np.inf)], count)


def _evenly_spaced(rows: Any, most: int) -> Any:
    return rows if len(rows) <= most else rows[np.arange(1, 2 * most, 2) * len(rows) // (2 * most)]
