"""``cross_validate``, ``cross_val_score``, ``cross_val_predict`` and ``validation_curve``."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastcv.engines.outside.split_scores import folds_for
from fastcv.models.outside.grids import settings_of, with_each_setting
from fastcv.sklearn import terms
from fastcv.sklearn.request import ClosedFormRequest
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if


def cross_validate(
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
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> Any:
    """Score by several metrics at once, as ``sklearn.model_selection.cross_validate`` does.

    The parameters, their defaults and the signs of the scores are scikit-learn's. The splits share
    ``fit_time`` equally, and ``score_time`` is zero.

    Returns
    -------
    dict of ndarray of shape (n_splits,)

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import cross_validate
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> list(cross_validate(Ridge(), X, y, cv=2, scoring=["r2", "neg_mean_absolute_error"]))
    ['fit_time', 'score_time', 'test_r2', 'test_neg_mean_absolute_error']
    """
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose or return_estimator)
        scorings = terms.scorings(scoring)
        request = ClosedFormRequest([estimator], X, y, groups, list(scorings.values()))
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        found = request.score(splits, n_jobs, return_train_score)
        results: dict[str, Any] = request.times(found.test[0].size)
        if return_indices:
            pairs = splits if isinstance(splits, list) else folds_for(splits, request.data, groups)
            results["indices"] = dict(zip(("train", "test"), zip(*pairs, strict=True), strict=True))
        for place, name in enumerate(scorings):
            results[f"test_{name}"] = found.test[place][0]
            if return_train_score:
                results[f"train_{name}"] = found.train[place][0]
        return results
    return terms.model_selection.cross_validate(
        estimator, X, y, groups=groups, scoring=scoring, cv=cv, n_jobs=n_jobs, verbose=verbose,
        params=params, pre_dispatch=pre_dispatch, return_train_score=return_train_score,
        return_estimator=return_estimator, return_indices=return_indices, error_score=error_score,
    )  # fmt: skip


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
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose)
        request = ClosedFormRequest([estimator], X, y, groups, [scoring])
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        return request.score(splits, n_jobs).test[0][0]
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
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose or method != "predict")
        request = ClosedFormRequest([estimator], X, y, groups)
        # For y of one column, the shape of the predictions varies by estimator.
        leave_to_sklearn_if(request.data.y.shape[1:] == (1,))
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        return request.predict(splits, n_jobs)
    options = {"groups": groups, "cv": cv, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    return terms.model_selection.cross_val_predict(
        estimator, X, y, pre_dispatch=pre_dispatch, method=method, **options
    )


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    error_score: Any = np.nan,
    params: dict[str, Any] | None = None,
) -> Any:
    """Score each value of one setting, as ``sklearn.model_selection.validation_curve`` does.

    The parameters, their defaults and the signs of the scores are scikit-learn's.

    Returns
    -------
    train_scores, test_scores : ndarray of shape (n_values, n_splits)

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import validation_curve
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> validation_curve(Ridge(), X, y, param_name="alpha", param_range=[0, 0.5], cv=2)[0].round(6)
    array([[1.  , 1.  ],
           [0.75, 0.75]])
    """
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose or not isinstance(param_name, str))
        estimators = with_each_setting(estimator, settings_of({param_name: param_range}))
        request = ClosedFormRequest(estimators, X, y, groups, [scoring])
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        found = request.score(splits, n_jobs, scores_training=True)
        return found.train[0], found.test[0]
    return terms.model_selection.validation_curve(
        estimator, X, y, param_name=param_name, param_range=param_range, groups=groups, cv=cv,
        scoring=scoring, n_jobs=n_jobs, pre_dispatch=pre_dispatch, verbose=verbose,
        error_score=error_score, params=params,
    )  # fmt: skip
