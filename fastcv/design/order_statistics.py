"""Exact order statistics of every training set, without sorting any of them.

A histogram by cell tells in which bin each answer lies. Those bins are cut again until they hold
one value, or few enough rows to collect. Where cells are nearly as many as rows, as under
leave-one-out, the answers are as large as the columns, so those are held and sorted once.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.histograms import Histogram, Windows, collect_from, count_in
from fastcv.data.range_quantiles import find_ranks, sum_sets
from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.folds.rounds import PairRound, Round
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.threads import parallel_map

_FEWEST_BINS, _MOST_BINS, _ROWS_PER_BIN = 16, 128, 4
_MOST_HELD = 1 << 21  # Weights in a histogram, or values collected from chunks.
_SAMPLED_ROWS = 63
_ROUNDING = 1e-10  # Of a sum of weights.


def training_medians(source: Source, splits: Round | None, columns: Ints) -> Floats:
    """Each set's medians (sets, columns), as in `training_values`; NaN where it has no value.

    Whole weights act as repeated rows.
    """
    either_side = 0.5 + np.array([-_ROUNDING, _ROUNDING])
    middle = training_values(source, splits, columns, lambda seen, _: seen[..., None] * either_side)
    with np.errstate(invalid="ignore"):
        medians = (middle[..., 0] + middle[..., 1]) / 2
    return np.where(middle[..., 0] == np.inf, np.nan, medians)


def training_values(
    source: Source,
    splits: Round | None,
    columns: Ints,
    places: Callable[[Floats, Floats], Floats],
    are_ends: bool = False,
) -> Floats:
    """Order statistics of some features, in each split's training rows and then in all rows.

    ``places(observed, missing)`` gets each set's weight (sets, columns) of numbers and of NaN, and
    returns cumulative weights (sets, columns, r). For each, the result has the least value whose
    cumulative weight exceeds it: -inf for a negative place, and inf if there is none. Without
    weights, place k gives ``sorted(values)[k]``. If the places ``are_ends``, the rows have no
    weights, and only first and last values are wanted.
    """
    features, order = np.unique(np.asarray(columns, np.int64), return_inverse=True)
    if len(features) < len(columns):
        raise ValueError("A column is listed twice.")
    parts = [
        (_Held if sets.are_many or not len(features) else _Ends if are_ends else _Binned)(sets)
        for sets in _sets_of(source.select(features.tolist()), splits)
    ]
    observed = np.concatenate([part.observed for part in parts], axis=1)
    missing = np.concatenate([part.missing for part in parts], axis=1)
    # Here the features come first, in their own order.
    wanted = np.asarray(places(observed[order].T, missing[order].T), float)
    wanted = wanted.swapaxes(0, 1)[order.argsort()]
    values = np.where(wanted < 0, -np.inf, np.inf)
    wanted[(wanted < 0) | (wanted >= observed[..., None])] = np.nan
    shares = (np.split(each, len(parts), axis=1) for each in (wanted, values))
    for part, own_places, own_values in zip(parts, *shares, strict=True):
        part.find(own_places, own_values)
    return values[order].swapaxes(0, 1)


class _Sets(NamedTuple):
    """Sets of a source's rows, each two ranges of cells. The last cell is also called -1."""

    source: Source
    cells: Any
    n_cells: int
    ranges: Ints

    @property
    def are_many(self) -> bool:
        return self.source.n_rows < self.n_cells * _FEWEST_BINS * _ROWS_PER_BIN


def _sets_of(source: Source, splits: Round | None) -> list[_Sets]:
    if splits is None:
        return [_Sets(source, None, 1, np.array([[0, 1, 0, 0]]))]
    if isinstance(splits, PairRound):
        return _sets_of(source.take(np.sort(splits.train)), None) + _sets_of(source, None)
    n_cells = splits.n_cells + 1
    ranges = np.vstack([splits.ranges[:, 2:], [0, n_cells, 0, 0]], dtype=np.int64)
    return [_Sets(source, splits.cells, n_cells, ranges)]


