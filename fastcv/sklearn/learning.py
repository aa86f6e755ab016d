"""scikit-learn's ``learning_curve``."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastcv.runtime.compile import Ints
from fastcv.sklearn import terms
from fastcv.sklearn.request import ClosedFormRequest
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if

_SHARES = np.linspace(0.1, 1.0, 5)


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = _SHARES,
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: Any = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: Any = np.nan,
    return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> Any:
    """Score on the first rows of each training set, as scikit-learn's ``learning_curve`` does.

    The parameters, their defaults, the subsets and the signs of the scores are scikit-learn's.

    Returns
    -------
    train_sizes : ndarray of shape (n_sizes,)
    train_scores, test_scores : ndarray of shape (n_sizes, n_splits)

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import learning_curve
    >>> X, y = [[x] for x in range(9)], [x % 2 + x for x in range(9)]
    >>> sizes, _, scores = learning_curve(Ridge(), X, y, train_sizes=[0.5, 1.0], cv=3)
    >>> sizes.tolist(), scores.shape
    ([3, 6], (2, 3))
    """
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose or exploit_incremental_learning or return_times)
        request = ClosedFormRequest([estimator], X, y, groups, [scoring])
        splitter = terms.model_selection.check_cv(cv, y, classifier=request.grid.classifies)
        cv = list(splitter.split(X, y, groups))
        if shuffle:
            random = terms.validation.check_random_state(random_state)
            cv, shuffle = [(random.permutation(train), test) for train, test in cv], False
        leave_to_sklearn_if(not cv or any(np.asarray(train).dtype == bool for train, _ in cv))
        return _curve(request, cv, _counts(train_sizes, len(cv[0][0])), n_jobs)
    return terms.model_selection.learning_curve(
        estimator, X, y, groups=groups, train_sizes=train_sizes, cv=cv, scoring=scoring,
        exploit_incremental_learning=exploit_incremental_learning, n_jobs=n_jobs,
        pre_dispatch=pre_dispatch, verbose=verbose, shuffle=shuffle, random_state=random_state,
        error_score=error_score, return_times=return_times, params=params,
    )  # fmt: skip


def _counts(train_sizes: Any, n_rows: int) -> Ints:
    """Sizes that scikit-learn would refuse, or warn of, are left to it."""
    given = np.asarray(train_sizes)
    leave_to_sklearn_if(given.ndim != 1 or not given.size or given.dtype.kind not in "if")
    are_shares = given.dtype.kind == "f"
    leave_to_sklearn_if(not 0 < given.min() <= given.max() <= (1 if are_shares else n_rows))
    counts: Ints = np.unique((given * n_rows).astype(int).clip(1) if are_shares else given)
    leave_to_sklearn_if(len(counts) < len(given))
    return counts


def _curve(request: ClosedFormRequest, pairs: Any, counts: Ints, n_jobs: int | None) -> Any:
    if (classes := request.data.classes) is not None:
        # Its fits and its scorers have their own ways with an absent class.
        smallest = (request.data.y[train[: counts[0]]] for train, _ in pairs)
        leave_to_sklearn_if(any(len(np.unique(labels)) < len(classes) for labels in smallest))
    train_scores, test_scores = [], []
    for count in counts:
        subsets = [(train[:count], test) for train, test in pairs]
        found = request.score(subsets, n_jobs, scores_training=True)
        train_scores.append(found.train[0][0])
        test_scores.append(found.test[0][0])
    return counts, np.array(train_scores), np.array(test_scores)
