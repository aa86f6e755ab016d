"""What ``learning_curve`` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fastcv.folds import Folds
from fastcv.results.report import Report, Reported, number, plain
from fastcv.runtime.compile import Floats, Ints
from fastcv.storage import FORMAT, check_format


class CurveScores(NamedTuple):
    """One metric's figures, as a `LearningCurve` has them for the first."""

    scores: Floats
    std_errors: Floats
    fold_scores: Floats
    train_scores: Floats
    train_fold_scores: Floats


@dataclass(repr=False, eq=False)
class LearningCurve(Reported):
    """Scores against the number of training rows.

    Attributes
    ----------
    train_sizes : ndarray of shape (sizes,)
        The rows trained on, rising and without repeats. Where splits differ in them, their mean.
    metrics : dict
        Each metric's ``scores``, ``std_errors``, ``fold_scores`` and training scores, by name.
    folds : Folds
        The splits, with their whole training sets.
    random_state : int
        The seed of the subsets.
    """

    train_sizes: Ints
    metrics: dict[str, CurveScores]
    folds: Folds
    random_state: int
    _facts: list[tuple[str, str]]

    @property
    def metric(self) -> str:
        """The name of the first metric."""
        return next(iter(self.metrics))

    @property
    def scores(self) -> Floats:
        """The held-out score at each size, as in a `CVResult`."""
        return self.metrics[self.metric].scores

    @property
    def std_errors(self) -> Floats:
        """The approximate standard error of each score."""
        return self.metrics[self.metric].std_errors

    @property
    def fold_scores(self) -> Floats:
        """Sizes by splits."""
        return self.metrics[self.metric].fold_scores

    @property
    def train_scores(self) -> Floats:
        """At each size, the fits' score on the rows that they were fitted to."""
        return self.metrics[self.metric].train_scores

    @property
    def train_fold_scores(self) -> Floats:
        """Sizes by splits."""
        return self.metrics[self.metric].train_fold_scores

    def plot(self, ax: Any = None) -> Any:
        """Draw the held-out and the training scores. Returns the matplotlib axes."""
        from fastcv.plots.scores import plot_learning_curve

        figures = self.scores, self.std_errors, self.train_scores
        return plot_learning_curve(self.train_sizes, *figures, self.metric, ax)

    def to_dict(self) -> dict[str, Any]:
        """The curve as plain values that are valid JSON."""
        names = ("metric", "train_sizes", *CurveScores._fields, "metrics", "random_state")
        return {name: plain(getattr(self, name)) for name in names} | dict(self._facts)

    def __getstate__(self) -> dict[str, Any]:
        metrics = {name: each._asdict() for name, each in self.metrics.items()}
        return {**vars(self), "format": FORMAT, "metrics": metrics}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.pop("format"))
        metrics = {name: CurveScores(**each) for name, each in state["metrics"].items()}
        vars(self).update(state, metrics=metrics)

    def _report(self) -> Report:
        columns = [
            (self.metric, self.scores, 6),
            ("std error", self.std_errors, 3),
            ("training", self.train_scores, 4),
            *((name, each.scores, 4) for name, each in list(self.metrics.items())[1:]),
        ]
        rows = [
            [f"{size:,}", *(number(values[place], digits) for _, values, digits in columns)]
            for place, size in enumerate(self.train_sizes)
        ]
        facts = [*self._facts, ("subsets", f"random and nested, random_state={self.random_state}")]
        table = [["rows", *(name for name, _, _ in columns)], *rows]
        return Report(f"{self.metric} by the number of training rows", facts, [table])
