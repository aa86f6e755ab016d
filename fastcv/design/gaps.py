"""Which numeric features have missing values, and what fills them in one training set."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.order_statistics import training_medians
from fastcv.runtime.compile import Bools, Floats, Ints

_SPAN_VALUES = 1 << 16
_N_TYPICAL = 31


class Gaps(NamedTuple):
    """Per feature: whether any value is missing, and a typical one, which is NaN if all are."""

    has_missing: Bools
    typical: Floats

    def merge(self, later: "Gaps") -> "Gaps":
        typical = np.where(np.isnan(self.typical), later.typical, self.typical)
        return Gaps(self.has_missing | later.has_missing, typical)


def find_gaps(source: Source, numeric: Ints) -> Gaps:
    """One pass over the ``numeric`` features. The others get no gaps, and zero as typical."""
    gaps = Gaps(np.zeros(source.n_features, bool), np.zeros(source.n_features))
    found = source.select(numeric.tolist()).reduce(_gaps_of, Gaps.merge)
    gaps.has_missing[numeric] = found.has_missing
    gaps.typical[numeric] = np.where(np.isfinite(found.typical), found.typical, 0.0)
    return gaps


def _gaps_of(table: Table, _: Any) -> Gaps:
    gaps = Gaps(np.zeros(table.n_features, bool), np.full(table.n_features, np.nan))
    spaced = np.linspace(0, table.n_rows - 1, min(_N_TYPICAL, table.n_rows)).astype(np.int64)
    gaps.typical[:] = _middle(table.take(spaced).read_features(0, len(spaced)))
    for panel, own in _panels(table):
        has_missing, typical = gaps.has_missing[own], gaps.typical[own]
        for span in table.spans(step=max(1, _SPAN_VALUES // panel.shape[1])):
            values = panel[table.rows(*span)]
            if values.dtype.kind == "f" and np.isnan(values.min()):
                has_missing |= np.isnan(values).any(axis=0)
            if (is_unknown := np.isnan(typical)).any():
                typical[is_unknown] = _middle(values[:, is_unknown])
            elif has_missing.all() or values.dtype.kind != "f":
                break
    return gaps


def _middle(values: NDArray[Any]) -> Floats:
    """One of the middle values of each column's numbers; NaN if it has none."""
    places = np.count_nonzero(~np.isnan(values), axis=0) // 2
    middle: Floats = np.sort(values, axis=0)[places, np.arange(values.shape[1])]
    return middle


def _panels(table: Table) -> Iterator[tuple[Any, slice]]:
    first = 0
    for panel in table.features:
        yield panel, slice(first, first + panel.shape[1])
        first += panel.shape[1]


def learn_fills(source: Source, numeric: Ints, statistic: str) -> Floats:
    """`Expansion.fills`: the "mean" or "median" of each numeric feature; 0 if it has no value."""
    fills, rows = np.full(source.n_features, np.nan), source.select(numeric.tolist())
    if statistic == "median":
        (found,) = training_medians(source, None, numeric)
    else:
        span_rows = max(1 << 12, 8 * _SPAN_VALUES // max(len(numeric), 1))
        sums, weights = map_rows(rows, _sum_observed, operator.add, 20 * len(numeric), span_rows)
        found = sums / np.where(weights > 0, weights, np.nan)
    fills[numeric] = np.where(np.isfinite(found), found, 0.0)
    return fills


def _sum_observed(table: Table, spans: Spans, _: Any) -> Floats:
    """Each feature's weighted sum, and the weight of the rows in which it has a value."""
    sums = np.zeros((2, table.n_features))
    for span in spans:
        weights = table.read_weights(*span)
        for panel, own in _panels(table):
            values = panel[table.rows(*span)]
            is_observed = ~np.isnan(values)
            parts = np.where(is_observed, values, np.float64(0)), is_observed
            with np.errstate(over="ignore", invalid="ignore"):  # The fit names such values.
                sums[:, own] += [weights @ p if len(weights) else p.sum(axis=0) for p in parts]
    return sums
