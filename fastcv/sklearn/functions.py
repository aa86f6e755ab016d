"""``cross_val_score`` and ``cross_val_predict``."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastcv.api.verbs import cross_validate
from fastcv.errors import FitError
from fastcv.models.outside import can_stand_in, stand_in
from fastcv.results.cv_result import CVResult
from fastcv.sklearn import terms
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    error_score: Any = np.nan,
) -> Any:
    """Score an estimator on each split, as ``sklearn.model_selection.cross_val_score`` does.

    The parameters, their defaults and the signs of the scores are scikit-learn's.

    Returns
    -------
    ndarray of shape (n_splits,)

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import cross_val_score
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> cross_val_score(Ridge(0.5), X, y, cv=2, scoring="neg_mean_absolute_error").round(6)
    array([-2., -2.])
    """
    cv = terms.reusable(cv)
    with suppress(*HANDED_OVER, FitError):
        leave_to_sklearn_if(params or verbose)
        result, sign = _validate(estimator, X, y, groups, cv, n_jobs, scoring)
        scores = result.fold_scores
        assert scores is not None
        leave_to_sklearn_if(np.isnan(scores).any())  # It has its own R² for a constant y.
        return sign * scores
    options = {"groups": groups, "cv": cv, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    return terms.model_selection.cross_val_score(
        estimator,
        X,
        y,
        scoring=scoring,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
        **options,
    )


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: Any = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Predict each row while it is held out, as ``sklearn.model_selection.cross_val_predict`` does.

    The parameters and their defaults are scikit-learn's.

    Returns
    -------
    ndarray with a row for each row of X

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import cross_val_predict
    >>> cross_val_predict(Ridge(0.5), [[0], [1], [2], [3]], [1, 3, 5, 7], cv=2).round(6)
    array([3.5, 4.5, 3.5, 4.5])
    """
    cv = terms.reusable(cv)
    with suppress(*HANDED_OVER, FitError):
        # For y of one column, the shape of the predictions varies by estimator.
        leave_to_sklearn_if(params or verbose or method != "predict" or np.shape(y)[1:] == (1,))
        result, _ = _validate(estimator, X, y, groups, cv, n_jobs, predicts=True)
        folds, predictions = result.folds, result.predictions
        leave_to_sklearn_if(folds.n_repeats > 1 or folds.test_sizes.sum() != folds.n_rows)
        leave_to_sklearn_if(np.any(predictions != predictions))  # NaN marks a row never tested.
        return predictions
    options = {"groups": groups, "cv": cv, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    return terms.model_selection.cross_val_predict(
        estimator, X, y, pre_dispatch=pre_dispatch, method=method, **options
    )


def _validate(
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any,
    cv: Any,
    n_jobs: int | None,
    scoring: Any = None,
    predicts: bool = False,
) -> tuple[CVResult, int]:
    """A result with fold scores or predictions, and the sign of scikit-learn's scores."""
    model = stand_in(estimator)
    leave_to_sklearn_if(model is None or (groups is not None and terms.routes_metadata()))
    assert model is not None
    X, y, classifies = terms.dense_features(X), np.asarray(y), model.is_classifier
    leave_to_sklearn_if(y.ndim == 0 or not can_stand_in(model, X, *X.shape))
    leave_to_sklearn_if(classifies and y.dtype.kind == "f" and (y != np.floor(y)).any())
    metric, sign = terms.metric_and_sign(scoring, "accuracy" if classifies else "r2")
    cv = terms.splitter(cv, len(X), classifies)
    result = cross_validate(
        X,
        y,
        estimator,
        cv=cv,
        groups=groups,
        metric=metric,
        return_predictions=predicts,
        n_jobs=n_jobs,
        progress=False,
    )
    if not predicts:
        leave_to_sklearn_if(result.fold_scores is None)
        leave_to_sklearn_if(metric == "roc_auc" and len(result.classes) > 2)
        # For one row we take the root after averaging over the targets, and it does so before.
        leave_to_sklearn_if(metric == "rmse" and y.ndim > 1 and result.folds.leave_one_out)
    return result, sign
