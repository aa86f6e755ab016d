"""What ``cross_validate`` returns."""

from typing import Any, NamedTuple

import numpy as np

from fastcv.errors import InputError
from fastcv.folds import RowRound
from fastcv.results.base import Result
from fastcv.results.families import count_models, short_label
from fastcv.results.fits import LinearFit
from fastcv.results.record import Record
from fastcv.results.report import Report, number
from fastcv.results.selection import Selection
from fastcv.runtime.compile import Floats
from fastcv.runtime.lazy import lazy
from fastcv.scoring.scores import Scores


class MetricResult(NamedTuple):
    """One metric's figures, as a `CVResult` has them for the first."""

    score: float
    std_error: float
    fold_scores: Floats | None
    train_score: float | None = None
    train_fold_scores: Floats | None = None


class CVResult(Result):
    """An estimate of how well a model predicts, and the model. Printing it gives a short report.

    Attributes
    ----------
    selection : Selection or None
        When the model had candidates: the choice on all rows, which gave ``model`` and ``coef``.
    fold_models : list or None
        When the model had candidates: each outer split's choice.

    Examples
    --------
    >>> import fastcv
    >>> result = fastcv.cross_validate([0, 1, 2, 3], [0, 1, 2, 4], method="loo", metric="mae")
    >>> result.fold_scores.round(2)
    array([0.67, 0.14, 0.57, 1.  ])
    """

    _fields = ("score", "std_error", "pooled_score", "fold_scores", "target_scores", "train_score",
               "train_fold_scores", "rank", "selection", "fold_models")  # fmt: skip

    def __init__(
        self,
        record: Record,
        selection: Selection | None = None,
        fold_models: list[Any] | None = None,
    ) -> None:
        self._record, self.selection, self.fold_models = record, selection, fold_models

    def _own_state(self) -> dict[str, Any]:
        return {"selection": self.selection, "fold_models": self.fold_models}

    def _fold_scores(self, scores: Scores) -> Floats | None:
        folds, dropped = self._record.folds, self._record.dropped
        own: Floats | None = scores.by_row if scores.by_split is None else scores.by_split[0]
        if own is None or dropped is None or type(folds.rounds[0]) is not RowRound:
            return own
        return dropped.aligned(own)

    @property
    def score(self) -> float:
        """The estimate, never negated: the mean of ``fold_scores``, or pooled for "r2" and
        "balanced_accuracy". "rmse" is the root of the "mse" score."""
        return float(self._record.scores[0].score[0])

    @property
    def fold_scores(self) -> Floats | None:
        """One per split. In leave-one-out one per row, or None if one row has no such score."""
        return self._fold_scores(self._scores)

    @property
    def pooled_score(self) -> float:
        """The metric over all held-out rows at once."""
        return float(self._scores.pooled)

    @property
    def std_error(self) -> float:
        """The approximate standard error of ``score``."""
        return float(self._scores.std_error[0])

    @property
    def target_scores(self) -> Floats | None:
        """The score for each column of a two-dimensional y, under a named metric."""
        return self._scores.by_target[0] if self._scores.has_targets else None

    @property
    def train_score(self) -> float | None:
        """With ``return_train_score=True``, the fits' score on their own training rows."""
        return self.metrics[self.metric].train_score

    @property
    def train_fold_scores(self) -> Floats | None:
        """With ``return_train_score=True``, each split's score on its own training rows."""
        return self.metrics[self.metric].train_fold_scores

    @lazy
    def metrics(self) -> dict[str, MetricResult]:
        """Each metric's ``score``, ``std_error``, ``fold_scores`` and training scores, by name."""
        found, on_training = {}, self._record.train_scores
        for place, each in enumerate(self._record.scores):
            own = MetricResult(
                float(each.score[0]), float(each.std_error[0]), self._fold_scores(each)
            )
            if on_training:
                train = on_training[place]
                own = MetricResult(*own[:3], float(train.score[0]), self._fold_scores(train))
            found[each.name] = own
        return found

    @property
    def rank(self) -> int | None:
        """For least squares and ridge: the least rank of a training set, without the intercept.

        Where a penalty made it needless for the scores, it is counted on first use. The sparse
        engine does not count it.
        """
        rank = self._record.counted_rank()
        return None if rank < 0 else rank

    def plot(self, ax: Any = None) -> Any:
        """Draw the fold scores, with the score and its error. Returns the matplotlib axes."""
        from fastcv.plots.scores import plot_fold_scores

        if self.fold_scores is None:
            raise InputError(
                "This result has no fold scores to draw. Use k-fold, or under leave-one-out a "
                "metric that one row has, with return_predictions=True for a stream."
            )
        unit, labels = "row" if self._scores.by_split is None else "split", None
        if (captions := self._record.folds.captions) and (
            labels := captions.split_labels
        ) is not None:
            unit = "group left out" if captions.role == "group" else "first time tested"
        figures = self.fold_scores, self.score, self.std_error
        return plot_fold_scores(*figures, self.metric, unit, labels, ax)

    def _notes(self) -> list[str]:
        notes, full = super()._notes(), self._full_rank()
        if self.selection is None and 0 <= self._record.rank < full:
            notes.append(
                f"A training set has rank {self.rank:,} of a possible {full:,}. Coefficients that "
                "it leaves undetermined take their minimum-norm values."
            )
        return notes + ([] if self.selection is None else self.selection.edge_notes())

    def _full_rank(self) -> int:
        """The model's columns, less what full sets of dummies are known to cost."""
        fit, schema = self._record.fit, self._record.schema
        if not isinstance(fit, LinearFit):
            return 0
        used = set(range(fit.n_features) if fit.features is None else fit.features)
        n_sets = sum(span[0] in used for span in schema.dummy_sets) if schema else 0
        return len(used) + fit.n_products - max(0, n_sets - (not fit.has_intercept))

    def _report(self) -> Report:
        facts = [("model", short_label(self.model)), *self._split_lines()]
        if self.selection is not None and self.fold_models is not None:
            counts = count_models(self.fold_models)
            chosen = ", ".join(f"{name} ×{count}" for name, count in counts[:3])
            more = f" and {len(counts) - 3} more" * (len(counts) > 3)
            facts[0] = ("model", f"{short_label(self.model)}, chosen on all rows")
            facts.insert(2, ("inner", self.selection.folds.describe()))
            facts.append(("choices", chosen + more))
        if number(self.pooled_score) != number(self.score):
            facts.append(("pooled", number(self.pooled_score)))
        error = f" ± {number(self.std_error, 3)} (standard error)" * (not np.isnan(self.std_error))
        tables = [self._metric_table(), *self._model_tables()]
        return Report(f"{self.metric} {number(self.score)}{error}", facts, tables, self._notes())

    def _metric_table(self) -> list[list[str]]:
        n_columns = 4 if self._record.train_scores else 3
        if n_columns == 3 and len(self._record.scores) == 1:
            return []
        rows = [
            [name, number(each.score), number(each.std_error, 3), number(each.train_score or 0.0)]
            for name, each in self.metrics.items()
        ]
        return [row[:n_columns] for row in [["metric", "score", "std error", "training"], *rows]]
