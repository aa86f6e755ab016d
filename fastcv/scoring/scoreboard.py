"""Collect a run's tallies, round by round, into every metric's scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.source import Source
from fastcv.folds import Folds, PairRound, Round
from fastcv.scoring.function_scores import FunctionScores
from fastcv.scoring.held_out import HeldOut, concatenate, in_row_order
from fastcv.scoring.loss_scores import LossScores
from fastcv.scoring.metrics import r2
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.scores import Scores
from fastcv.scoring.tally import Tally, join_rounds
from fastcv.scoring.target_sums import sum_again, variances_cancel


class Scoreboard:
    """``on_training`` says that the tallies are of each split's training rows."""

    __slots__ = ("_functions", "_on_training", "_scorer", "folds", "held_out", "tallies")

    def __init__(self, scorer: Scorer, folds: Folds, on_training: bool = False) -> None:
        self._scorer, self.folds, self._on_training = scorer, folds, on_training
        self.tallies: list[Tally] = []
        self.held_out: list[HeldOut] = []
        self._functions = {}
        for metric in scorer.options.metrics.functions:
            are_single_rows = not on_training and folds.test_sizes.max() == 1 < len(folds)
            self._functions[metric] = FunctionScores(metric, scorer.options, folds, are_single_rows)

    def add(self, tally: Tally) -> None:
        """Take the next round, or the next split of the training rows."""
        if tally.kept:
            held, tally.kept = concatenate(tally.kept), []
            is_lone = next(iter(held.predictions.values())).shape[1] == 1
            for scores in self._functions.values():
                scores.add_round(held, tally.n_slots, is_lone and not self._on_training)
            if self._scorer.options.keeps:
                self.held_out.append(held)
        self.tallies.append(tally)

    def scores(self, source: Source) -> list[Scores]:
        """One for each metric. Call it once, after the last round."""
        scorer, metrics = self._scorer, self._scorer.options.metrics
        sums = self.tallies[0].sums
        if len(self.tallies) > 1:
            sums = list(map(join_rounds, zip(*(each.sums for each in self.tallies), strict=True)))
        found: list[Scores] = []
        for metric in metrics.metrics:
            if metric.loss is None:
                found.append(self._functions[metric].finish())
                continue
            own, recentred = sums[metrics.place_of[metric]], None
            if (
                metric.finish is r2
                and not scorer.options.max_slots
                and variances_cancel(own.targets)
            ):
                recentred = sum_again(source, self._scored_rounds(), scorer.origin, own.targets)
            found.append(
                LossScores(
                    metric, own, scorer.options, scorer.loss_unit(metric), self.folds, recentred
                )
            )
        return found

    def _scored_rounds(self) -> Iterable[Round]:
        if self._on_training:
            return (PairRound(train, train) for train, _ in self.folds)
        return self.folds.rounds

    def predictions(self, form: str) -> NDArray[Any]:
        """The lone candidate's, in the order of the rows."""
        values = [held.predictions[form][:, 0] for held in self.held_out]
        are_labels = self._scorer.options.classes is not None
        return in_row_order(self.held_out, values, self.folds, are_labels)

    def truth(self) -> NDArray[Any]:
        """y for the rows that were tested, laid out as `predictions` is."""
        classes = self._scorer.options.classes
        values = [held.truth if classes is None else classes[held.truth] for held in self.held_out]
        return in_row_order(self.held_out, values, self.folds, classes is not None)

    def majority_share(self) -> float:
        """The largest class's share of the test rows' weight."""
        weights = np.sum([tally.class_weights for tally in self.tallies], axis=0)
        return float(weights.max() / weights.sum())
