"""One metric's scores for every candidate, with their uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy

_PER_CANDIDATE = ("by_target", "by_split", "influences", "std_error", "unexplained")
_STATE = ("name", "greater_is_better", "bounds", "has_targets", "pooled", "by_row", "freedom")


class Scores:
    """Subclasses work these out on first use. Arrays have the candidates on their first axis.

    Attributes
    ----------
    by_target : (candidates, targets)
    by_split : (candidates, splits), or None in leave-one-out
        NaN for a test set of zero weight.
    influences : (candidates, splits)
        A value per split that counts, whose variance measures the score's: for a mean the fold
        scores, and otherwise jackknife pseudo-values. In leave-one-out, one per batch of rows.
    std_error : (candidates,)
        NaN where nothing measures it.
    unexplained : (candidates,)
        The held-out error as a share of the standard deviation of y, in the best-fitted target.
        NaN unless the metric is of errors in the units of y.
    freedom : int
        The degrees of freedom behind ``std_error``.
    pooled : float
        For a lone candidate, the metric over all held-out rows at once.
    by_row : (rows,) or None
        For a lone candidate in leave-one-out.
    has_targets : bool
        Whether y has two dimensions, and each column has a score.
    """

    name: str
    greater_is_better: bool | None
    bounds: tuple[float, float]
    has_targets: bool
    by_target: Any
    by_split: Any
    influences: Any
    std_error: Any
    freedom: Any
    pooled: Any
    by_row: Any

    @lazy
    def score(self) -> Floats:
        """(candidates,): the mean over the targets."""
        by_target: Floats = self.by_target
        return by_target[:, 0] if by_target.shape[1] == 1 else by_target.mean(axis=1)

    @lazy
    def unexplained(self) -> Floats:
        return np.full(len(self.score), np.nan)

    def std_error_by_target(self) -> Floats:
        """(candidates, targets), as each target would have alone."""
        raise NotImplementedError

    def to_state(self) -> dict[str, Any]:
        """Everything that is worked out, as plain values."""
        return {name: getattr(self, name) for name in _STATE + _PER_CANDIDATE}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Scores":
        scores = Scores()
        scores.__dict__.update(state)
        return scores


def side_by_side(parts: Sequence[Scores], order: Ints) -> Scores:
    """The candidates of all the parts, sorted by ``order``."""
    states = [part.to_state() for part in parts]
    joined = states[0] | {"pooled": None, "by_row": None}
    for name in _PER_CANDIDATE:
        if joined[name] is not None:
            joined[name] = np.concatenate([state[name] for state in states])[order]
    return Scores.from_state(joined)


def error_of_mean(values: Floats, n_repeats: int) -> Floats:
    """The standard error of the mean along the last axis, which has the splits."""
    n_splits = values.shape[-1]
    if n_splits < 2:
        return np.full(values.shape[:-1], np.nan)
    unit = np.maximum(np.abs(values).max(axis=-1, keepdims=True), 1e-300)  # Against overflow.
    with np.errstate(invalid="ignore"):
        deviations = (values / unit).std(axis=-1, ddof=1) * unit[..., 0]
    # Repeats test the same rows again, so they do not shrink the error.
    errors: Floats = deviations / np.sqrt(max(1.0, n_splits / n_repeats))
    return errors


def freedom_of_mean(n_splits: int, n_repeats: int) -> int:
    """Each repeat's folds share one mean, unless it is a single split."""
    return max(1, n_splits - (n_repeats if n_splits > n_repeats else 1))
