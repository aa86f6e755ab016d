"""Scores and standard errors of a metric that is a function of a whole test set."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.folds import Folds
from fastcv.models.responses import CLASS, VALUE
from fastcv.runtime.compile import Floats
from fastcv.runtime.lazy import lazy
from fastcv.scoring.held_out import HeldOut, concatenate
from fastcv.scoring.loss_scores import refuse_weightless_tests
from fastcv.scoring.metrics import Metric
from fastcv.scoring.scorer import ScoringOptions
from fastcv.scoring.scores import Scores, error_of_mean, freedom_of_mean

# The jackknife calls the function once per batch, on nearly all rows.
_FEWEST_BATCHES, _MOST_BATCHES, _JACKKNIFE_ROWS = 20, 256, 1 << 20


class FunctionScores(Scores):
    """The score is the mean over the splits or, if each tests a single row, the pooled one.

    Give it each round with `add_round`, and then call `finish`.
    """

    def __init__(
        self, metric: Metric, options: ScoringOptions, folds: Folds, are_single_rows: bool
    ) -> None:
        self.name, self.greater_is_better = metric.name, metric.greater_is_better
        self.bounds = metric.bounds
        self.has_targets = metric.per_target and not options.flat_targets
        self._metric, self._options, self._folds = metric, options, folds
        self._is_pooled = are_single_rows
        self._by_split: list[Floats | None] = []  # (candidates, targets), or None for no weight.
        self._held: list[HeldOut] = []

    def add_round(self, held: HeldOut, n_splits: int, is_kept: bool) -> None:
        """``is_kept`` says that `pooled` is wanted, which needs all rounds' rows at once."""
        if is_kept or self._is_pooled:
            self._held.append(held)
        if self._options.max_slots:
            return
        order = np.argsort(held.slots, kind="stable")
        for rows in np.split(order, held.slots[order].searchsorted(np.arange(1, n_splits))):
            part = held.take(rows)
            self._by_split.append(self._apply(part) if _has_weight(part) else None)

    def finish(self) -> "FunctionScores":
        """Work out whatever needs the held-out rows, and let them go."""
        self.pooled = self.by_row = None
        counted = [each for each in self._by_split if each is not None]
        held = concatenate(self._held) if self._held else None
        if not (counted or (held is not None and _has_weight(held))):
            refuse_weightless_tests()
        if held is not None:
            pooled = self._apply(held)
            self.pooled = float(pooled[0].mean())
        if held is not None and self._is_pooled:
            self.by_target, self._values = pooled, self._jackknife(held, pooled)
            self.by_row = self._score_each_row(held) if self._options.row_losses else None
        else:
            self._values = np.stack(counted, axis=-1)
            self.by_target = self._values.mean(axis=-1)
        self.influences, self._held = self._values.mean(axis=1), []
        self.freedom = freedom_of_mean(self._values.shape[-1], self._folds.n_repeats)
        return self

    @lazy
    def by_split(self) -> Floats | None:
        if self._options.max_slots:
            return None
        absent = np.full(len(self.by_target), np.nan)
        return np.column_stack([absent if e is None else e.mean(axis=1) for e in self._by_split])

    @lazy
    def std_error(self) -> Floats:
        return error_of_mean(self.influences, self._folds.n_repeats)

    def std_error_by_target(self) -> Floats:
        return error_of_mean(self._values, self._folds.n_repeats)

    def _apply(self, held: HeldOut) -> Floats:
        """Scores of shape (candidates, targets)."""
        metric, classes = self._metric, self._options.classes
        assert metric.function is not None
        truth, predicted, after = held.truth, held.predictions[metric.reads], list[Any]()
        if metric.per_target:
            truth = truth.reshape(len(truth), -1)
            predicted = predicted.reshape(len(truth), -1, truth.shape[1])
        if classes is not None:
            if metric.ranks_rows:
                self._require_each_class(held, classes)
            truth, after = (classes[truth], []) if metric.reads == VALUE else (truth, [classes])
        weighing = {} if held.weights is None else {"sample_weight": held.weights}
        scores = np.array(
            [metric.function(truth, own, *after, **weighing) for own in predicted.swapaxes(0, 1)],
            float,
        ).reshape(predicted.shape[1], -1)
        if scores.shape[1] != 1 and not metric.per_target:
            raise InputTypeError(
                f"The metric {metric.name} returned {scores.shape[1]} values, but must return one. "
                "Average them."
            )
        return scores

    def _require_each_class(self, held: HeldOut, classes: Any) -> None:
        present = np.bincount(held.truth, held.weights, len(classes))
        if not present.all():
            raise InputError(
                f"metric={self.name!r} needs every class in each test set. Split "
                f"{len(self._by_split)} has no {classes.tolist()[present.argmin()]!r}. "
                'Use fewer, stratified folds, or metric="balanced_accuracy".'
            )

    def _jackknife(self, held: HeldOut, pooled: Floats) -> Floats:
        """Pseudo-values (candidates, targets, batches), from leaving out interleaved batches."""
        order = np.argsort(held.rows, kind="stable")
        held = held.take(order if held.weights is None else order[held.weights[order] > 0])
        n_rows = len(held.rows)
        count = min(n_rows, _MOST_BATCHES, max(_FEWEST_BATCHES, _JACKKNIFE_ROWS // n_rows))
        batches = np.arange(n_rows) % count
        others = self._apply_quietly(held.take(batches != batch) for batch in range(count))
        if others is None:
            return np.full((*pooled.shape, count), np.nan)
        return count * pooled[..., None] - (count - 1) * np.stack(others, axis=-1)

    def _score_each_row(self, held: HeldOut) -> Floats | None:
        """None if the function means nothing for one row: it fails, or is always the same."""
        if self._metric.reads == CLASS or self._metric.per_target:
            return None
        order = np.argsort(held.rows)
        held = held._replace(weights=None if held.weights is None else np.ones(len(order)))
        scores = self._apply_quietly(held.take([row]) for row in order)
        if scores is None:
            return None
        by_row = np.array(scores)[:, 0, 0]
        return None if (by_row == by_row[0]).all() and by_row[0] != self.pooled else by_row

    def _apply_quietly(self, parts: Iterable[HeldOut]) -> Sequence[Floats] | None:
        """`_apply` on each part. None if on any the function raises, warns or is not finite."""
        scores = []
        with warnings.catch_warnings(record=True, action="always") as caught:
            for part in parts:
                try:
                    scores.append(self._apply(part))
                except (ValueError, ZeroDivisionError):
                    return None
                if caught or not np.isfinite(scores[-1]).any():
                    return None
        return scores


def _has_weight(held: HeldOut) -> bool:
    return bool(len(held.rows) and (held.weights is None or held.weights.any()))
