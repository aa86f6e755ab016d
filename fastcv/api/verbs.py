"""The two verbs: check the request, make the folds, run, and report."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastcv.api.inner_folds import InnerFolds
from fastcv.api.request import Request, SplitOptions, refuse_without_candidates
from fastcv.data.dataset import Dataset, Roles
from fastcv.engines.contest import Contest
from fastcv.engines.nested import Choice, make_choice, score_nested
from fastcv.errors import InputError
from fastcv.models.model_list import ListedModel
from fastcv.results.base import Context
from fastcv.results.cv_result import CVResult
from fastcv.results.selection import Selection
from fastcv.runtime import progress as progress_bar
from fastcv.runtime.threads import count_jobs, with_threads

Result = TypeVar("Result")
MetricArgument = str | Callable[..., Any] | None


def cross_validate(
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    method: str = "kfold",
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_size: float | None = None,
    gap: int | None = None,
    max_train_size: int | None = None,
    random_state: Any = 0,
    cv: Any = None,
    stratify: Any = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    metric: MetricArgument = None,
    greater_is_better: bool | None = None,
    rule: str = "best",
    inner: Any = None,
    return_predictions: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> CVResult:
    """Estimate how well a model will predict rows that it has not seen.

    Given candidates, the choice among them is made afresh in each training set, so the estimate
    is not flattered by it. An option that the request cannot use is an error.

    Parameters
    ----------
    X : array-like, data frame, sparse matrix, Stream or Dask collection
        A row per observation.
    y : array-like or column name
        One or two dimensions.
    model : model, estimator, or a list or dict of them, default ``OLS()``
        Anything else with ``fit`` and ``predict`` is refitted on each split.
    method : {"kfold", "holdout", "stratified", "repeated", "loo", "nested", "timeseries"}
    n_splits, n_repeats, test_size, gap, max_train_size, random_state
        As for `make_folds`.
    cv : Folds, splitter, iterable of (train, test) pairs, or int, optional
        Given splits, in place of ``method``. An integer is ``n_splits``.
    stratify, groups, times : array-like or column name, optional
        As for `make_folds`. Classifiers are stratified by y unless ``stratify=False``.
    sample_weight : array-like or column name, optional
        Weights both the fits and the scores.
    metric : str or function of ``(y_true, y_pred)``, optional
        "mse" (the default), "rmse", "mae" or "r2"; for classifiers "accuracy" (the default),
        "balanced_accuracy" or "roc_auc". A function gets ``sample_weight=`` if there are weights.
    greater_is_better : bool, optional
        Required when choosing by a function.
    rule : {"best", "one_se"}
        "one_se" chooses the simplest candidate within one standard error of the best.
    inner : int, "loo" or splitter, default 5
        The splits on which candidates are compared within each training set.
    return_predictions : bool, default False
    n_jobs : int, optional
        By default, all cores for closed forms and one for refits. It never changes the result.
    progress : bool, default True
        Show a bar for long work, on a terminal or in a notebook.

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

    def run(n_refits: int) -> CVResult:
        request = Request(X, roles, model, options, metric, greater_is_better, rule, nests=True)
        if request.models.has_choice:
            return _nest(request, InnerFolds(request, inner), rule, return_predictions, n_refits)
        if method == "nested":
            refuse_without_candidates('method="nested"')
        if inner is not None and (type(inner) is not int or inner != 5):
            refuse_without_candidates("inner")
        return _score(request, request.models.entries[0], return_predictions, n_refits)

    return _with_settings(run, n_jobs, progress)


def select(
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    method: str = "kfold",
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_size: float | None = None,
    gap: int | None = None,
    max_train_size: int | None = None,
    random_state: Any = 0,
    cv: Any = None,
    stratify: Any = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    metric: MetricArgument = None,
    greater_is_better: bool | None = None,
    rule: str = "best",
    return_predictions: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Selection:
    """Score candidates on the same folds, and choose one.

    The winner's score is optimistic. `cross_validate` with the same candidates gives an honest one.
    The parameters are those of `cross_validate`, without ``inner``.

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

    def run(n_refits: int) -> Selection:
        request = Request(X, roles, model, options, metric, greater_is_better, rule, nests=False)
        data, folds, models = request.data, request.folds, request.models
        if return_predictions and models.per_target:
            raise InputError(
                "return_predictions cannot be used with alpha_per_target. Use cross_validate."
            )
        wants = request.wants(data, folds, choosing=True, predictions=False)
        choice = make_choice(data, models, folds, wants, rule, n_refits)
        predictions = None
        if return_predictions:
            winner = ListedModel(choice.fitted.model, choice.fitted.model)
            number = choice.contest.candidates()[choice.best][0]
            if (entry := choice.contest.entries[number]).given is not entry.linear:
                winner = entry
            predictions = _score(request, winner, True, n_refits).predictions
        return _selection(choice, rule, predictions)

    return _with_settings(run, n_jobs, progress)


def _with_settings(run: Callable[[int], Result], n_jobs: int | None, progress: bool) -> Result:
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


def _context(data: Dataset, run: Contest, engines: set[str] | None = None) -> Context:
    how = (engines or run.engines, run.is_stable, run.notes)
    return Context(*how, data.features, data.source.n_features)


def _score(request: Request, entry: ListedModel, predictions: bool, n_refits: int) -> CVResult:
    data, folds = request.data, request.folds
    wants = request.wants(data, folds, False, predictions)
    contest = Contest(data, (entry,), wants)
    scores = contest.run(folds, n_refits, fit_total=True)
    return CVResult(scores, contest.fit(0), _context(data, contest))


def _selection(choice: Choice, rule: str, predictions: Any = None) -> Selection:
    contest = choice.contest
    listed = [(contest.entries[number], value) for number, value in contest.candidates()]
    context = _context(contest.data, contest)
    return Selection(choice.scores, choice.fitted, context, listed, choice.best, rule, predictions)


def _nest(
    request: Request, inner: InnerFolds, rule: str, predictions: bool, n_refits: int
) -> CVResult:
    data, folds, models = request.data, request.folds, request.models
    wants = request.wants(data, folds, False, predictions)

    def choose_in(part: Dataset, errors: bool = rule != "best") -> Choice:
        inner_folds = inner.folds(part)
        inner_wants = request.wants(part, inner_folds, True, False, errors)
        return make_choice(part, models, inner_folds, inner_wants, rule, n_refits)

    with_X = inner.reads_X or models.is_foreign
    final = choose_in(data, errors=True)  # First, so that bad values are named by their own row.
    scores, fold_models, engines = score_nested(data, folds, wants, choose_in, with_X)
    context = _context(data, final.contest, {"nested"} | (engines & {"refit"}))
    return CVResult(scores, final.fitted, context, _selection(final, rule), fold_models)
