"""Every candidate's scores and their uncertainty, from a tally."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.source import Source
from fastcv.errors import InputError
from fastcv.folds import Folds
from fastcv.runtime.compile import Floats
from fastcv.runtime.lazy import lazy
from fastcv.scoring.functions import apply_function, concatenate
from fastcv.scoring.losses import COUNT, LOSS_SQUARES, LOSS_SUM, WEIGHT_SQUARES
from fastcv.scoring.metrics import SUM_OF_SQUARES, WEIGHT
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import HeldOut, Tally
from fastcv.scoring.target_sums import spreads_cancel, sum_again


def uses_row_losses(folds: Folds) -> bool:
    """Whether the spread of the folds says too little about the error of their mean."""
    return folds.stratified or len(folds) == folds.n_repeats


class Scores:
    """Arrays have the candidates first. In leave-one-out, "splits" are batches of rows."""

    _own_targets: Floats | None = None  # Sums about each split's own mean, where those are needed.

    def __init__(self, tally: Tally, scorer: Scorer, folds: Folds, source: Source) -> None:
        self.tally, self.folds, self.wants = tally, folds, scorer.wants
        self.metric, self._loss_unit = scorer.wants.metric, scorer.loss_unit
        if self.metric.reads_spread and not self.wants.n_batches and spreads_cancel(tally.targets):
            self._own_targets, tally.targets = sum_again(source, folds, scorer, tally.targets)
        self._losses, self._targets = tally.losses, tally.targets
        self._counted: Any = slice(None)
        if scorer.may_lack_weight and not tally.targets[:, WEIGHT].all():
            # A test set of zero weight is absent.
            self._counted = tally.targets[:, WEIGHT].any(axis=1)
            self._losses, self._targets = tally.losses[self._counted], tally.targets[self._counted]
            if len(self._losses) == 0:
                raise InputError(
                    "sample_weight is zero for every test row, so there is nothing to score. "
                    "Drop the rows of zero weight, and make the folds from the rest."
                )
        self._is_pooled = self.metric.pooled or self.wants.n_batches > 0

    def _finish(self, losses: Floats, targets: Floats) -> Floats:
        """Scores (sets, candidates, targets), before any root."""
        if not self.metric.per_class:
            return self.metric.finish(losses, targets)
        weights = targets[:, WEIGHT, None]
        shares = np.divide(losses, weights, out=np.zeros_like(losses), where=weights > 0)
        means: Floats = shares.sum(axis=2, keepdims=True) / np.maximum(
            1, (weights > 0).sum(2, keepdims=True)
        )
        return means

    def _rooted(self, scores: Floats) -> Floats:
        return np.sqrt(scores) if self.metric.root else scores

    def _by_split_and_target(self) -> Floats:
        own = self._targets if self._own_targets is None else self._own_targets[self._counted]
        return self._rooted(self._finish(self._losses, own))

    def _pooled_by_target(self) -> Floats:
        losses, targets = self._losses, self._targets
        if len(losses) > 1:
            losses, targets = losses.sum(axis=0, keepdims=True), targets.sum(axis=0, keepdims=True)
        return self._rooted(self._finish(losses, targets)[0])

    @lazy
    def by_target(self) -> Floats:
        """(candidates, targets)"""
        if self._is_pooled or len(self._losses) == 1:
            return self._pooled_by_target()
        scores = self._finish(self._losses, self._targets)
        return self._rooted(np.add.reduce(scores) / len(scores))

    @property
    def target_scores(self) -> Floats | None:
        """``by_target``, if y has two dimensions and the metric scores each column."""
        return None if self.wants.flat_targets or self.metric.loss is None else self.by_target

    @property
    def score(self) -> Floats:
        by_target = self.by_target
        return by_target[:, 0] if by_target.shape[1] == 1 else by_target.mean(axis=1)

    @lazy
    def pooled(self) -> float:
        """For the one candidate."""
        if self.metric.function is None:
            return float(self._pooled_by_target().mean())
        held = concatenate([part for kept in self.tally.kept for part in kept])
        return apply_function(self.metric, self.wants.classes, held, slice(None))[0]

    def settle(self) -> None:
        """Work out now whatever needs the held-out rows, which may be views of the user's y."""
        _ = self.pooled, self.predictions
        self.tally.kept = []

    @lazy
    def by_split(self) -> Floats | None:
        """(candidates, splits); NaN for a test set of zero weight. None in leave-one-out."""
        if self.wants.n_batches:
            return None
        by_target = self._by_split_and_target().T
        counted: Floats = by_target[0] if len(by_target) == 1 else by_target.mean(axis=0)
        if self._losses is self.tally.losses:
            return counted
        scores = np.full(self.tally.losses.shape[1::-1], np.nan)
        scores[:, self._counted] = counted
        return scores

    @lazy
    def by_row(self) -> Floats | None:
        """For the one candidate, in leave-one-out."""
        parts = self.tally.row_losses
        if self.metric.pooled or not parts:
            return None
        if len(parts) == 1 and isinstance(parts[0][0], slice):
            return self._rooted(parts[0][1])
        losses = np.empty(self.folds.n_rows)
        for rows, values in parts:
            losses[rows] = values
        return self._rooted(losses)

    @lazy
    def influences(self) -> Floats:
        """Jackknife pseudo-values (splits, candidates, targets); for a mean, the fold scores.

        They give pooled metrics, too, a value per split whose spread measures the score's.
        """
        losses, targets, count = self._losses, self._targets, len(self._losses)
        if not (self._is_pooled or self.metric.root) or count == 1:
            return self._rooted(self._finish(losses, targets))
        if self._is_pooled:
            with np.errstate(divide="ignore", invalid="ignore"):
                others = self._finish(_sum_of_others(losses), _sum_of_others(targets))
        else:
            others = _sum_of_others(self._finish(losses, targets)) / (count - 1)
        return count * self.by_target - (count - 1) * self._rooted(others)

    @lazy
    def std_error(self) -> Floats:
        """NaN where nothing measures it: a function's score on a single split."""
        if self._has_row_moments:
            return self._error_from_rows(0, self._mean_losses().mean(axis=1), self.score)
        if self.metric.pooled:  # The scores of small folds swing far more than the pooled one.
            return self._error_from_splits(self.influences.mean(axis=2).T)
        assert self.by_split is not None
        return self._error_from_splits(self.by_split[:, self._counted])

    def std_error_by_target(self) -> Floats:
        """(candidates, targets), as each target would have alone."""
        n_targets = self.by_target.shape[1]
        if n_targets == 1:
            return self.std_error[:, None]
        if self._has_row_moments:
            means, scores = self._mean_losses().T, self.by_target.T
            each = (self._error_from_rows(1 + t, means[t], scores[t]) for t in range(n_targets))
            return np.column_stack(list(each))
        by_split = self._by_split_and_target()
        values = self.influences if self.metric.pooled else by_split
        return self._error_from_splits(values.transpose(1, 2, 0))

    @property
    def _has_row_moments(self) -> bool:
        return self.wants.n_batches > 0 or (self.wants.row_moments and self.metric.loss is not None)

    def _mean_losses(self) -> Floats:
        """(candidates, k), over all rows. A class that was never tested has 0."""
        weights = self._targets[:, WEIGHT].sum(axis=0)
        means: Floats = self._losses.sum(axis=0) / np.where(weights > 0, weights, 1)
        return means

    def _error_from_splits(self, scores: Floats) -> Floats:
        n_splits = scores.shape[-1]
        if n_splits < 2:
            return np.full(scores.shape[:-1], np.nan)
        unit = np.maximum(np.abs(scores).max(axis=-1, keepdims=True), 1e-300)  # Against overflow.
        spread = (scores / unit).std(axis=-1, ddof=1) * unit[..., 0]
        # Repeats test the same rows again, so they do not shrink the error.
        errors: Floats = spread / np.sqrt(max(1.0, n_splits / self.folds.n_repeats))
        return errors

    def _error_from_rows(self, place: int, means: Floats, scores: Floats) -> Floats:
        """``place`` is 0 for the mean over the targets, or 1 plus a target's number."""
        loss_squares, loss_sum = self.tally.moments[[LOSS_SQUARES, LOSS_SUM], :, place]
        weight_squares, count = self.tally.moments[[WEIGHT_SQUARES, COUNT], 0, 0]
        repeats, weights = self.folds.n_repeats, self._targets[:, WEIGHT].sum(axis=0)
        if count < 2:
            return np.full(len(means), np.nan)
        if self.metric.per_class:
            seen = weights > 0
            shares = self._mean_losses()[:, seen]
            effective = weights[seen] ** 2 / self._targets[:, SUM_OF_SQUARES, seen].sum(axis=0)
            variances = (shares * (1 - shares) / effective).sum(axis=1) / seen.sum() ** 2
        else:
            scaled = means / self._loss_unit
            spread = loss_squares - 2 * scaled * loss_sum + scaled**2 * weight_squares
            variances = np.maximum(0, spread) * count / (count - 1) / weights[0] ** 2
        errors: Floats = np.sqrt(repeats * variances) * self._loss_unit
        if self.metric.root or self.metric.reads_spread:  # Through the metric's slope.
            relative = np.divide(errors, means, out=np.zeros_like(errors), where=means > 0)
            errors = relative * (scores / 2 if self.metric.root else 1 - scores)
        return errors

    @lazy
    def predictions(self) -> NDArray[Any] | None:
        """For the one candidate: NaN where a row is never tested; a leading axis for repeats."""
        if not self.wants.predictions:
            return None
        rounds, placed, layer = self.tally.kept, list[tuple[int, HeldOut]](), 0
        tested = np.zeros((self.folds.n_repeats, self.folds.n_rows), bool)
        for parts in rounds:
            is_repeat = len(rounds) == len(tested)
            if placed and (is_repeat or any(tested[layer][held.rows].any() for held in parts)):
                layer += 1
            for held in parts:
                tested[layer][held.rows] = True
                placed.append((layer, held))
        dtype = np.result_type(*{held.predicted.dtype for _, held in placed})
        if not tested.all() and dtype.kind != "f":
            dtype = np.dtype(float if dtype.kind in "iu" and self.wants.classes is None else object)
        predictions = np.empty((*tested.shape, *placed[0][1].predicted.shape[2:]), dtype)
        if not tested.all():
            predictions[:] = np.nan
        for layer, held in placed:
            predictions[layer][held.rows] = held.predicted[:, 0]
        return predictions if len(predictions) > 1 else predictions[0]


def _sum_of_others(values: Floats) -> Floats:
    """For each entry on the first axis, the sum of the rest, without subtracting."""
    others = np.zeros_like(values)
    others[1:] = values[:-1].cumsum(axis=0)
    others[:-1] += values[:0:-1].cumsum(axis=0)[::-1]
    return others
