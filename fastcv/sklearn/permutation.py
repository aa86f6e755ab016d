"""scikit-learn's ``permutation_test_score``."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from fastcv.api.permutation import PermutedRuns
from fastcv.api.procedure import Procedure, run_procedure
from fastcv.folds import takes_groups
from fastcv.folds.given import is_splitter, reads_X
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.metric_set import MetricSet
from fastcv.sklearn import terms
from fastcv.sklearn.functions import cross_val_score
from fastcv.sklearn.request import ClosedFormRequest
from fastcv.sklearn.terms import HANDED_OVER, leave_to_sklearn_if

_HELD_ROWS = 1 << 21  # In the permutations that are drawn ahead.


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> Any:
    """Test a score against shuffled targets, as scikit-learn's ``permutation_test_score`` does.

    The parameters, their defaults, the permutations and the signs of the scores are scikit-learn's.

    Returns
    -------
    score : float
    permutation_scores : ndarray of shape (n_permutations,)
    pvalue : float

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from fastcv.sklearn import permutation_test_score
    >>> X, y = [[x] for x in range(20)], [x % 3 + x for x in range(20)]
    >>> float(permutation_test_score(Ridge(), X, y, n_permutations=99, cv=2)[2])
    0.01
    """
    request = None
    with suppress(*HANDED_OVER):
        leave_to_sklearn_if(params or verbose or type(n_permutations) is not int)
        leave_to_sklearn_if(
            n_permutations < 1 or (groups is not None and np.shape(groups) != (len(y),))
        )
        request = ClosedFormRequest([estimator], X, y, groups, [scoring])
    if request is None:
        return terms.model_selection.permutation_test_score(
            estimator, X, y, groups=groups, cv=cv, n_permutations=n_permutations, n_jobs=n_jobs,
            random_state=random_state, verbose=verbose, scoring=scoring, params=params,
        )  # fmt: skip

    cv = list(cv) if isinstance(cv, Iterator) else cv
    request.groups, y = groups if takes_groups(cv) else None, request.data.y
    options = {"groups": request.groups, "scoring": scoring, "cv": cv, "n_jobs": n_jobs}
    fold_scores = partial(cross_val_score, estimator, X, error_score="raise", **options)
    score, found = fold_scores(y=y).mean(), list[float]()
    orders = islice(_orders(len(y), groups, random_state), n_permutations)
    # Its RMSE is the mean of the folds' roots, which a run with many targets does not give.
    (metric,), grid = request.metrics, request.grid
    is_linear = grid.paths and metric.loss and not (grid.classifies or metric.root)
    shares_splits = is_linear and _is_fixed(cv)
    size = max(1, _HELD_ROWS // len(y)) if shares_splits and np.isfinite(score) else 1
    while batch := list(islice(orders, size)):
        with suppress(*HANDED_OVER):
            leave_to_sklearn_if(size == 1)
            found.extend(_score_together(request, cv, batch, n_jobs))
            continue
        found += [fold_scores(y=y[order]).mean() for order in batch]
    null_scores = np.array(found)
    return score, null_scores, (np.sum(null_scores >= score) + 1.0) / (n_permutations + 1)


def _orders(n_rows: int, groups: Any, random_state: Any) -> Iterator[Ints]:
    """The permutations that scikit-learn draws: one for each group in turn."""
    random = terms.validation.check_random_state(random_state)
    if groups is None:
        while True:
            yield random.permutation(n_rows)
    codes = np.unique(groups, return_inverse=True)[1]
    by_group = np.argsort(codes, kind="stable")
    members, places = np.split(by_group, np.bincount(codes).cumsum()[:-1]), np.argsort(by_group)
    while True:
        yield np.concatenate([random.permutation(rows) for rows in members])[places]


def _is_fixed(cv: Any) -> bool:
    """Whether ``cv`` is known to give the same splits each time, whatever y is."""
    if not is_splitter(cv):
        return True
    is_random = hasattr(cv, "random_state") and getattr(cv, "shuffle", True)
    is_seeded = not is_random or isinstance(cv.random_state, Integral)
    return is_seeded and not (reads_X(cv) or "Stratified" in type(cv).__name__)


def _score_together(
    request: ClosedFormRequest, cv: Any, orders: list[Ints], n_jobs: int | None
) -> Floats:
    remaining = iter(orders)

    def permute(values: Floats, count: int) -> Floats:
        return np.array([values.take(order, axis=1) for order in islice(remaining, count)])

    def work(procedure: Procedure) -> Floats:
        own = procedure.request
        own.metrics = MetricSet([replace(own.metrics.first, pooled=False)])
        return PermutedRuns(procedure).null_scores(permute, len(orders))

    splits, (metric,) = request.splits(cv), request.metrics
    groups = None if isinstance(splits, list) else request.groups
    options = {"cv": splits, "groups": groups, "metric": metric.name, "n_jobs": n_jobs}
    data, (model,) = (np.asarray(request.data.X), request.data.y), request.grid.candidates
    scores = run_procedure(
        "permutation_test_score", data, model, options | {"progress": False}, work
    )
    leave_to_sklearn_if(np.isnan(scores).any())
    return scores if metric.greater_is_better else -scores
