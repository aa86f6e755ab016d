"""scikit-learn's arguments in our terms, and the way to give a request back to it."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.folds import Folds, KFold, StratifiedKFold
from fastcv.runtime.extras import require

sklearn, linear_model, model_selection, validation = (
    require(f"sklearn{module}", "sklearn", "fastcv.sklearn")
    for module in ("", ".linear_model", ".model_selection", ".utils.validation")
)


class LeftToSklearnError(Exception):
    """The request has no closed form that gives scikit-learn's result."""


# Input that we refuse goes to scikit-learn too, which may accept it, or words its own error.
HANDED_OVER = (LeftToSklearnError, ValueError, TypeError, MemoryError)

_SCORERS = {
    "r2": ("r2", 1),
    "neg_mean_squared_error": ("mse", -1),
    "neg_root_mean_squared_error": ("rmse", -1),
    "neg_mean_absolute_error": ("mae", -1),
    "accuracy": ("accuracy", 1),
    "balanced_accuracy": ("balanced_accuracy", 1),
    "roc_auc": ("roc_auc", 1),
}
_UNSHUFFLED_TWINS = {model_selection.KFold: KFold, model_selection.StratifiedKFold: StratifiedKFold}


def leave_to_sklearn_if(condition: Any) -> None:
    if condition:
        raise LeftToSklearnError


def routes_metadata() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def metric_and_sign(scoring: Any, default: str) -> tuple[str, int]:
    """Our metric for a scorer's name, and the sign that makes larger better."""
    name = default if scoring is None else scoring
    leave_to_sklearn_if(not isinstance(name, str) or name not in _SCORERS)
    return _SCORERS[name]


def reusable(cv: Any) -> Any:
    """A generator of splits as a list, so that scikit-learn can still read it after us."""
    return list(cv) if isinstance(cv, Iterator) else cv


def splitter(cv: Any, n_rows: int, classifies: bool = False) -> Any:
    """``cv`` with scikit-learn's defaults, in our cheaper forms where the folds are the same."""
    if cv is None or isinstance(cv, Integral):
        return (StratifiedKFold if classifies else KFold)(5 if cv is None else int(cv))
    if type(cv) is model_selection.KFold and cv.shuffle:
        # It cuts one permutation into runs. Making its index arrays would outlast all our fits.
        labels = np.empty(n_rows, np.int32)
        order = validation.check_random_state(cv.random_state).permutation(n_rows)
        labels[order] = np.arange(cv.n_splits).repeat(KFold(cv.n_splits).folds(n_rows).test_sizes)
        return Folds.from_labels(labels)
    twin = _UNSHUFFLED_TWINS.get(type(cv))
    return twin(cv.n_splits) if twin and not cv.shuffle else cv


def dense_features(X: Any) -> NDArray[Any]:
    """X as scikit-learn's linear models read it. Bad values show later, in our first pass."""
    if type(X) is not np.ndarray:
        X = validation.check_array(X, ensure_all_finite=False)
    leave_to_sklearn_if(type(X) is not np.ndarray or X.ndim != 2 or X.shape[1] == 0)
    features: NDArray[Any] = X
    return features
