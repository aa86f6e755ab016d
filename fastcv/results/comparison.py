"""Paired comparisons of candidates.

Training sets overlap, so fold scores are correlated and a plain t-test is far too eager. Nadeau and
Bengio's correction takes the variance of the mean of J differences as
``s^2 (1/J + n_test/n_train)``. Bonferroni's correction then covers all the comparisons at once.

In time order, neighbouring differences are correlated instead. Diebold and Mariano's test divides
their mean by its long-run standard error. Here that is the root mean square of the B slowest cosine
components of the J differences, over ``sqrt(J)``, and the quotient has Student's t with B degrees
of freedom. With B = J - 1 it is the plain t-test. Blocked folds take both corrections.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastcv.folds import Folds
from fastcv.results.report import Report, Reported, around, number, plain
from fastcv.runtime.compile import Floats
from fastcv.scoring.scores import Scores

LEVEL = 0.95
_FEWEST_COMPONENTS = 4
_NOTES = {
    None: "No valid test is known for these splits, so these are the differences alone.",
    "Nadeau-Bengio": "Corrected for overlapping training sets, and for the number of comparisons.",
    "Diebold-Mariano": (
        "Diebold and Mariano's test, corrected for autocorrelation and the number of comparisons."
    ),
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reported):
    """Each candidate's score minus the baseline's.

    Attributes
    ----------
    names : list
        The candidates, as in the `Selection`.
    baseline : name
    metric : str
    differences : ndarray of shape (candidates,)
    intervals : ndarray of shape (candidates, 2), or None
        Together they cover with 95% confidence. None where no valid test is known.
    p_values : ndarray of shape (candidates,), or None
        Two-sided, and adjusted for the number of comparisons. The baseline's own is 1.
    test : {"Nadeau-Bengio", "Diebold-Mariano"} or None
    """

    names: list[Any]
    baseline: Any
    metric: str
    differences: Floats
    intervals: Floats | None = None
    p_values: Floats | None = None
    _in_time_order: bool = False
    _shown: dict[int, str] | None = None  # The candidates in the report, with their labels.

    @property
    def test(self) -> str | None:
        if self.p_values is None:
            return None
        return "Diebold-Mariano" if self._in_time_order else "Nadeau-Bengio"

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values that are valid JSON."""
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: plain(getattr(self, name)) for name in [*names, "test"]}

    def _report(self) -> Report:
        baseline, shown = (
            self.names.index(self.baseline),
            self._shown or dict(enumerate(self.names)),
        )
        header, rows = ["candidate", "difference"], []
        if self.p_values is not None:
            header += [f"{LEVEL:.0%} interval", "p-value"]
        for index, name in shown.items():
            cells = [number(self.differences[index], 4)]
            if self.intervals is not None and self.p_values is not None:
                interval = " to ".join(number(end, 4) for end in self.intervals[index])
                cells += [interval, number(self.p_values[index], 2)]
            if index == baseline:
                cells = ["baseline", *[""] * (len(cells) - 1)]
            rows.append([str(name), *cells])
        table = [header, *around(rows, int(np.searchsorted(list(shown), baseline)))]
        return Report(
            f"{self.metric} minus that of {self.baseline}", (), [table], [_NOTES[self.test]]
        )


def compare(
    scores: Scores,
    folds: Folds,
    names: list[Any],
    baseline: int,
    n_rivals: int,
    shown: dict[int, str],
) -> Comparison:
    """The baseline was picked by its score among ``n_rivals``, so all of their pairs count."""
    from scipy.special import stdtr, stdtrit

    differences, values = scores.score - scores.score[baseline], scores.influences.T
    described = (list(names), names[baseline], scores.name, differences)
    # Forecasts whose test sets overlap do not form one series.
    if len(values) < 2 or (folds.ordered and folds.n_repeats > 1):
        return Comparison(*described, _shown=shown)
    values = values - values[:, [baseline]]
    if folds.in_time_order:
        variances, freedom = _long_run_variances(values)
    else:
        variances, freedom = values.var(axis=0, ddof=1), len(values) - 1
    overlap = (
        0 if folds.ordered else len(folds) * folds.test_sizes.mean() / folds.train_sizes.mean()
    )
    errors = np.sqrt(variances * (1 + overlap) / len(values))
    n_tests = max(1, n_rivals * (len(names) - n_rivals) + n_rivals * (n_rivals - 1) // 2)
    reach = errors * stdtrit(freedom, 1 - (1 - LEVEL) / (2 * n_tests))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.abs(differences) / errors
    # Candidates that are the same model differ by rounding alone, which may be very regular.
    statistics[np.abs(differences) <= 1e-10 * abs(scores.score[baseline])] = 0.0
    p_values = np.minimum(1.0, 2 * n_tests * stdtr(freedom, -statistics))
    intervals = np.stack([differences - reach, differences + reach], axis=1)
    return Comparison(*described, intervals, p_values, folds.in_time_order, shown)


def _long_run_variances(series: Floats) -> tuple[Floats, int]:
    """Of each column, with their degrees of freedom."""
    from scipy.fft import dct

    # More components give a sharper test, and fewer allow for longer memory.
    count = min(len(series) - 1, max(_FEWEST_COMPONENTS, int(0.4 * len(series) ** (2 / 3))))
    return np.mean(dct(series, axis=0, norm="ortho")[1 : 1 + count] ** 2, axis=0), count
