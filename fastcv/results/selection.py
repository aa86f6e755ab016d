"""What ``select`` returns."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import InputError
from fastcv.models.model_list import ListedModel
from fastcv.results.base import Context, Result, label
from fastcv.results.comparison import Comparison, compare
from fastcv.results.fitted import Fitted
from fastcv.results.report import Report, Reported, around, number
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.scoring.scores import Scores


class Selection(Result, Reported):
    """Candidates' scores on the same folds, and the choice among them.

    Attributes
    ----------
    best_index : int
        The choice under ``rule``. With ``alpha_per_target``, an array with one per target.
    rule : str
    predictions : ndarray or None
        On request: the chosen candidate's held-out predictions.

    Examples
    --------
    >>> import fastcv
    >>> selection = fastcv.select([0, 1, 2, 3], [0, 1, 2, 4], fastcv.Ridge([9, 0.1]), method="loo")
    >>> selection.names, selection.best_index
    (['Ridge(alpha=9)', 'Ridge(alpha=0.1)'], 1)
    """

    _fields = ("names", "candidates", "scores", "std_errors", "fold_scores", "target_scores",
               "best_index", "best_name", "rule", "predictions")  # fmt: skip

    def __init__(
        self,
        scores: Scores,
        fitted: Fitted,
        context: Context,
        listed: list[tuple[ListedModel, Any]],
        best_index: int | Ints,
        rule: str,
        predictions: NDArray[Any] | None,
    ) -> None:
        super().__init__(scores, fitted, context)
        self._listed, self.rule, self.predictions = listed, rule, predictions
        self.best_index: Any = best_index

    @lazy
    def candidates(self) -> list[Any]:
        """The models, with single settings, in the order given."""
        return [entry.candidate(value) for entry, value in self._listed]

    @lazy
    def names(self) -> list[Any]:
        """A label for each candidate: its key in a dict, or else its description."""
        keys = [entry.key for entry, _ in self._listed]
        counts = Counter(keys)
        return [
            label(model) if key is None else key if counts[key] == 1 else f"{key}: {label(model)}"
            for key, model in zip(keys, self.candidates, strict=True)
        ]

    @property
    def best_name(self) -> Any:
        """The chosen candidate's name; with ``alpha_per_target``, a list of them."""
        best = self.best_index
        return self.names[best] if np.ndim(best) == 0 else [self.names[each] for each in best]

    @property
    def scores(self) -> Floats:
        """Each candidate's score. The winner's is optimistic, because it won."""
        return self._scores.score

    @property
    def std_errors(self) -> Floats:
        """The approximate standard error of each score."""
        return self._scores.std_error

    @property
    def fold_scores(self) -> Floats | None:
        """Candidates by splits; None in leave-one-out by rows."""
        return self._scores.by_split

    @property
    def target_scores(self) -> Floats | None:
        """Candidates by targets, for a two-dimensional y and a named metric."""
        return self._scores.target_scores

    @property
    def _winner(self) -> int:
        """With a choice per target, the commonest."""
        return int(np.bincount(np.ravel(self.best_index)).argmax())

    def compare(self, baseline: Any = None) -> Comparison:
        """Paired differences from ``baseline``: a name, an index, or by default the winner."""
        if baseline is None:
            return compare(self._scores, self.names, self._winner, chosen_by_data=True)
        if baseline in self.names:
            index = self.names.index(baseline)
        elif isinstance(baseline, Integral) and -len(self.names) <= int(baseline) < len(self.names):
            index = int(baseline) % len(self.names)
        else:
            raise InputError(
                f"baseline={baseline!r} is not a candidate. Give an index below {len(self.names)}, "
                f"or a name such as {self.names[0]!r}."
            )
        return compare(self._scores, self.names, index, chosen_by_data=False)

    def plot(self, ax: Any = None) -> Any:
        """Draw the scores with their errors, and mark the choice. Returns the matplotlib axes."""
        from fastcv.plots import plot_candidates, plot_curve

        entry, shared = (
            self._listed[0][0],
            (self.scores, self.std_errors, self._winner, self.metric),
        )
        if len(self._listed) > 1 and all(other is entry for other, _ in self._listed):
            values = np.array([value for _, value in self._listed])
            return plot_curve(values, entry.given.path_setting, *shared, ax)
        return plot_candidates([str(name) for name in self.names], *shared, ax)

    def edge_notes(self) -> list[str]:
        """A note if the best penalty is the least or the greatest that was tried."""
        sign = -1 if self._scores.metric.greater_is_better else 1
        entry, value = self._listed[self._winner]
        if self.rule != "best":
            entry, value = self._listed[int(np.nanargmin(sign * self.scores))]
        if entry.linear is None or entry.linear.path_setting != "alpha":
            return []
        tried = entry.linear.path_values
        if value == 0 or len(set(tried)) < 2 or min(tried) < value < max(tried):
            return []
        side = "smaller" if value == min(tried) else "larger"
        return [f"The best alpha, {number(value)}, is at the edge of the grid. Try {side} ones."]

    def _notes(self) -> list[str]:
        return super()._notes() + self.edge_notes()

    def _report(self) -> Report:
        chosen = set(np.ravel(self.best_index).tolist())
        rows = [
            [str(name), number(score), number(error, 3), "chosen" * (i in chosen)]
            for i, (name, score, error) in enumerate(
                zip(self.names, self.scores, self.std_errors, strict=True)
            )
        ]
        table = [["candidate", self.metric, "std error", ""], *around(rows, self._winner)]
        choice = self.best_name if np.ndim(self.best_index) == 0 else "an alpha per target"
        title = f"Chose {choice} among {len(rows):,}, by {self.metric} (rule={self.rule!r})"
        caution = "The winner's score is optimistic. cross_validate gives an honest one."
        return Report(
            title, self._split_lines(), table, self._notes() + [caution] * (len(rows) > 1)
        )
