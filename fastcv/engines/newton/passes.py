"""The passes over the rows that Newton's method makes, for a batch of training sets."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.engines.base import refuse_weightless_rows
from fastcv.folds import CellRound
from fastcv.models.classes import NEVER
from fastcv.models.families.base import Family
from fastcv.models.families.gradients import RUN
from fastcv.models.glm import GLM
from fastcv.models.responses import largest_output
from fastcv.models.solvers.newton import Evaluated
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.runtime.simd import padded
from fastcv.summaries.accumulate import row_effort, summarise
from fastcv.summaries.merge import MergeTree, add_into
from fastcv.summaries.moments import mirrored
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import Summaries

_NO_SPLITS: Ints = np.empty((0, 6), np.int64)
_NO_LABELS = np.empty(0, np.int32)
_SPAN_VALUES = 1 << 20
_SPAN_WORK = 1 << 31  # Multiply-adds between two chances for Ctrl-C.


class _Fits(NamedTuple):
    """What travels to each chunk. The first ``n_own`` fits get their own Hessians.

    If ``n_cells`` is not 0, the next one's curvature weights a summary of each cell.
    """

    coefs: Floats
    ranges: Ints
    class_weights: Floats
    n_own: int = 0
    n_cells: int = 0


class _Sums(NamedTuple):
    """``summaries`` has one for each direction, of each fit that asked."""

    losses: Floats
    gradients: Floats
    summaries: list[Summaries]

    def add(self, other: "_Sums") -> "_Sums":
        summaries = list(map(add_into, self.summaries, other.summaries))
        return _Sums(self.losses + other.losses, self.gradients + other.gradients, summaries)


class TrainingSets:
    """The training sets of ``splits``, if any, and last of all the whole source.

    Attributes
    ----------
    summaries : Summaries
        Of each set, with the rows' own weights.
    means : ndarray
        As `GLM.means`, but under the class weights.
    present : ndarray of shape (sets, outputs)
        The outputs to fit. The others are fixed at their ``levels``, which bar a class.
    """

    def __init__(
        self,
        store: SummaryStore,
        source: Source,
        splits: CellRound | None,
        model: GLM,
        classes: Any,
    ) -> None:
        origin = store.origin
        self.source, self.is_factored = source, store.factored
        self._without_splits = partial(TrainingSets, store, source, None, model, classes)
        self._cells, self._n_cells, self._splits = None, 1, _NO_SPLITS
        if splits is None:
            self.summaries = store.total() if source is store.source else store.summarise(source)
        else:
            self._cells, self._splits = splits.cells, splits.ranges
            self._n_cells = splits.n_cells + (not splits.is_partition)
            tree = store.tree(self._cells, self._n_cells)
            self.summaries = store.split(tree, self._splits, with_total=True)[0]
        self._ranges = np.vstack([self._splits[:, 2:], [-1, self._n_cells, 0, 0]])
        weights = self.summaries.weights
        if not weights.all():
            refuse_weightless_rows(0)

        self.family = model.family(origin.n_targets)
        self.directions, self.means = self.family.directions, model.means(self.summaries)
        class_weights = model.class_weights(self.means, classes)
        self.reader = RowReader(self.family, origin, store.factored, class_weights is not None)
        self.class_weights = np.ones(self.means.shape) if class_weights is None else class_weights
        self.means = self.means * self.class_weights
        self.present, self.levels = bar_absent(self.means > 0)

        # The deviance of large counts needs more digits of the outputs, and gets up to three.
        rarest = self.means.min(axis=1, where=self.means > 0, initial=self.means.max() or 1.0)
        self.information = weights * np.clip(1.0, 1e-6 * rarest, rarest)
        whole = self.summaries.matrices[-1, : origin.n_terms, : origin.n_terms]
        self._whole = whole.T / whole[0, 0] if store.factored else mirrored(whole) / whole[0, 0]

    def whole(self) -> "TrainingSets":
        """The last set by itself."""
        return self if self._cells is None else self._without_splits()

    def null_fits(self) -> Floats:
        """The best coefficients with no slopes."""
        coefs = np.zeros((*self.present.shape, self.summaries.origin.n_terms))
        coefs[:, :, 0] = self.family.null_outputs(np.where(self.means > 0, self.means, 1.0))
        return coefs

    def guess_hessians(self, coefs: Floats) -> list[Summaries]:
        plain = self.summaries
        curvatures = self.family.curvatures((coefs[:, :, 0] + self.levels).T)
        factors = np.sqrt(curvatures) if plain.factored else curvatures
        return [
            Summaries(plain.matrices * each[:, None, None], plain.origin, plain.factored)
            for each in factors
        ]

    def mean_squares(self, coefs: Floats) -> Any:
        products = (coefs.reshape(-1, len(self._whole)) @ self._whole).reshape(coefs.shape)
        return np.abs(np.vecdot(products, products if self.is_factored else coefs).sum(axis=-1))

    def evaluate(self, coefs: Floats, fits: Bools, own: Bools, shares: bool) -> Evaluated:
        n_sets, n_outputs, n_terms = coefs.shape
        ranks = fits + 2 * own
        ranks[-1] += shares
        order = (-ranks).argsort(kind="stable")[: np.count_nonzero(fits)]
        n_own, height = int(np.count_nonzero(own)), len(order) * n_outputs
        stacked = np.zeros((height + height % 2, n_terms))
        stacked[:height] = coefs.take(order, 0).reshape(height, n_terms)
        stacked[:height, 0] += self.levels.take(order, 0).ravel()
        n_cells = self._n_cells * shares
        ranges, class_weights = self._ranges.take(order, 0), self.class_weights.take(order, 0)
        given = _Fits(stacked, ranges, class_weights, n_own, n_cells)

        n_pairs, width = len(self.directions), self.reader.origin.width
        effort = (height + 4) * (2 * n_terms + 100)
        effort += (n_own + shares) * n_pairs * row_effort(n_terms, width)
        span_rows = min(_SPAN_VALUES // (n_pairs + n_outputs * (n_own + 4)), _SPAN_WORK // effort)
        span_rows = max(256, min(span_rows, max(_SPAN_VALUES // width, 16 * width)))
        # A block must repay the summaries that it makes, and the Python that calls its kernels.
        least_rows = max(
            2 * (n_cells + n_own) * n_terms, min(span_rows, self.source.n_rows // 4), RUN
        )
        work = partial(self.reader.sums, given)
        sums = map_rows(self.source, work, _Sums.add, effort, span_rows, least_rows, self._cells)

        losses, gradients = np.zeros(n_sets), np.zeros(coefs.shape)
        losses[order] = sums.losses
        gradients[order] = sums.gradients[:height, :n_terms].reshape(-1, n_outputs, n_terms)
        by_cell, by_fit = sums.summaries[n_own * n_pairs :], sums.summaries[: n_own * n_pairs]
        if self._cells is not None:
            by_cell = [MergeTree(each).split(self._splits, with_total=True)[0] for each in by_cell]
        by_pair = [_stacked(by_fit[pair::n_pairs]) for pair in range(n_pairs if n_own else 0)]
        return Evaluated(losses, gradients, by_cell, by_pair)

    def separates(self, fit: int, move: Floats) -> bool:
        own = _Fits(move, self._ranges[[fit]], self.class_weights[[fit]])
        work: Any = partial(self.reader.extreme_gains, own, self.present[fit])
        effort = 20 * self.reader.origin.width
        setback, gain = map_rows(self.source, work, np.maximum, effort, cells=self._cells)
        return bool(setback < 1e-11 * gain)


def bar_absent(has_weight: Bools) -> tuple[Any, Floats]:
    """Which outputs to fit, and what to add to each. A lone class needs no fit."""
    levels = np.where(has_weight, 0.0, NEVER)
    if has_weight.shape[1] == 2:
        return has_weight.all(axis=1, keepdims=True), levels[:, 1:] - levels[:, :1]
    return has_weight | (has_weight.shape[1] == 1), levels * (has_weight.shape[1] > 1)


def _stacked(parts: list[Summaries]) -> Summaries:
    stored = np.concatenate([part.stored for part in parts])
    return Summaries(stored, parts[0].origin, parts[0].factored)


class RowReader:
    """The work on one block of rows, wherever that is."""

    def __init__(
        self, family: Family, origin: Origin, factored: bool, weighs_classes: bool
    ) -> None:
        self.family, self.origin, self._factored = family, origin, factored
        self.weighs_classes = weighs_classes
        self._unit_origin = origin  # For weights that are in its unit already.
        if origin.weight_unit != 1:
            self._unit_origin = copy.copy(origin)
            self._unit_origin.weight_unit = 1.0
        self.shift = origin.shift.copy()
        self.shift[origin.n_terms :] = 0.0

    def labels(self, table: Table, span: tuple[int, int], cells: Any) -> tuple[Floats, Ints, Ints]:
        """Each row's weight, cell and class. Those that do not matter are empty."""
        own = _NO_LABELS if cells is None else cells[slice(*span)].astype(np.int32, copy=False)
        codes = _NO_LABELS
        if self.weighs_classes:
            codes = largest_output(table.read_targets(*span)).astype(np.int32)
        return table.read_weights(*span, self.origin.weight_unit), np.ascontiguousarray(own), codes

    def sums(self, fits: _Fits, table: Table, spans: Spans, cells: Any) -> _Sums:
        origin, n_fits, n_weighted = self.origin, len(fits.ranges), fits.n_own + (fits.n_cells > 0)
        losses, gradients = np.zeros(n_fits), np.zeros((len(fits.coefs), padded(origin.n_terms)))
        summaries: list[Summaries] = []
        for span in spans:
            piece, labels = table.piece(*span), self.labels(table, span, cells)
            outputs = np.empty((n_weighted * origin.n_targets, span[1] - span[0]))
            rows = (piece.rows, self.shift, *labels)
            self.family.add_gradients(rows, tuple(fits[:3]), (losses, gradients, outputs))
            if n_weighted:
                found = self._summarise(fits, table, span, labels, outputs)
                summaries = list(map(add_into, summaries, found)) if summaries else found
        return _Sums(losses, gradients, summaries)

    def _summarise(
        self, fits: _Fits, table: Table, span: tuple[int, int], labels: Any, outputs: Floats
    ) -> list[Summaries]:
        origin, found = self._unit_origin, []
        rows = table.rows(*span)
        weighted = Table([panel[rows] for panel in table.features], table.targets[rows])
        for fit, own in enumerate(outputs.reshape(-1, origin.n_targets, outputs.shape[1])):
            is_shared = fit == fits.n_own
            weights = _weights(fits, fit, labels, all_cells=is_shared)
            cells = labels[1] if is_shared and len(labels[1]) else None
            n_cells = fits.n_cells if is_shared else 1
            for curvatures in self.family.curvatures(own):
                weighted.weights = curvatures * weights
                found.append(summarise(origin, n_cells, self._factored, weighted, cells))
        return found

    def extreme_gains(
        self, fits: _Fits, present: Bools, table: Table, spans: Spans, cells: Any
    ) -> Floats:
        """The largest setback and the largest gain of any training row, along a move."""
        n_terms, extremes = self.origin.n_terms, np.zeros(2)
        for span in spans:
            weights = _weights(fits, 0, self.labels(table, span, cells), all_cells=False)
            counted = np.flatnonzero(np.broadcast_to(weights, span[1] - span[0]))
            values = read_shifted(table.take(span[0] + counted), self.shift).T
            truth = values[n_terms : n_terms + len(present)][present]
            gains = self.family.gains(fits.coefs[present] @ values[:n_terms], truth)
            extremes = np.maximum(extremes, [-gains.min(initial=0), gains.max(initial=0)])
        return extremes


def _weights(fits: _Fits, fit: int, labels: tuple[Floats, Ints, Ints], all_cells: bool) -> Any:
    """The rows' weights in one fit."""
    weights, cells, codes = labels
    found: Any = weights if len(weights) else 1.0
    if len(codes):
        found = found * fits.class_weights[fit, codes]
    if len(cells) and not all_cells:
        low, stop, resume, high = fits.ranges[fit].tolist()
        found = found * (((low <= cells) & (cells < stop)) | ((resume <= cells) & (cells < high)))
    return found
