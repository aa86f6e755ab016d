"""Read one training set as `Columns`, with the map that its rows give."""

import numpy as np

from fastcv.data.compressed import Compressed, Entries, entries_of, shifted
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.design.transform import SQUARES, ColumnSums, LinearMap, Transform
from fastcv.models.solvers.columns import Columns
from fastcv.runtime.compile import Bools, Floats


def dense_columns(
    table: Table, shares: Floats, origin: Origin, design: Transform
) -> tuple[Columns, LinearMap]:
    """``shares`` are the rows' weights, and sum to 1."""
    matrix = read_shifted(table, origin.shift * design.centres)[:, 1 : origin.n_terms]
    fitted, roots = design.fit_rows(matrix, shares, origin.feature_shift, origin), np.sqrt(shares)
    matrix *= roots[:, None]
    return _columns(matrix, roots, np.zeros(table.n_features), fitted), fitted


def sparse_columns(
    rows: Compressed, shares: Floats, origin: Origin, design: Transform
) -> tuple[Columns, LinearMap]:
    """Columns that are mostly filled are centred outright. In the others it cannot cancel."""
    matrix, n_features, roots = rows.tocsc(), rows.shape[1], np.sqrt(shares)
    is_filled = (_filled_shares(rows, shares) > 0.5) & design.centres
    shift, counts = matrix.T @ shares * is_filled, np.diff(matrix.indptr)
    if (counts[is_filled] == len(shares)).all():
        matrix.data -= shift.repeat(counts)
    else:
        matrix = shifted(rows, shift).tocsc()
    places = np.arange(n_features).repeat(np.diff(matrix.indptr))
    means = matrix.T @ shares * design.centres
    matrix.data *= roots[matrix.indices]
    squares = np.bincount(places, matrix.data**2, n_features) - means**2
    sums = ColumnSums(1.0, means, np.maximum(squares, 0.0), shift)
    fitted = design.fit(sums, origin)
    fitted.centres[:] = (shift - origin.feature_shift) + means
    matrix.data /= fitted.scales[0, places]
    return _columns(entries_of(matrix), roots, means / fitted.scales[0], fitted), fitted


def mostly_filled(rows: Compressed) -> Bools:
    """Which columns have an entry in most rows."""
    return _filled_shares(rows, np.full(rows.shape[0], 1 / rows.shape[0])) > 0.5


def _filled_shares(matrix: Compressed, shares: Floats) -> Floats:
    of_entries = shares.repeat(np.diff(matrix.indptr))
    return np.asarray(np.bincount(matrix.indices, of_entries, matrix.shape[1]), float)


def _columns(matrix: Floats | Entries, roots: Floats, means: Floats, fitted: LinearMap) -> Columns:
    return Columns(matrix, roots, means, np.sqrt(fitted.stats[0, SQUARES]), fitted.noise[0])
