"""``cross_val_score`` and ``cross_val_predict``."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from fastcv.api.verbs import cross_validate
from fastcv.models.estimators import routes_metadata
from fastcv.models.responses import LOG
from fastcv.models.stand_ins import stand_in, why_not_on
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
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose)
        request = ClosedFormRequest.to_score(estimator, X, y, groups, scoring)
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        result = request.run(splits, n_jobs)
        return request.signed(result.fold_scores, result)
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
        request = ClosedFormRequest.of(estimator, X, y, groups)
        # For y of one column, the shape of the predictions varies by estimator.
        leave_to_sklearn_if(request.y.shape[1:] == (1,))
        splits = request.splits(cv)
        cv = terms.to_hand_over(cv, splits)
        result = request.run(splits, n_jobs, return_predictions=True)
        folds, predictions = result.folds, result.predictions
        leave_to_sklearn_if(folds.n_repeats > 1 or folds.test_sizes.sum() != folds.n_rows)
        leave_to_sklearn_if(np.any(predictions != predictions))  # NaN marks a row never tested.
        return predictions
    options = {"groups": groups, "cv": cv, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    return terms.model_selection.cross_val_predict(
        estimator, X, y, pre_dispatch=pre_dispatch, method=method, **options
    )


class ClosedFormRequest(NamedTuple):
    """A call that passed every check that can be made before any splits are drawn."""

    estimator: Any
    X: Any
    y: Any
    groups: Any
    metric: str
    sign: int
    classifies: bool
    link: str

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, groups: Any, scoring: Any = None) -> Self:
        model = stand_in(estimator)
        leave_to_sklearn_if(isinstance(model, str) or (groups is not None and routes_metadata()))
        assert not isinstance(model, str)
        (X, y), classifies = terms.as_arrays(X, y), model.is_classifier
        leave_to_sklearn_if(why_not_on(X, X.shape, model))
        leave_to_sklearn_if(classifies and y.shape[1:] not in ((), (1,)))
        leave_to_sklearn_if(classifies and y.dtype.kind == "f" and (y != np.floor(y)).any())
        metric, sign = terms.metric_and_sign(scoring, "accuracy" if classifies else "r2")
        return cls(estimator, X, y, groups, metric, sign, classifies, model.link)

    @classmethod
    def to_score(cls, estimator: Any, X: Any, y: Any, groups: Any, scoring: Any) -> Self:
        request = cls.of(estimator, X, y, groups, scoring)
        leave_to_sklearn_if(scoring is None and request.link == LOG)  # Its own score is not R².
        return request

    def splits(self, cv: Any) -> Any:
        return terms.drawn(cv, self.X, self.y, self.groups, self.classifies)

    def run(self, cv: Any, n_jobs: int | None, **options: Any) -> CVResult:
        groups = None if isinstance(cv, list) else self.groups  # A list was drawn with them.
        options |= {"groups": groups, "metric": self.metric, "n_jobs": n_jobs, "progress": False}
        return cross_validate(self.X, self.y, self.estimator, cv=cv, **options)

    def signed(self, scores: Any, result: CVResult) -> Any:
        """Some scores by split as scikit-learn's, unless it would give others."""
        # It has its own R² for a constant y, and its own ROC AUC for many classes.
        leave_to_sklearn_if(scores is None or np.isnan(scores).any())
        leave_to_sklearn_if(self.metric == "roc_auc" and len(result.classes) > 2)
        # For one row we take the root after averaging over the targets, and it does so before.
        is_by_row = self.y.ndim > 1 and result.folds.leave_one_out
        leave_to_sklearn_if(self.metric == "rmse" and is_by_row)
        return self.sign * np.asarray(scores)
