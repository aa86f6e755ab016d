"""The two verbs: check the request, make the folds, run, and report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from fastcv.api.request import Outputs, Request, SplitOptions, refuse_nesting
from fastcv.api.runs import choose, nest, score_alone
from fastcv.data.dataset import Roles
from fastcv.data.dropped import noted_in_errors
from fastcv.errors import InputError
from fastcv.folds.durations import Size
from fastcv.results.cv_result import CVResult
from fastcv.results.selection import Selection
from fastcv.runtime import progress as progress_bar
from fastcv.runtime.threads import count_jobs, with_threads

Result = TypeVar("Result")
_Metric = str | Callable[..., Any]
MetricArgument = _Metric | Sequence[_Metric] | Mapping[str, _Metric] | None


def cross_validate(
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    method: str = "kfold",
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_size: float | Size = None,
    gap: Size = None,
    max_train_size: Size = None,
    random_state: Any = 0,
    cv: Any = None,
    stratify: Any = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    drop_missing: bool = False,
    metric: MetricArgument = None,
    greater_is_better: bool | None = None,
    rule: str = "best",
    inner: Any = None,
    return_predictions: bool = False,
    return_train_score: bool = False,
    intervals: bool = False,
    refit: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> CVResult:
    """Estimate how well a model will predict rows that it has not seen.

    Given candidates, the choice among them is made afresh in each training set, so the estimate
    is not flattered by it. An option that the request cannot use is an error, except
    ``random_state``.

    Parameters
    ----------
    X : array-like, data frame, sparse matrix, Stream or Dask collection
        A row per observation.
    y : array-like or column name
        What to predict. For several targets, two dimensions or a list of names.
    model : model, estimator, or a list or dict of them, default ``OLS()``
        One of fastcv's, or anything with ``fit`` and ``predict``, which is refitted on each split
        unless it is recognised. A list, a dict or a sequence of settings gives candidates.
    method : str, default "kfold"
        Or "holdout", "stratified", "repeated", "loo", "nested", "timeseries" or "blocked".
    n_splits, n_repeats, test_size, gap, max_train_size, random_state
        As for `make_folds`.
    cv : Folds, splitter, iterable of (train, test) pairs, or int, optional
        Given splits, in place of ``method``. An integer is ``n_splits``.
    stratify, groups, times : array-like or column name, optional
        As for `make_folds`. Classifiers are stratified by y unless ``stratify=False``.
    sample_weight : array-like or column name, optional
        Weights both the fits and the scores. A row of weight zero counts as absent.
    drop_missing : bool, default False
        Before splitting, leave out the rows that lack a value in a column in use, unless the
        model imputes it. Predictions and ``folds`` keep to the rows of the input.
    metric : name, function or scorer, or a list or dict of them, optional
        For numbers "mse" (the default), "rmse", "mae", "mape", "r2", "correlation" or
        "poisson_deviance". For classes "accuracy" (the default), "balanced_accuracy", "precision",
        "recall", "f1", "roc_auc", "average_precision", "log_loss" or "brier". Also a function of
        ``(y_true, y_pred)``, or a scorer of scikit-learn's or its name. Of several, the first is
        ``score`` and decides any choice.
    greater_is_better : bool, optional
        Required when choosing by a function.
    rule : {"best", "one_se"}
        "one_se" chooses the simplest candidate within one standard error of the best.
    inner : int, "loo" or splitter, optional
        The splits on which candidates are compared within each training set: by default 5, or as
        many as fit.
    return_predictions : bool, default False
        Keep the held-out ``predictions``, and a classifier's ``probabilities``.
    return_train_score : bool, default False
        Score each fit on its own training rows too.
    intervals : bool, default False
        Keep what ``predict_interval`` needs.
    refit : bool, default False
        Also fit a lone outside estimator to all rows, as ``estimator``. A chosen one always is.
    n_jobs : int, optional
        By default, the cores allowed for closed forms, and one for refits. -1 is all cores, and -2
        all but one. It never changes the result.
    progress : bool, default True
        Show a bar after a second of work, on a terminal or in a notebook, and never in a pipe.

    Returns
    -------
    CVResult

    Examples
    --------
    >>> import fastcv
    >>> X, y = [0, 1, 2, 3, 4, 5], [0.1, 0.9, 2.2, 2.8, 4.1, 5.0]
    >>> round(fastcv.cross_validate(X, y, method="loo").score, 4)
    0.0307
    """
    options = SplitOptions(
        method, n_splits, n_repeats, test_size, gap, max_train_size, random_state, cv
    )
    roles = Roles(y, sample_weight, groups, times, stratify)
    outputs = Outputs(return_predictions, return_train_score, intervals, refit)

    def run(n_refits: int) -> CVResult:
        request = Request(
            X, roles, model, options, metric, greater_is_better, rule,
            nests=True, drop_missing=drop_missing,
        )  # fmt: skip
        with noted_in_errors(request.dropped):
            if request.models.has_choice:
                return nest(request, inner, outputs, n_refits)
            refuse_nesting(method, inner)
            return score_alone(request, outputs, n_refits)

    return with_settings(run, n_jobs, progress)


def select(
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    method: str = "kfold",
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_size: float | Size = None,
    gap: Size = None,
    max_train_size: Size = None,
    random_state: Any = 0,
    cv: Any = None,
    stratify: Any = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    drop_missing: bool = False,
    metric: MetricArgument = None,
    greater_is_better: bool | None = None,
    rule: str = "best",
    return_predictions: bool = False,
    return_train_score: bool = False,
    intervals: bool = False,
    refit: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Score candidates on the same folds, and choose one.

    The winner's score is optimistic. `cross_validate` with the same candidates gives an honest one.
    The parameters are those of `cross_validate`, without ``inner`` or ``method="nested"``.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import fastcv
    >>> X, y = [0, 1, 2, 3, 4, 5], [0.1, 0.9, 2.2, 2.8, 4.1, 5.0]
    >>> models = {"mean": fastcv.OLS(columns=[]), "line": fastcv.OLS()}
    >>> fastcv.select(X, y, models, method="loo").best_name
    'line'
    """
    if method == "nested":
        raise InputError(
            'select makes one choice, so it cannot use method="nested". For the error of choosing, '
            "call cross_validate with the same candidates."
        )
    options = SplitOptions(
        method, n_splits, n_repeats, test_size, gap, max_train_size, random_state, cv
    )
    roles = Roles(y, sample_weight, groups, times, stratify)
    outputs = Outputs(return_predictions, return_train_score, intervals, refit)

    def run(n_refits: int) -> Selection:
        request = Request(
            X, roles, model, options, metric, greater_is_better, rule,
            nests=intervals, drop_missing=drop_missing,
        )  # fmt: skip
        with noted_in_errors(request.dropped):
            return choose(request, outputs, n_refits)

    return with_settings(run, n_jobs, progress)


def with_settings(run: Callable[[int], Result], n_jobs: int | None, progress: bool) -> Result:
    token = progress_bar.wanted.set(progress is None or bool(progress))
    try:
        if n_jobs is None:
            return run(1)
        count = count_jobs(n_jobs)
        return with_threads(count, lambda: run(count))
    except BaseException:
        progress_bar.clear()
        raise
    finally:
        progress_bar.wanted.reset(token)
