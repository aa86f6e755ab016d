"""What ``permutation_test`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcv.folds import Folds
from fastcv.results.report import Report, Reported, number, plain
from fastcv.runtime.compile import Floats
from fastcv.storage import FORMAT, check_format

_TIE = 1e-10  # Scores this close differ only by rounding.


def count_as_good(score: float, null_scores: Floats, greater_is_better: bool) -> int:
    """A tie counts, and so does a score that is NaN."""
    lead = (score - null_scores) * (1 if greater_is_better else -1)
    return int(np.count_nonzero(~(lead > _TIE * abs(score))))


@dataclass(repr=False, eq=False)
class PermutationTest(Reported):
    """A cross-validated score, among those that shuffled targets got.

    Attributes
    ----------
    score : float
        As `cross_validate` gives it.
    null_scores : ndarray of shape (n_permutations,)
    metric : str
    greater_is_better : bool
    folds : Folds
    random_state : int
        The seed of the permutations.
    """

    score: float
    null_scores: Floats
    metric: str
    greater_is_better: bool
    folds: Folds
    random_state: int
    _facts: list[tuple[str, str]]

    @property
    def p_value(self) -> float:
        """``(1 + the permutations that scored as well) / (1 + all of them)``."""
        return (1 + self._n_as_good) / (1 + len(self.null_scores))

    @property
    def _n_as_good(self) -> int:
        return count_as_good(self.score, self.null_scores, self.greater_is_better)

    def plot(self, ax: Any = None) -> Any:
        """Draw the null scores as a histogram, and mark the true one. Returns the axes."""
        from fastcv.plots.scores import plot_null_scores

        return plot_null_scores(self.null_scores, self.score, self.p_value, self.metric, ax)

    def to_dict(self) -> dict[str, Any]:
        """The test as plain values that are valid JSON."""
        names = ("metric", "score", "p_value", "null_scores", "greater_is_better", "random_state")
        values = {name: plain(getattr(self, name)) for name in names}
        return values | dict(self._facts) | {"notes": self._notes()}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.pop("format"))
        vars(self).update(state)

    def _notes(self) -> list[str]:
        if self._n_as_good == 0:
            return ["That is the least p-value that this many permutations can give."]
        if np.allclose(self.null_scores, self.score, rtol=_TIE, atol=0):
            return [
                "Shuffling never changed the score, so this test shows nothing. The model may "
                "ignore X. If y is constant within each group, test one row per group."
            ]
        return []

    def _report(self) -> Report:
        low, median, high = (
            number(q, 4) for q in np.quantile(self.null_scores, [0.025, 0.5, 0.975])
        )
        facts = [
            *self._facts,
            ("by chance", f"{median}, with 95% from {low} to {high}"),
            ("as good", f"{self._n_as_good:,} of {len(self.null_scores):,} permutations"),
        ]
        title = f"{self.metric} {number(self.score)}, p-value {number(self.p_value, 3)}"
        return Report(title, facts, (), self._notes())
