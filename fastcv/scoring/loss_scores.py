"""Scores and standard errors from the sums of a loss."""

from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds import Folds
from fastcv.runtime.compile import Floats
from fastcv.runtime.lazy import lazy
from fastcv.scoring.losses import (
    COMPILED_LOSSES,
    COUNT,
    LOSS_SQUARES,
    LOSS_SUM,
    SUM_OF_SQUARES,
    WEIGHT,
    WEIGHT_SQUARES,
    squared_error,
)
from fastcv.scoring.metrics import Metric, mean_loss, r2
from fastcv.scoring.scorer import ScoringOptions
from fastcv.scoring.scores import Scores, error_of_mean, freedom_of_mean
from fastcv.scoring.tally import LossSums


def refuse_weightless_tests() -> None:
    raise InputError(
        "sample_weight is zero for every test row, so there is nothing to score. "
        "Drop the rows of zero weight, and make the folds from the rest."
    )


class LossScores(Scores):
    """``recentred``, if given, replaces the sums of y: about each split's own mean, and all's."""

    def __init__(
        self,
        metric: Metric,
        sums: LossSums,
        options: ScoringOptions,
        loss_unit: float,
        folds: Folds,
        recentred: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.name, self.greater_is_better = metric.name, metric.greater_is_better
        self.bounds, self.has_targets = metric.bounds, not options.flat_targets
        self._metric, self._sums, self._folds = metric, sums, folds
        self._options, self._loss_unit = options, loss_unit
        self._losses, self._counted = sums.losses, slice(None)
        self._own_targets, self._targets = recentred or (sums.targets, sums.targets)
        if 0.0 in sums.targets[:, WEIGHT, 0].tolist():
            self._leave_out_weightless()
        self._is_pooled = metric.pooled or options.max_slots > 0
        if metric.loss not in COMPILED_LOSSES and not np.isfinite(self._losses).all():
            raise InputError(f"metric={metric.name!r} needs {metric.requires}. Use another metric.")

    def _leave_out_weightless(self) -> None:
        counted: Any = self._targets[:, WEIGHT].any(axis=1)
        if not counted.any():
            refuse_weightless_tests()
        self._counted, self._losses = counted, self._losses[counted]
        self._own_targets, self._targets = self._own_targets[counted], self._targets[counted]

    def _rooted(self, scores: Floats) -> Floats:
        return np.sqrt(scores) if self._metric.root else scores

    def _unrooted_by_split(self) -> Floats:
        """(splits, candidates, targets)"""
        return self._metric.finish(self._losses, self._own_targets)

    def _pooled_by_target(self) -> Floats:
        losses, targets = self._losses, self._targets
        if len(losses) > 1:
            losses, targets = losses.sum(axis=0, keepdims=True), targets.sum(axis=0, keepdims=True)
        return self._rooted(self._metric.finish(losses, targets)[0])

    @lazy
    def by_target(self) -> Floats:
        if self._is_pooled or len(self._losses) == 1:
            return self._pooled_by_target()
        scores = self._unrooted_by_split()
        return self._rooted(np.add.reduce(scores) / len(scores))

    @lazy
    def pooled(self) -> float:
        return float(self._pooled_by_target().mean())

    @lazy
    def by_split(self) -> Floats | None:
        if self._options.max_slots:
            return None
        by_target = self._rooted(self._unrooted_by_split()).T
        counted: Floats = by_target[0] if len(by_target) == 1 else by_target.mean(axis=0)
        if self._losses is self._sums.losses:  # All splits count.
            return counted
        scores = np.full(self._sums.losses.shape[1::-1], np.nan)
        scores[:, self._counted] = counted
        return scores

    @lazy
    def by_row(self) -> Floats | None:
        parts = self._sums.row_losses
        if self._metric.pooled or not parts:
            return None
        losses = np.empty((self._folds.n_rows, 1, 1))
        for rows, values in parts:
            losses[rows, 0, 0] = values
        return self._rooted(self._metric.finish(losses, np.ones((1, 3, 1)))[:, 0, 0])

    @lazy
    def influences(self) -> Floats:
        influences: Floats = self._influences_by_target().mean(axis=2).T
        return influences

    def _influences_by_target(self) -> Floats:
        """(splits, candidates, targets)"""
        count = len(self._losses)
        if self._is_pooled and count > 1:
            with np.errstate(divide="ignore", invalid="ignore"):
                sums = _sum_of_others(self._losses), _sum_of_others(self._targets)
                others = self._rooted(self._metric.finish(*sums))
            return count * self.by_target - (count - 1) * others
        scores = self._unrooted_by_split()
        if not self._metric.root:
            return scores
        # The root's tangent at the mean. A split's own root would be biased low if it is small.
        roots = self.by_target
        return (roots + np.divide(scores, roots, out=np.zeros_like(scores), where=roots > 0)) / 2

    @lazy
    def std_error(self) -> Floats:
        if self._options.row_moments:
            return self._error_from_rows(0, self._mean_losses().mean(axis=1), self.score)
        return error_of_mean(self.influences, self._folds.n_repeats)

    @lazy
    def freedom(self) -> int:
        if self._options.row_moments:
            return max(1, int(self._sums.moments[COUNT, 0, 0]) // self._folds.n_repeats - 1)
        return freedom_of_mean(len(self._losses), self._folds.n_repeats)

    @lazy
    def unexplained(self) -> Floats:
        if self._metric.loss not in COMPILED_LOSSES:
            return np.full(len(self.score), np.nan)
        losses, targets = (
            sums.sum(axis=0, keepdims=True) for sums in (self._losses, self._targets)
        )
        if self._metric.loss is not squared_error:
            losses = losses * mean_loss(losses, targets)
        shares: Floats = np.fmin.reduce(np.sqrt(np.abs(1 - r2(losses, targets)[0])), axis=1)
        return shares

    def std_error_by_target(self) -> Floats:
        n_targets = self.by_target.shape[1]
        if n_targets == 1:
            return self.std_error[:, None]
        if not self._options.row_moments:
            values = self._influences_by_target().transpose(1, 2, 0)
            return error_of_mean(values, self._folds.n_repeats)
        means, scores = self._mean_losses().T, self.by_target.T
        return np.column_stack(
            [self._error_from_rows(1 + t, means[t], scores[t]) for t in range(n_targets)]
        )

    def _mean_losses(self) -> Floats:
        """(candidates, k), over all rows. A class that was never tested has 0."""
        weights = self._targets[:, WEIGHT].sum(axis=0)
        means: Floats = self._losses.sum(axis=0) / np.where(weights > 0, weights, 1)
        return means

    def _error_from_rows(self, place: int, means: Floats, scores: Floats) -> Floats:
        """``place`` is 0 for the mean over the targets, or 1 plus a target's number."""
        metric, moments = self._metric, self._sums.moments
        loss_squares, loss_sum = moments[[LOSS_SQUARES, LOSS_SUM], :, place]
        weight_squares, count = moments[[WEIGHT_SQUARES, COUNT], 0, 0]
        weights, unit = self._targets[:, WEIGHT].sum(axis=0), self._loss_unit
        if count < 2:
            return np.full(len(means), np.nan)
        if metric.per_class:
            seen = weights > 0
            shares = self._mean_losses()[:, seen]
            effective = weights[seen] ** 2 / self._targets[:, SUM_OF_SQUARES, seen].sum(axis=0)
            variances = (shares * (1 - shares) / effective).sum(axis=1) / seen.sum() ** 2
        else:
            scaled = means / unit
            squares = loss_squares - 2 * scaled * loss_sum + scaled**2 * weight_squares
            variances = np.maximum(0, squares) * count / (count - 1) / weights[0] ** 2
        errors: Floats = np.sqrt(self._folds.n_repeats * variances) * unit
        if metric.root or metric.finish is r2:  # Through the metric's slope.
            relative = np.divide(errors, means, out=np.zeros_like(errors), where=means > 0)
            errors = relative * (scores / 2 if metric.root else 1 - scores)
        return errors


def _sum_of_others(values: Floats) -> Floats:
    """For each entry on the first axis, the sum of the rest, without subtracting."""
    others = np.zeros_like(values)
    others[1:] = values[:-1].cumsum(axis=0)
    others[:-1] += values[:0:-1].cumsum(axis=0)[::-1]
    return others
