"""scikit-learn's arguments in our terms, and the way to give a request back to it."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import FitError, RefusalError
from fastcv.folds import Folds, KFold, StratifiedKFold
from fastcv.folds.given import is_splitter
from fastcv.folds.splitters.base import Splitter
from fastcv.models.settings import has_supported_sklearn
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


class LeftToSklearnError(Exception):
    """The request has no closed form that gives scikit-learn's result."""


# Input that we refuse goes to scikit-learn too, which may accept it, or words its own error.
HANDED_OVER = (LeftToSklearnError, RefusalError, FitError)

_SCORERS = {
    "r2": ("r2", 1),
    "neg_mean_squared_error": ("mse", -1),
    "neg_root_mean_squared_error": ("rmse", -1),
    "neg_mean_absolute_error": ("mae", -1),
    "neg_mean_poisson_deviance": ("poisson_deviance", -1),
    "neg_log_loss": ("log_loss", -1),
    "neg_brier_score": ("brier", -1),
    "accuracy": ("accuracy", 1),
    "balanced_accuracy": ("balanced_accuracy", 1),
    "roc_auc": ("roc_auc", 1),
}
_UNSHUFFLED_TWINS = {model_selection.KFold: KFold, model_selection.StratifiedKFold: StratifiedKFold}
_REPEATABLE = (
    Splitter,
    model_selection.LeaveOneOut,
    model_selection.LeaveOneGroupOut,
    model_selection.TimeSeriesSplit,
)


def leave_to_sklearn_if(condition: Any) -> None:
    if condition:
        raise LeftToSklearnError


def metric_and_sign(scoring: Any, default: str) -> tuple[str, int]:
    """Our metric for a scorer's name, and the sign that makes larger better."""
    name = default if scoring is None else scoring
    leave_to_sklearn_if(not isinstance(name, str) or name not in _SCORERS)
    return _SCORERS[name]


def drawn(cv: Any, X: Any, y: Any, groups: Any = None, classifies: bool = False) -> Any:
    """``cv`` with scikit-learn's defaults, in a form that gives the same splits each time.

    It can then still be handed over, with nothing drawn twice from a generator or a random state.
    """
    if cv is None or isinstance(cv, Integral):
        return (StratifiedKFold if classifies else KFold)(5 if cv is None else int(cv))
    if type(cv) is model_selection.KFold and cv.shuffle:
        # It cuts one permutation into runs. Making its index arrays would outlast all our fits.
        sizes, labels = KFold(cv.n_splits).folds(len(X)).test_sizes, np.empty(len(X), np.int32)
        order = validation.check_random_state(cv.random_state).permutation(len(X))
        labels[order] = np.arange(cv.n_splits).repeat(sizes)
        return Folds.from_labels(labels)
    if twin := _UNSHUFFLED_TWINS.get(type(cv)):
        cv = cv if cv.shuffle else twin(cv.n_splits)
    if isinstance(cv, _REPEATABLE) or not is_splitter(cv):
        return list(cv) if isinstance(cv, Iterator) else cv
    return list(cv.split(X, y, groups))


def as_arrays(X: Any, y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """X and y as scikit-learn's linear models read them. Bad values show in our first pass."""
    try:
        if type(X) is not np.ndarray:
            X = validation.check_array(X, ensure_all_finite=False)
        y = np.asarray(y)
    except (ValueError, TypeError) as refusal:  # It is scikit-learn's or NumPy's, and not a bug.
        raise LeftToSklearnError from refusal
    leave_to_sklearn_if(type(X) is not np.ndarray or X.ndim != 2 or X.shape[1] == 0)
    leave_to_sklearn_if(y.ndim == 0 or len(y) != len(X))
    return X, y


def to_hand_over(given: Any, drawn_cv: Any) -> Any:
    """The user's own ``cv``, unless drawing from it again would give other splits."""
    return given if isinstance(drawn_cv, Splitter) else drawn_cv
