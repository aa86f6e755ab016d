"""scikit-learn's arguments in our terms, and the way to give a request back to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastcv.errors import FitError, RefusalError
from fastcv.folds.splitters.base import Splitter
from fastcv.models.base import NotClosedFormError
from fastcv.models.outside.settings import has_supported_sklearn
from fastcv.runtime.extras import require

sklearn, linear_model, model_selection, validation = (
    require(f"sklearn{module}", "sklearn", "fastcv.sklearn")
    for module in ("", ".linear_model", ".model_selection", ".utils.validation")
)

if not has_supported_sklearn():
    raise ImportError(
        f"fastcv.sklearn needs scikit-learn 1.7 or later, but {sklearn.__version__} is installed. "
        "Upgrade it."
    )


# Input that we refuse goes to scikit-learn too, which may accept it, or words its own error.
HANDED_OVER = (NotClosedFormError, RefusalError, FitError)


def leave_to_sklearn_if(condition: Any) -> None:
    if condition:
        raise NotClosedFormError


def are_several(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | dict)


def scorings(scoring: Any) -> dict[str, Any]:
    """Each scorer, or its name, under the name that it has in results."""
    if not are_several(scoring):
        return {"score": scoring}
    leave_to_sklearn_if(not scoring or not all(isinstance(name, str) for name in scoring))
    leave_to_sklearn_if(len(set(scoring)) < len(scoring))
    return scoring if isinstance(scoring, dict) else {name: name for name in scoring}


def to_hand_over(given: Any, splits: Any) -> Any:
    """The user's own ``cv``, unless drawing from it again would give other splits."""
    return given if isinstance(splits, Splitter) else splits


@contextmanager
def on_splits(estimator: Any, splits: Any) -> Iterator[None]:
    """For scikit-learn's own ``fit``, once splits may have been drawn from the estimator's cv."""
    given = estimator.cv
    estimator.cv = to_hand_over(given, splits)
    try:
        yield
    finally:
        estimator.cv = given
