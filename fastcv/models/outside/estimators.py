"""Estimators from other libraries: how to copy one, fit it to some rows, and read it."""

import copy
import inspect
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.kinds import is_from
from fastcv.errors import InputError, InputTypeError
from fastcv.folds import takes_groups
from fastcv.models.responses import CLASS, DECISION, METHODS, PROBABILITY, SCORE, VALUE
from fastcv.runtime.compile import Ints


def check_estimator(model: Any) -> None:
    """Raise unless ``model`` can be refitted."""
    if isinstance(model, type):
        raise InputTypeError(
            f"model is the class {model.__name__}. Pass an instance: {model.__name__}()."
        )
    if not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise InputTypeError(
            f"model={model!r:.60} is not a model. Pass one such as fastcv.Ridge(1.0), an estimator "
            "with fit and predict, or a list or dict of those."
        )


def _tags(estimator: Any) -> Any:
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:  # Also from a pipeline with a step that has none.
        return None


def is_classifier(estimator: Any) -> bool | None:
    """None for an estimator that does not say."""
    tags = _tags(estimator)
    kind = getattr(estimator, "_estimator_type", None) if tags is None else tags.estimator_type
    return None if kind is None else bool(kind == "classifier")


def is_pairwise(estimator: Any) -> bool:
    """Whether its X is a kernel or distances, whose columns stand for the training rows."""
    tags = _tags(estimator)
    return tags is not None and bool(tags.input_tags.pairwise)


def take_columns(X: Any, columns: Ints) -> Any:
    return X.tocsr()[:, columns] if hasattr(X, "tocsr") else np.asarray(X)[:, columns]


def fresh_copy(estimator: Any) -> Any:
    """An unfitted copy where the estimator can make one, so that no earlier fit leaks in."""
    if hasattr(estimator, "get_params") and "sklearn.base" in sys.modules:
        return sys.modules["sklearn.base"].clone(estimator)
    return copy.deepcopy(estimator)


def routes_metadata() -> bool:
    sklearn = sys.modules.get("sklearn")
    return sklearn is not None and bool(sklearn.get_config()["enable_metadata_routing"])


def fit_keywords(estimator: Any, role: str, is_last: bool = True) -> list[str]:
    """The keywords under which ``fit`` takes "sample_weight" or "groups", however deep they go.

    In a pipeline, weights go to every step that takes them. Groups go to any splitter that does.
    """
    parameters = inspect.signature(estimator.fit).parameters
    forwards = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if routes_metadata() and forwards and hasattr(estimator, "get_metadata_routing"):
        is_wanted = role != "groups" or estimator.get_metadata_routing().consumes("fit", [role])
        return [role] if is_wanted else []
    if is_from(estimator, "sklearn.pipeline", "Pipeline"):
        return [
            f"{name}__{keyword}"
            for place, (name, step) in enumerate(estimator.steps, 1)
            if hasattr(step, "fit")
            for keyword in fit_keywords(step, role, is_last and place == len(estimator.steps))
        ]
    if role == "groups" and takes_groups(getattr(estimator, "cv", None)):
        return [role]
    if role in parameters:
        return [role]
    wrapped = (getattr(estimator, name, None) for name in ("estimator", "regressor"))
    if forwards and (inner := [each for each in wrapped if hasattr(each, "fit")]):
        return fit_keywords(inner[0], role, is_last)
    if role == "groups" or not is_last:
        return []
    if forwards:
        return [role]
    raise InputTypeError(
        f"sample_weight was given, but {type(estimator).__name__}.fit does not take it. "
        "Leave the weights out, or use another estimator."
    )


def gives(estimator: Any, form: str) -> bool:
    """Whether an estimator can predict in one of the forms in `responses`."""
    forms = (DECISION, PROBABILITY) if form == SCORE else (form,)
    return any(hasattr(estimator, METHODS.get(each, "predict")) for each in forms)


def estimator_response(fitted: Any, X: Any, form: str, classes: Any) -> NDArray[Any]:
    """A fitted estimator's predictions, in one of the forms in `responses`."""
    method = form
    if form == SCORE:
        order = (DECISION, PROBABILITY) if len(classes) == 2 else (PROBABILITY, DECISION)
        method = next(each for each in order if gives(fitted, each))
    values = np.asarray(getattr(fitted, METHODS.get(method, "predict"))(X))
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("It predicted NaN or infinity.")
    if form == VALUE:
        return values
    if form == CLASS:
        return _places(values.reshape(len(values)), classes)
    if values.ndim == 1:
        values = np.stack([-values if method == DECISION else 1 - values, values], axis=1)
    # The last column serves any class that it never saw.
    unseen = np.full((len(values), 1), values.min() - 1 if method == DECISION else 0.0)
    values = np.hstack([values, unseen])[:, _places(classes, getattr(fitted, "classes_", classes))]
    return values[:, 1:] if len(classes) == 2 and form != PROBABILITY else values


def _places(labels: NDArray[Any], classes: Any) -> Ints:
    """Each label's place among the classes, or -1."""
    place_of = {label: place for place, label in enumerate(np.asarray(classes).tolist())}
    return np.array([place_of.get(label, -1) for label in labels.tolist()], np.int64)
