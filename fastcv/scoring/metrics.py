"""The table of metrics.

Most metrics are a function of weighted sums of a per-row loss, which add up over blocks of rows.
The others need all of a test set's predictions at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.runtime.compile import Floats

SQUARED_ERROR, ABSOLUTE_ERROR, HIT = range(3)
WEIGHT, SUM, SUM_OF_SQUARES = range(3)


def mean_loss(losses: Floats, targets: Floats) -> Floats:
    """From sums (splits, candidates, k) and ``Tally.targets``, a score of the same shape."""
    return losses / targets[:, WEIGHT, None]


def _r2(losses: Floats, targets: Floats) -> Floats:
    squares = targets[:, SUM_OF_SQUARES]
    spread = squares - targets[:, SUM] ** 2 / targets[:, WEIGHT]
    return 1 - losses / np.where(spread > 1e-14 * squares, spread, np.nan)[:, None]


def _area_under_roc(is_positive: Any, scores: Floats, weights: Floats) -> float:
    """The chance that a positive row outranks a negative one; a tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    wins = positives @ (negatives.cumsum() - negatives / 2)
    return float(wins / (positives.sum() * negatives.sum()))


def _roc_auc(codes: Any, scores: Floats, sample_weight: Floats | None = None) -> float:
    """With many classes, the mean over each class against the rest."""
    weights = np.ones(len(codes)) if sample_weight is None else sample_weight / sample_weight.max()
    if scores.shape[1] == 1:
        return _area_under_roc(codes == 1, scores[:, 0], weights)
    areas = [_area_under_roc(codes == k, column, weights) for k, column in enumerate(scores.T)]
    return float(np.mean(areas))


@dataclass(frozen=True, slots=True)
class Metric:
    """A way to score predictions.

    ``finish`` turns sums of ``loss`` into scores, and ``root`` takes their square root, after any
    averaging over splits. ``pooled`` metrics are distorted by small test sets, so their headline
    is from all held-out rows at once. A metric with no ``loss`` has a ``function``.
    """

    name: str
    greater_is_better: bool | None
    loss: int | None = None
    finish: Callable[[Floats, Floats], Floats] = mean_loss
    root: bool = False
    pooled: bool = False
    for_classes: bool = False
    per_class: bool = False
    function: Callable[..., Any] | None = None

    @property
    def reads_spread(self) -> bool:
        """Whether the score depends on how much y varies among the test rows."""
        return self.finish is _r2

    @property
    def ranks_rows(self) -> bool:
        """Whether the function takes class codes and scores, not the user's labels."""
        return self.for_classes and self.function is not None


METRICS = {
    metric.name: metric
    for metric in (
        Metric("mse", False, SQUARED_ERROR),
        Metric("rmse", False, SQUARED_ERROR, root=True),
        Metric("mae", False, ABSOLUTE_ERROR),
        Metric("r2", True, SQUARED_ERROR, _r2, pooled=True),
        Metric("accuracy", True, HIT, for_classes=True),
        Metric("balanced_accuracy", True, HIT, pooled=True, for_classes=True, per_class=True),
        Metric("roc_auc", True, for_classes=True, function=_roc_auc),
    )
}


def find_metric(
    metric: Any, greater_is_better: bool | None, classifies: bool, any_kind: bool
) -> Metric:
    """The metric that the user's arguments name. ``any_kind`` models may suit any metric."""
    if hasattr(metric, "_score_func"):
        raise InputTypeError(
            f"metric={metric!r} is a scorer, which takes an estimator. Pass a function of "
            "(y_true, y_pred), or use fastcv.sklearn.cross_val_score."
        )
    if callable(metric):
        name = getattr(metric, "__name__", type(metric).__name__)
        return Metric(name, greater_is_better, function=metric)
    name = ("accuracy" if classifies else "mse") if metric is None else metric
    if not isinstance(name, str) or name not in METRICS:
        raise InputError(
            f"metric={metric!r} is unknown. Use one of {', '.join(map(repr, METRICS))}, "
            "or a function of (y_true, y_pred). Scores are never negated."
        )
    found = METRICS[name]
    if greater_is_better not in (None, found.greater_is_better):
        raise InputError(
            f"greater_is_better={greater_is_better} contradicts metric={name!r}. "
            "Leave it out: it is for a function as the metric."
        )
    if found.for_classes != classifies and not any_kind:
        usable = [each.name for each in METRICS.values() if each.for_classes == classifies]
        kind = "a classifier" if classifies else "a model that predicts numbers"
        raise InputError(
            f"metric={name!r} cannot score {kind}. Use one of {', '.join(map(repr, usable))}, "
            "or a function of (y_true, y_pred)."
        )
    return found
