"""The table of named metrics.

Most are a function of weighted sums of a loss per row, which add up over blocks of rows. The others
need all of a test set's predictions at once; those are in `set_functions`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcv.models.responses import CLASS, PROBABILITY, SCORE, VALUE
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring import set_functions
from fastcv.scoring.losses import SUM, SUM_OF_SQUARES, WEIGHT, absolute_error, squared_error

_EPSILON = float(np.finfo(np.float64).eps)


def mean_loss(losses: Floats, targets: Floats) -> Floats:
    """From the sums in a `LossSums`, scores of shape (splits, candidates, targets)."""
    return losses / targets[:, WEIGHT, None]


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    """A way to score predictions. It has either a ``loss`` or a ``function``.

    Both take the truth and the predictions, in the form that ``reads`` names; see
    `models.responses`. The truth is y itself for `VALUE`, and class codes for the other forms.

    Attributes
    ----------
    loss : function
        Gives each row's loss. The predictions have a candidate on their second axis, and the truth
        is shaped to broadcast against them. ``finish`` turns the losses' sums into scores.
    loss_of_logs : function
        The same loss from the predictions' logs, where a model has them. Those never underflow.
    function : function
        Scores one candidate on a whole test set. After class codes it also takes the classes, and
        it gets ``sample_weight=`` if there are weights.
    root : bool
        Take the square root, after any averaging over splits.
    pooled : bool
        Small test sets distort it, so its score is from all held-out rows at once.
    per_class : bool
        Sum the losses of each true class apart.
    per_target : bool
        The function takes y as a matrix, and gives a score for each column.
    ranks_rows : bool
        It compares the rows of a test set, which must hold every class.
    bounds : pair of float
        The least and the greatest score that is possible.
    requires : str
        What a loss that is not finite says about the data.
    """

    name: str
    greater_is_better: bool | None
    reads: str = VALUE
    loss: Callable[[Any, Any], Any] | None = None
    loss_of_logs: Callable[[Any, Any], Any] | None = None
    function: Callable[..., Any] | None = None
    finish: Callable[[Floats, Floats], Floats] = mean_loss
    root: bool = False
    pooled: bool = False
    per_class: bool = False
    per_target: bool = False
    ranks_rows: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)
    requires: str = "a finite loss for every row"


def r2(losses: Floats, targets: Floats) -> Floats:
    """NaN where y is constant."""
    squares = targets[:, SUM_OF_SQUARES]
    about_mean = squares - targets[:, SUM] ** 2 / targets[:, WEIGHT]
    return 1 - losses / np.where(about_mean > 1e-14 * squares, about_mean, np.nan)[:, None]


def _mean_over_classes(losses: Floats, targets: Floats) -> Floats:
    """Classes that were not tested are left out."""
    weights = targets[:, WEIGHT, None]
    shares = np.divide(losses, weights, out=np.zeros_like(losses), where=weights > 0)
    n_tested = np.maximum(1, (weights > 0).sum(axis=2, keepdims=True))
    means: Floats = shares.sum(axis=2, keepdims=True) / n_tested
    return means


def _relative_error(truth: Floats, predicted: Floats) -> Any:
    return np.abs((truth - predicted) / truth)


def _poisson_deviance(truth: Floats, predicted: Floats) -> Any:
    return _deviance_of_logs(truth, np.log(predicted))


def _deviance_of_logs(truth: Floats, logs: Floats) -> Any:
    return 2 * (truth * (np.log(truth + (truth == 0)) - logs - 1) + np.exp(logs))


def _log_loss(codes: Ints, probabilities: Floats) -> Any:
    """Clipped as in scikit-learn, so that a class which a training set lacks has a finite loss."""
    return -np.log(np.take_along_axis(probabilities, codes, -1).clip(_EPSILON, 1 - _EPSILON))


def _brier(codes: Ints, probabilities: Floats) -> Any:
    """With two classes, the squared error of one probability alone."""
    n_classes = probabilities.shape[-1]
    errors = ((probabilities - (codes == np.arange(n_classes))) ** 2).sum(axis=-1)
    return errors / 2 if n_classes == 2 else errors


def _error(name: str, loss: Any, reads: str = VALUE, **settings: Any) -> Metric:
    return Metric(name, False, reads, loss, bounds=(0.0, math.inf), **settings)


def _share(name: str, reads: str, **settings: Any) -> Metric:
    return Metric(name, True, reads, bounds=(0.0, 1.0), **settings)


METRICS = {
    metric.name: metric
    for metric in (
        _error("mse", squared_error),
        _error("rmse", squared_error, root=True),
        _error("mae", absolute_error),
        _error("mape", _relative_error, requires="a y with no zeros"),
        _error(
            "poisson_deviance",
            _poisson_deviance,
            loss_of_logs=_deviance_of_logs,
            requires="a y that is never negative, and predictions above zero that do not overflow",
        ),
        Metric("r2", True, loss=squared_error, finish=r2, pooled=True, bounds=(-math.inf, 1.0)),
        Metric(
            "correlation", True, function=set_functions.correlation, per_target=True, bounds=(-1, 1)
        ),
        _share("accuracy", CLASS, loss=np.equal),
        _share(
            "balanced_accuracy",
            CLASS,
            loss=np.equal,
            finish=_mean_over_classes,
            pooled=True,
            per_class=True,
        ),
        _share("precision", CLASS, function=set_functions.precision),
        _share("recall", CLASS, function=set_functions.recall),
        _share("f1", CLASS, function=set_functions.f1),
        _share("roc_auc", SCORE, function=set_functions.roc_auc, ranks_rows=True),
        _share(
            "average_precision", SCORE, function=set_functions.average_precision, ranks_rows=True
        ),
        _error("log_loss", _log_loss, PROBABILITY),
        _error("brier", _brier, PROBABILITY),
    )
}


def _negated_mean_loss(losses: Floats, targets: Floats) -> Floats:
    return -mean_loss(losses, targets)


# scikit-learn's scorers that are minus one of our losses, and so need no rows kept.
NEGATED = {
    theirs: replace(
        METRICS[ours],
        name=theirs,
        greater_is_better=True,
        finish=_negated_mean_loss,
        bounds=(-math.inf, 0.0),
    )
    for theirs, ours in {
        "neg_mean_squared_error": "mse",
        "neg_mean_absolute_error": "mae",
        "neg_mean_poisson_deviance": "poisson_deviance",
        "neg_log_loss": "log_loss",
        "neg_brier_score": "brier",
    }.items()
}
