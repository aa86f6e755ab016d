"""Paired comparisons of candidates.

Training sets overlap, so fold scores are correlated and a plain t-test is far too eager. Nadeau and
Bengio's correction takes the variance of the mean of J differences as
``s^2 (1/J + n_test/n_train)``. Bonferroni's correction then covers all the comparisons at once.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastcv.results.base import plain
from fastcv.results.report import Report, Reported, around, number
from fastcv.runtime.compile import Floats
from fastcv.scoring.scores import Scores

LEVEL = 0.95


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reported):
    """Each candidate's score minus the baseline's.

    Attributes
    ----------
    names : list
    baseline : name
    metric : str
    differences : ndarray of shape (candidates,)
    intervals : ndarray of shape (candidates, 2), or None
        Together they cover with 95% confidence. None where no valid test is known.
    p_values : ndarray of shape (candidates,), or None
        Two-sided, and adjusted for the number of comparisons. The baseline's own is 1.
    """

    names: list[Any]
    baseline: Any
    metric: str
    differences: Floats
    intervals: Floats | None = None
    p_values: Floats | None = None

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values that are valid JSON."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}

    def _report(self) -> Report:
        header = ["candidate", "difference"]
        rows = [
            [str(name), number(each, 4)]
            for name, each in zip(self.names, self.differences, strict=True)
        ]
        note = "No valid test is known for these splits, so these are the differences alone."
        baseline = self.names.index(self.baseline)
        if self.intervals is not None and self.p_values is not None:
            header += [f"{LEVEL:.0%} interval", "p-value"]
            for row, (low, high), p_value in zip(rows, self.intervals, self.p_values, strict=True):
                row += [f"{number(low, 3)} to {number(high, 3)}", number(p_value, 2)]
            note = "Corrected for overlapping training sets, and for the number of comparisons."
        rows[baseline][1:] = ["baseline", *[""] * (len(header) - 2)]
        title = f"{self.metric} minus that of {self.baseline}"
        return Report(title, (), [header, *around(rows, baseline)], [note])


def compare(scores: Scores, names: list[Any], baseline: int, chosen_by_data: bool) -> Comparison:
    """A baseline that the scores chose might have been any candidate, so then every pair counts."""
    from scipy.special import stdtr, stdtrit

    folds, differences = scores.folds, scores.score - scores.score[baseline]
    described = (list(names), names[baseline], scores.metric.name, differences)
    values = scores.influences.mean(axis=2)
    if folds.ordered or len(values) < 2:
        return Comparison(*described)
    overlap = 1 + len(folds) * folds.test_sizes.mean() / folds.train_sizes.mean()
    errors = (values - values[:, [baseline]]).std(axis=0, ddof=1) * np.sqrt(overlap / len(values))
    n_others, freedom = max(1, len(names) - 1), len(values) - 1
    n_tests = n_others * (n_others + 1) // 2 if chosen_by_data else n_others
    reach = errors * stdtrit(freedom, 1 - (1 - LEVEL) / (2 * n_tests))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.abs(differences) / errors
    # Candidates that are the same model differ by rounding alone, which may be very regular.
    statistics[np.abs(differences) <= 1e-10 * abs(scores.score[baseline])] = 0.0
    p_values = np.minimum(1.0, 2 * n_tests * stdtr(freedom, -statistics))
    return Comparison(
        *described, np.stack([differences - reach, differences + reach], axis=1), p_values
    )
