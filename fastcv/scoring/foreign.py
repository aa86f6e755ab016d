"""Users' functions and scikit-learn's scorers, as metrics."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import InputTypeError
from fastcv.models.responses import DECISION, METHODS, PROBABILITY, SCORE, VALUE
from fastcv.runtime.compile import Ints
from fastcv.runtime.extras import require
from fastcv.scoring.metrics import Metric

# The name of a function's second parameter says what it expects.
_READS = {
    "y_proba": PROBABILITY,
    "y_prob": PROBABILITY,
    "y_score": SCORE,
    "pred_decision": DECISION,
}


def function_metric(function: Callable[..., Any], greater_is_better: bool | None) -> Metric:
    """A function of ``(y_true, y_pred)``, or of probabilities or scores."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    parameters = []
    with suppress(ValueError):  # Some built-in functions have no signature.
        parameters = list(inspect.signature(function).parameters)
    if parameters[1:3] == ["X", "y"]:
        raise InputTypeError(
            f"The metric {name} takes an estimator and X, but a metric sees only predictions. "
            "Pass a function of (y_true, y_pred), or use fastcv.sklearn.cross_val_score."
        )
    reads = _READS.get("".join(parameters[1:2]), VALUE)
    if "log_loss" in name:  # Before version 1.9, scikit-learn calls its probabilities y_pred.
        reads = PROBABILITY
    if reads != VALUE:
        function = partial(_call_with_labels, function, parameters)
    return Metric(name, greater_is_better, reads, function=function)


def _call_with_labels(
    function: Callable[..., Any],
    parameters: list[str],
    codes: Ints,
    columns: NDArray[Any],
    classes: NDArray[Any],
    **options: Any,
) -> Any:
    """Two classes have one column, so the function is told which class it stands for."""
    bound, labels = getattr(function, "keywords", {}), classes.tolist()
    if "labels" in parameters and "labels" not in bound:
        options["labels"] = classes
    if len(classes) == 2:
        positive = bound.get("pos_label", labels[1])
        if "pos_label" in parameters:
            options["pos_label"] = positive
        if columns.shape[1] == 1:
            columns = np.hstack([-columns, columns])
        columns = columns[:, 0 if positive == labels[0] else 1]
    return function(classes[codes], columns, **options)


def is_scorer(metric: Any) -> bool:
    """Whether ``metric`` is one of scikit-learn's objects that score a fitted estimator."""
    return callable(metric) and type(metric).__module__.startswith("sklearn.")


def scorer_named(name: str) -> Any:
    """scikit-learn's scorer of that name. None if there is none, or it is not installed."""
    with suppress(ImportError, ValueError):
        return require("sklearn.metrics", "sklearn", "A scorer").get_scorer(name)


def scorer_metric(scorer: Any, name: str, forms: Sequence[str]) -> Metric:
    """A scorer keeps its own sign. ``forms`` are those that all the models can predict in."""
    reads = _asked_for(scorer, forms)
    if reads is None and _asked_for(scorer, [DECISION]) and _asked_for(scorer, [PROBABILITY]):
        reads = SCORE
    if (reads := reads or _asked_for(scorer, list(METHODS))) is None:
        raise InputTypeError(
            f"metric={scorer!r} needs more of an estimator than its predictions. Pass a metric's "
            "name, or a scorer from sklearn.metrics.make_scorer."
        )
    return Metric(name, True, reads, function=partial(_call_scorer, scorer, reads))


class _Playback:
    """An estimator that answers from a function, so that a scorer can be handed predictions."""

    def __init__(self, forms: Sequence[str], classes: Any, answer: Callable[..., Any]) -> None:
        self.classes_ = classes
        for form in forms:
            method: Any = partial(answer, form)
            method.__name__ = METHODS.get(form, METHODS[DECISION])
            setattr(self, method.__name__, method)

    def fit(self) -> None:
        """scikit-learn knows an estimator by this method."""

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(True))


class _AskedError(Exception):
    """A scorer has asked for predictions, in the form that is the argument."""


def _asked_for(scorer: Any, forms: Sequence[str]) -> str | None:
    """The form that a scorer takes when it is offered these."""

    def interrupt(form: str, X: Any) -> None:
        raise _AskedError(form)

    try:
        scorer(_Playback(forms, np.arange(3), interrupt), [0, 1, 2], [0, 1, 2])
    except _AskedError as asked:
        return str(asked)
    except AttributeError:  # It wants a method that is not on offer.
        pass
    return None


def _call_scorer(
    scorer: Any, reads: str, truth: Any, predicted: Any, classes: Any = None, **options: Any
) -> Any:
    if classes is not None:
        truth = classes[truth]
        predicted = predicted[:, 0] if predicted.shape[1] == 1 else predicted
    return scorer(_Playback([reads], classes, lambda form, X: X), predicted, truth, **options)
