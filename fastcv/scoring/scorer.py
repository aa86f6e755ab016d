"""Turn held-out predictions into tallies, whichever engine made them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.table import NO_WEIGHTS, Table
from fastcv.design.origin import Origin
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.functions import apply_function, concatenate, score_single_rows
from fastcv.scoring.losses import add_losses
from fastcv.scoring.metrics import HIT, SQUARED_ERROR, WEIGHT, Metric
from fastcv.scoring.tally import HeldOut, Tally

_NOWHERE = np.empty(0)
_MAX_BATCHES = 256


class ScoringOptions(NamedTuple):
    """What a request needs from the held-out rows.

    ``classes`` are the labels that codes stand for, when classifying. In leave-one-out by rows,
    ``n_batches`` is not 0, and row ``i`` is tallied in "split" ``i % n_batches``.
    """

    metric: Metric
    classes: NDArray[Any] | None
    flat_targets: bool
    predictions: bool = False
    row_moments: bool = False
    row_losses: bool = False
    n_batches: int = 0
    target_moments: bool = False


def count_batches(n_rows: int, choosing: bool) -> int:
    """Batches of rows stand in for folds when candidates are compared under leave-one-out."""
    return min(n_rows, _MAX_BATCHES) if choosing else 1


def codes_from_outputs(outputs: Floats) -> Ints:
    """The class with the largest output, along the last axis. Two classes have one output."""
    return (outputs[..., 0] > 0).astype(np.int8) if outputs.shape[-1] == 1 else outputs.argmax(-1)


class Scorer:
    """Tallies predictions, with weights and targets measured as ``origin`` says."""

    __slots__ = ("k", "loss_unit", "may_lack_weight", "needs_rows", "shift", "wants", "weight_unit")

    def __init__(self, wants: ScoringOptions, origin: Origin) -> None:
        metric, self.wants = wants.metric, wants
        self.shift, self.weight_unit = origin.target_shift, origin.weight_unit
        self.loss_unit = origin.target_unit
        self.may_lack_weight = origin.is_weighted or metric.loss is None
        self.k = 1 if metric.loss is None or metric.loss == HIT else origin.n_targets
        if metric.loss == SQUARED_ERROR:
            self.loss_unit *= self.loss_unit
        elif metric.loss in (HIT, None):
            self.loss_unit = 1.0
        if metric.per_class and wants.classes is not None:
            self.k = len(wants.classes)
        # Otherwise the test rows' summary is enough.
        self.needs_rows = metric.loss != SQUARED_ERROR or wants.predictions or wants.row_moments

    def empty(self, n_splits: int, n_candidates: int) -> Tally:
        return Tally(n_splits, n_candidates, self.k, self.wants.target_moments)

    def batches(self, rows: Ints) -> Ints:
        """The split under which each row is tallied in leave-one-out."""
        return (rows % self.wants.n_batches).astype(np.int32)

    def add_outputs(
        self,
        tally: Tally,
        table: Table,
        span: tuple[int, int],
        splits: Ints,
        outputs: Floats,
        log_odds: Sequence[bool] = (),
        row_losses: Floats | None = None,
    ) -> None:
        """Tally linear models' ``outputs``, measured from the origin, for a span of rows.

        ``splits`` is int32, -1 for a row to skip, or empty for split 0 throughout. ``log_odds``
        has a flag per candidate, or none. A caller that passes ``row_losses`` records them itself.
        """
        wants, metric = self.wants, self.wants.metric
        truth: NDArray[Any] = table.read_targets(*span)
        weights = table.read_weights(*span, self.weight_unit)
        first = table.offset + span[0]
        if wants.row_losses and row_losses is None:
            row_losses = np.empty(len(truth))
            tally.row_losses.append((slice(first, first + len(truth)), row_losses))
        if wants.classes is None and metric.loss is not None:
            self._add(tally, outputs, truth, weights, splits, row_losses)
            if not wants.predictions:
                return

        predicted: NDArray[Any] = outputs.reshape(len(truth), -1, len(self.shift)) + self.shift
        scores = None
        if wants.classes is not None:
            scores = _comparable(predicted, log_odds) if metric.ranks_rows else None
            truth, predicted = codes_from_outputs(truth), codes_from_outputs(predicted)
            if metric.loss is not None:
                self._add_hits(
                    tally, truth[:, None] == predicted, truth, weights, splits, row_losses
                )
                if not wants.predictions:
                    return
            predicted = wants.classes[predicted]
            truth = truth if metric.ranks_rows else wants.classes[truth]
        elif wants.flat_targets:
            truth, predicted = truth[:, 0], predicted[:, :, 0]
        splits = splits if len(splits) else np.zeros(len(truth), np.int32)
        rows: Any = np.flatnonzero(splits >= 0) if splits.min() < 0 else slice(None)
        given = None if table.weights is None else table.read_weights(*span)[rows]
        scores = None if scores is None else scores[rows]
        numbers = np.arange(first, first + len(truth))[rows]
        held = HeldOut(numbers, splits[rows], truth[rows], predicted[rows], given, scores)
        tally.kept[0].append(held)

    def add_held_out(self, tally: Tally, table: Table, held: HeldOut) -> None:
        """Tally an outside estimator's predictions for the rows of ``table``."""
        wants, n_rows = self.wants, table.n_rows
        if wants.metric.loss is not None:
            truth = table.read_targets(0, n_rows)
            weights = table.read_weights(0, n_rows, self.weight_unit)
            row_losses = np.empty(n_rows) if wants.row_losses else None
            if wants.classes is None:
                outputs = held.predicted.reshape(truth.shape) - self.shift
                self._add(
                    tally, outputs.astype(float, "C"), truth, weights, held.splits, row_losses
                )
            else:
                hits = held.predicted == held.truth[:, None]
                self._add_hits(
                    tally, hits, codes_from_outputs(truth), weights, held.splits, row_losses
                )
            if row_losses is not None:
                tally.row_losses.append((held.rows, row_losses))
        if wants.predictions or wants.metric.loss is None:
            tally.kept[0].append(held)

    def _add(
        self,
        tally: Tally,
        outputs: Floats,
        truth: Floats,
        weights: Floats,
        splits: Ints,
        row_losses: Floats | None,
    ) -> None:
        kind, rows = self.wants.metric.loss or 0, _NOWHERE if row_losses is None else row_losses
        sums = (tally.losses, tally.targets, tally.moments)
        add_losses(outputs, truth, self.shift, weights, splits, (kind, self.loss_unit), sums, rows)

    def _add_hits(
        self,
        tally: Tally,
        hits: NDArray[Any],
        codes: Ints,
        weights: Floats,
        splits: Ints,
        row_losses: Floats | None = None,
    ) -> None:
        """Tally losses that are given outright; for a per-class metric, each under its class."""
        k, (n_splits, n_candidates, _) = self.k, tally.losses.shape
        if k > 1:
            own = splits if len(splits) else np.zeros(len(codes), np.int32)
            splits = np.where(own < 0, -1, own * k + codes).astype(np.int32)
        part = Tally(n_splits * k, n_candidates, 1)
        # With this as y, the tally's sum of w * y^2 is each class's sum of squared weights.
        roots = np.sqrt(weights)[:, None] if len(weights) else np.ones((len(hits), 1))
        rows = _NOWHERE if row_losses is None else row_losses
        sums = (part.losses, part.targets, tally.moments)
        add_losses(
            hits.astype(float, "C"), roots, np.zeros(1), weights, splits, (HIT, 1.0), sums, rows
        )
        tally.losses += part.losses.reshape(n_splits, k, n_candidates).swapaxes(1, 2)
        tally.targets += part.targets.reshape(n_splits, k, 3).swapaxes(1, 2)

    def close_round(self, tally: Tally, first_split: int) -> Tally:
        """Apply a metric that is a function, now that each test set's predictions are all in."""
        if self.wants.metric.function is None:
            return tally
        held = concatenate(tally.kept[0])
        n_splits, n_candidates, _ = tally.losses.shape
        tally.kept = [[held] if n_candidates == 1 else []]
        if self.wants.n_batches:
            self._score_each_row(tally, held)
            return tally
        order = np.argsort(held.splits, kind="stable")
        bounds = held.splits[order].searchsorted(np.arange(n_splits + 1))
        for split in range(n_splits):
            rows = order[bounds[split] : bounds[split + 1]]
            if held.weights is None or held.weights[rows].any():
                tally.losses[split, :, 0] = apply_function(
                    self.wants.metric, self.wants.classes, held, rows, first_split + split
                )
                tally.targets[split, WEIGHT] = 1.0
        return tally

    def _score_each_row(self, tally: Tally, held: HeldOut) -> None:
        values, tally.row_losses = score_single_rows(self.wants.metric, held), []
        if values is None:  # As with R², only the pooled predictions have a score.
            tally.losses[0, :, 0] = apply_function(
                self.wants.metric, self.wants.classes, held, slice(None)
            )
            tally.targets[0, WEIGHT] = 1.0
            return
        weights = NO_WEIGHTS if held.weights is None else held.weights / self.weight_unit
        self._add_hits(tally, values, held.splits, weights, held.splits)
        tally.row_losses = [(held.rows, values[:, 0])]


def _comparable(outputs: Floats, log_odds: Sequence[bool]) -> Floats:
    """Outputs that rank rows. Log odds among many classes first lose each row's common term."""
    if outputs.shape[-1] == 1 or not any(log_odds):
        return outputs
    common: Floats = np.logaddexp.reduce(outputs, axis=-1, keepdims=True)
    shifted: Floats = outputs - common * np.array(log_odds)[:, None]
    return shifted