class _Binned:
    """Narrows down by passes. ``observed`` and ``missing`` have a weight by feature and set."""

    def __init__(self, sets: _Sets) -> None:
        self._sets, self._windows = sets, _whole_columns(sets.source)
        self._histogram, self._cumulative = self._count(self._windows)
        self.observed = self._cumulative[:, -1]
        self.missing = sum_sets(self._histogram.missing, sets.ranges)

    def _count(self, windows: Windows) -> tuple[Histogram, Floats]:
        """The histogram, and its cumulative weights by window, bin and set."""
        source, cells, n_cells, ranges = self._sets
        room = min(source.n_rows // _ROWS_PER_BIN, _MOST_HELD // len(windows.low)) // n_cells
        n_bins = max(_FEWEST_BINS, min(room, _MOST_BINS))
        histogram = count_in(source, cells, n_cells, windows, n_bins)
        sums = sum_sets(histogram.weights, ranges)
        return histogram, sums.reshape(-1, n_bins, len(ranges)).cumsum(axis=1)

    def find(self, places: Floats, values: Floats) -> None:
        """Set ``values`` (features, sets, r) wherever the place is not NaN."""
        source = self._sets.source
        # In memory a pass is cheap, and sorting is not.
        most_rows = source.n_rows * source.n_features // 8 if type(source) is Table else _MOST_HELD
        windows, histogram, cumulative = self._windows, self._histogram, self._cumulative
        asked = np.argwhere(~np.isnan(places)).T
        window, left = asked[0], places[*asked]
        while True:
            n_bins = cumulative.shape[1]
            bins, left = _find_bins(cumulative[window, :, asked[1]], left)
            bins += window * n_bins
            values[*asked] = histogram.least[bins]
            is_open = histogram.least[bins] < histogram.most[bins]
            if not is_open.any():
                return
            asked, left = asked[:, is_open], left[is_open]
            bins, window = np.unique(bins[is_open], return_inverse=True)
            features = windows.features[bins // n_bins]
            windows = Windows.between(features, histogram.least[bins], histogram.most[bins])
            if histogram.n_rows[bins].sum() <= most_rows:
                values[*asked] = self._among_collected(windows, window, asked[1], left)
                return
            histogram, cumulative = self._count(windows)

    def _among_collected(
        self, windows: Windows, window: Ints, sets: Ints, places: Floats
    ) -> Floats:
        source, cells, n_cells, ranges = self._sets
        own_windows, own_cells, values, weights = collect_from(source, cells, windows)
        distinct, ranks = np.unique(values, return_inverse=True)
        # Each window gets cells of its own, so that one search serves them all.
        keys = own_windows.astype(np.int64) * n_cells + own_cells.astype(np.int64) % n_cells
        own_ranges = ranges[sets] + window[:, None] * n_cells
        return distinct[find_ranks(ranks, keys, weights.copy(), own_ranges, places)]


def _whole_columns(source: Source) -> Windows:
    """A window over each feature, centred on a sample's median, where any heavy tie will be."""
    sample = source.sample()
    sample = sample.take(np.linspace(0, sample.n_rows - 1, _SAMPLED_ROWS).astype(np.int64))
    values, features = sample.read_features(0, sample.n_rows), np.arange(source.n_features)
    values[~np.isfinite(values)] = np.nan
    values.sort(axis=0)
    places = np.outer([0.1, 0.5, 0.9], np.isfinite(values).sum(axis=0)).astype(np.int64)
    low, centre, high = np.nan_to_num(values[places, features])
    endless = np.full(len(features), np.inf)
    return Windows(features, -endless, endless, centre, high / 2 - low / 2)


def _find_bins(cumulative: Floats, places: Floats) -> tuple[Ints, Floats]:
    """For each line of cumulative weights, the bin that holds its place, and the place in that."""
    bins = (cumulative <= places[:, None]).sum(axis=1)
    bins = np.minimum(bins, cumulative.argmax(axis=1))  # Rounding must not lead out of the set.
    return bins, places - np.where(bins > 0, cumulative[np.arange(len(bins)), bins - 1], 0)


class _Ends:
    """As `_Binned`, for the least and the greatest values, which one pass finds."""

    def __init__(self, sets: _Sets) -> None:
        work, effort = partial(_ends_by_cell, sets.n_cells), 8 * sets.source.n_features
        by_cell = map_rows(sets.source, work, _merge_ends, effort, cells=sets.cells)
        own = (by_cell[np.r_[a:b, c:d]] for a, b, c, d in sets.ranges)
        by_set = np.array([reduce(_merge_ends, each) for each in own]).transpose(1, 2, 0)
        self._least, self._most, self.observed, self.missing = by_set

    def find(self, places: Floats, values: Floats) -> None:
        np.copyto(values, self._least[..., None], where=places < 1)
        np.copyto(values, self._most[..., None], where=places >= 1)


def _ends_by_cell(n_cells: int, table: Table, spans: Spans, cells: Any) -> Floats:
    """Of shape (cells, 4, features): the least, the greatest, and the counts of numbers and NaN."""
    found = np.zeros((n_cells, 4, table.n_features))
    found[:, :2] = np.nan
    for start, stop in spans:
        values = table.read_features(start, stop)
        labels = np.zeros(len(values), int) if cells is None else cells[start:stop].astype(int)
        for cell in np.unique(labels):
            # NumPy reduces short rows slowly.
            own = np.asarray(values[labels == cell], order="F" if table.n_features < 16 else "C")
            n_missing = np.isnan(own).sum(axis=0)
            ends = np.fmin.reduce(own), np.fmax.reduce(own), len(own) - n_missing, n_missing
            found[cell] = _merge_ends(found[cell], np.array(ends))
    return found


def _merge_ends(first: Floats, second: Floats) -> Floats:
    merged = first + second
    merged[..., 0, :] = np.fmin(first[..., 0, :], second[..., 0, :])
    merged[..., 1, :] = np.fmax(first[..., 1, :], second[..., 1, :])
    return merged


class _Held:
    """As `_Binned`, for columns that are held whole."""

    def __init__(self, sets: _Sets) -> None:
        n_rows, self._ranges = sets.source.n_rows, sets.ranges
        table = sets.source if type(sets.source) is Table else sets.source.gather(np.arange(n_rows))
        weights = np.ones(n_rows) if table.weights is None else table.read_weights(0, n_rows)
        cells = np.zeros(n_rows) if sets.cells is None else sets.cells[0:n_rows]
        self._cells, self._weights = cells.astype(np.int64) % sets.n_cells, weights
        self._columns = table.read_features(0, n_rows).T
        self.observed, self.missing = np.empty((2, table.n_features, len(sets.ranges)))
        for feature, is_missing in enumerate(np.isnan(self._columns, order="C")):
            for sums, counts in (self.observed, ~is_missing), (self.missing, is_missing):
                by_cell: Any = np.bincount(self._cells, weights * counts, sets.n_cells)
                sums[feature] = sum_sets(by_cell, sets.ranges)

    def find(self, places: Floats, values: Floats) -> None:
        parallel_map(lambda at: self._find(at, places[at], values[at]), range(len(places)))

    def _find(self, feature: int, places: Floats, values: Floats) -> None:
        is_asked = ~np.isnan(places)
        if not is_asked.any():
            return
        rows = np.flatnonzero(~np.isnan(self._columns[feature]) & (self._weights > 0))
        column, weights = self._columns[feature, rows], self._weights[rows]
        candidates = _candidates(column, weights, places, self.observed[feature])
        ranks, ranges = candidates.searchsorted(column), self._ranges[is_asked.nonzero()[0]]
        found = find_ranks(ranks, self._cells[rows], weights, ranges, places[is_asked])
        values[is_asked] = candidates[found]


def _candidates(column: Floats, weights: Floats, places: Floats, totals: Floats) -> Floats:
    """The distinct values that could be an answer, which are few if the sets leave out few rows.

    No set has more weight below its answer than the whole column has, nor more above it.
    """
    order = column.argsort()
    up_to, from_top = weights[order].cumsum(), weights[order[::-1]].cumsum()
    runs, slack = [], _ROUNDING * totals
    for own in places.T:
        first = up_to.searchsorted(np.fmin.reduce(own - slack))
        n_above = from_top.searchsorted(np.fmin.reduce(totals - own - slack))
        runs.append(order[first : len(order) - n_above])
    return np.unique(column[np.concatenate(runs)])
