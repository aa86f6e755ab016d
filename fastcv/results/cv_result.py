"""What ``cross_validate`` returns."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import InputError
from fastcv.results.base import Context, Result, label
from fastcv.results.fitted import Fitted
from fastcv.results.report import Report, Reported, around, number
from fastcv.results.selection import Selection
from fastcv.runtime.compile import Floats
from fastcv.scoring.scores import Scores


class CVResult(Result, Reported):
    """An estimate of how well a model predicts. Printing it gives a short report.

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

    _fields = ("score", "std_error", "pooled_score", "fold_scores", "target_scores", "rank",
               "predictions", "selection", "fold_models")  # fmt: skip

    def __init__(
        self,
        scores: Scores,
        fitted: Fitted,
        context: Context,
        selection: Selection | None = None,
        fold_models: list[Any] | None = None,
    ) -> None:
        super().__init__(scores, fitted, context)
        self.selection, self.fold_models = selection, fold_models
        if scores.tally.kept[0]:
            scores.settle()

    @property
    def score(self) -> float:
        """The estimate, never negated: the mean of ``fold_scores``, or pooled for "r2" and
        "balanced_accuracy". "rmse" is the root of the "mse" score."""
        return float(self._scores.score[0])

    @property
    def fold_scores(self) -> Floats | None:
        """One per split. In leave-one-out one per row, or None if one row has no such score."""
        by_split = self._scores.by_split
        return self._scores.by_row if by_split is None else by_split[0]

    @property
    def pooled_score(self) -> float:
        """The metric over all held-out rows at once."""
        return self._scores.pooled

    @property
    def std_error(self) -> float:
        """The approximate standard error of ``score``."""
        return float(self._scores.std_error[0])

    @property
    def target_scores(self) -> Floats | None:
        """The score for each column of a two-dimensional y, under a named metric."""
        scores = self._scores.target_scores
        return None if scores is None else scores[0]

    @property
    def predictions(self) -> NDArray[Any] | None:
        """On request: held-out predictions, NaN for a row never tested, by repeat if repeated."""
        return self._scores.predictions

    @property
    def rank(self) -> int | None:
        """For least squares and ridge: the least rank of a training set, without the intercept."""
        rank = self._scores.tally.ranks[0]
        return None if rank < 0 else rank

    def plot(self, ax: Any = None) -> Any:
        """Draw the fold scores, with the score and its error. Returns the matplotlib axes."""
        from fastcv.plots import plot_fold_scores

        if self.fold_scores is None:
            raise InputError(
                "This result has no fold scores to draw. Use k-fold, or under leave-one-out a "
                "metric that one row has, with return_predictions=True for a stream."
            )
        unit = "row" if self._scores.wants.n_batches else "split"
        return plot_fold_scores(self.fold_scores, self.score, self.std_error, self.metric, unit, ax)

    def _notes(self) -> list[str]:
        notes, full = super()._notes(), self._full_rank()
        if self.rank is not None and self.selection is None and self.rank < full:
            notes.append(
                f"A training set has rank {self.rank:,} of a possible {full:,}. Coefficients that "
                "it leaves undetermined take their minimum-norm values."
            )
        return notes + ([] if self.selection is None else self.selection.edge_notes())

    def _full_rank(self) -> int:
        """The model's columns, less what full sets of dummies are known to cost."""
        fitted, features = self._fitted, self._context.features
        if fitted.linear is None:
            return 0
        used = set(range(fitted.n_features) if fitted.features is None else fitted.features)
        n_sets = sum(span[0] in used for span in features.dummy_sets) if features else 0
        return len(used) - max(0, n_sets - (not fitted.linear.design.centres))

    def _report(self) -> Report:
        error = (
            "" if np.isnan(self.std_error) else f" ± {number(self.std_error, 3)} (standard error)"
        )
        facts = [("model", label(self.model)), *self._split_lines()]
        if self.fold_models is not None:
            counts = Counter(map(label, self.fold_models)).most_common()
            chosen = ", ".join(f"{name} ×{count}" for name, count in counts[:3])
            facts[0] = ("model", f"{label(self.model)}, chosen on all rows")
            facts.append(
                ("choices", chosen + (f" and {len(counts) - 3} more" if len(counts) > 3 else ""))
            )
        if number(self.pooled_score) != number(self.score):
            facts.append(("pooled", number(self.pooled_score)))
        table: list[list[str]] = []
        if self.coef is not None and self.coef.ndim == 1:
            terms = zip(
                ["(intercept)", *self.feature_names],
                np.hstack([self.intercept or 0.0, self.coef]),
                strict=True,
            )
            table = [["term", "coefficient"], *around([[name, number(b)] for name, b in terms], 0)]
        return Report(f"{self.metric} {number(self.score)}{error}", facts, table, self._notes())
