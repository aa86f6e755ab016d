"""Carry out a checked request: score one model, choose among several, or nest that choice."""

import copy
import warnings
from functools import partial
from typing import Any

from fastcv.api.inner_folds import InnerFolds
from fastcv.api.late_rank import count_later, must_count_now
from fastcv.api.request import Outputs, Request
from fastcv.data.dataset import Dataset
from fastcv.engines.base import Job
from fastcv.engines.candidates import CandidateSet, Evaluation, evaluate
from fastcv.engines.nested import Choice, NestedEngine, make_choice
from fastcv.engines.outside.refit import Refit
from fastcv.errors import InputError
from fastcv.models.model_list import ListedModel
from fastcv.models.outside.stand_ins import with_coefficients
from fastcv.models.responses import PROBABILITY, VALUE
from fastcv.results.cv_result import CVResult
from fastcv.results.fits import DeferredFit, EstimatorFit, Fit, LinearFit
from fastcv.results.intervals import Calibration, check_exchangeable
from fastcv.results.record import Record
from fastcv.results.selection import Selection
from fastcv.runtime.compile import Ints

_NO_OUTPUTS = Outputs()
_MOST_KEPT_COEFS = 1 << 24  # Past this many for all candidates, the winner is scored again.
_LARGEST_GRID = 100


def _job(request: Request, outputs: Outputs, n_refits: int, choosing: bool = False) -> Job:
    data, folds = request.data, request.folds
    if outputs.intervals:
        check_exchangeable(data, folds, request.models.classifies)
    options = request.scoring(data, folds, choosing, outputs)
    counts_rank = not choosing and must_count_now(data, request.models)
    return Job(data, folds, options, n_refits, True, counts_rank=counts_rank)


def score_alone(request: Request, outputs: Outputs, n_refits: int) -> CVResult:
    """Cross-validate a model that has no candidates."""
    candidates = CandidateSet(_job(request, outputs, n_refits), request.models.listed)
    evaluation, (listed,) = candidates.evaluate(), candidates.listed
    fit: Fit | None = evaluation.total_fits[0][0] if evaluation.total_fits else None
    if fit is None and (listed.linear is not None or outputs.refit):
        fit = candidates.fit(0)[0]
    record = _record(request, candidates, evaluation, listed.given, fit)
    record.fold_fits = evaluation.fold_fits.get(0)
    count_later(record, candidates.job, [listed.given])
    if outputs.refit:
        record.estimator = _estimator(candidates.job, listed, fit)
    _add_held_out(record, evaluation, outputs)
    return CVResult(record)


def choose(request: Request, outputs: Outputs, n_refits: int) -> Selection:
    """Score the candidates on the request's folds, and choose one."""
    if outputs.predictions and request.models.per_target:
        raise InputError(
            "return_predictions cannot be used with alpha_per_target. Use cross_validate."
        )
    if outputs.intervals and request.models.has_choice:
        # The winner's own residuals are too small for intervals, because it won on them.
        calibration = nest(request, None, Outputs(intervals=True), n_refits)._record.calibration
        selection = choose(request, outputs._replace(intervals=False), n_refits)
        selection._record.calibration = calibration
        return selection
    job = _job(request, Outputs(train_scores=outputs.train_scores), n_refits, choosing=True)
    selection, choice = _select(request, job)
    record, listed = selection._record, choice.candidates.listed[choice.number]
    lacks_coefs = job.options.keeps_fits and listed.linear is not None and not record.fold_fits
    if outputs.predictions or outputs.intervals or (lacks_coefs and not request.models.per_target):
        if listed.given is listed.linear:
            listed = ListedModel(record.model, record.model)
        request = copy.copy(request)  # The winner may have probabilities that its rivals lack.
        request.models = request.models._replace(listed=(listed,))
        again = _job(request, outputs._replace(train_scores=False), n_refits)
        evaluation = CandidateSet(again, [listed]).evaluate()
        record.fold_fits = evaluation.fold_fits.get(0)
        _add_held_out(record, evaluation, outputs)
    return selection


def nest(request: Request, inner: Any, outputs: Outputs, n_refits: int) -> CVResult:
    """Cross-validate the choice itself, by making it afresh in each outer training set."""
    inner_folds, job = InnerFolds(request, inner), _job(request, outputs, n_refits)
    on_all_rows = inner_job(request, inner_folds, job.data, n_refits, False)
    engine = nested_engine(request, inner_folds, job)
    # On all rows first, so that bad values are named by their own row.
    selection, final = _select(request, engine.share_passes_with(on_all_rows))
    evaluation, chosen = evaluate(engine, [0]), selection._record
    record = _record(request, final.candidates, evaluation, chosen.model, chosen.fit)
    record.engines = {"nested"} | (engine.inner_engines & {"refit"})
    record.estimator, record.fold_fits = chosen.estimator, evaluation.fold_fits.get(0)
    count_later(record, job, engine.chosen)
    _add_held_out(record, evaluation, outputs)
    return CVResult(record, selection, engine.chosen)


def nested_engine(request: Request, inner_folds: InnerFolds, job: Job) -> NestedEngine:
    """The engine that makes the request's choice within each of the job's training sets."""

    def job_within(data: Dataset, rows: Ints | None) -> Job:
        own = inner_job(request, inner_folds, data, job.n_refits, True)
        return own._replace(rows=rows, counts_rank=job.counts_rank)

    choose = partial(make_choice, models=request.models, rule=request.rule)
    reads_X = inner_folds.reads_X or request.models.has_estimators
    return NestedEngine(job, job_within, choose, reads_X)


def inner_job(
    request: Request, inner_folds: InnerFolds, data: Dataset, n_refits: int, is_inner: bool
) -> Job:
    """The choice on ``data``. ``is_inner`` says that only the winner will be read."""
    folds = inner_folds.folds(data)
    return Job(data, folds, request.scoring(data, folds, True, _NO_OUTPUTS, is_inner), n_refits)


def _select(request: Request, job: Job) -> tuple[Selection, Choice]:
    data, options = job.data, job.options
    has_one_output = data.source.n_targets == 1
    n_candidates = sum(count_candidates(each.linear) for each in request.models.listed)
    n_coefs = n_candidates * len(job.folds) * data.source.n_targets * data.source.n_features
    if n_coefs > _MOST_KEPT_COEFS and not options.scores_training:
        options = options._replace(keeps_fits=False)
    choice = make_choice(
        job._replace(options=options, fits_total=has_one_output), request.models, request.rule
    )
    candidates, evaluation, best, number, place = choice
    listed = candidates.listed[number]
    path: Any = evaluation.total_fits.get(number, [None])[0]
    if path is None and has_one_output and listed.linear is not None:
        path = candidates.fit(number)[0]
    if isinstance(path, LinearFit):
        fit: Fit = path.of_candidates(place)
    else:
        path, fit = None, path or candidates.fit(number, place)[0]
    record = _record(request, candidates, evaluation, choice.model, fit, best)
    record.estimator = _estimator(job, listed, fit)
    fits: Any = evaluation.fold_fits.get(number, [None])[0]
    if isinstance(fits, LinearFit | DeferredFit):
        record.fold_fits = [fits.of_candidates(place)]
    keyed = [(each.key, each.given) for each in candidates.listed]
    return Selection(record, keyed, best, request.rule, path), choice


def count_candidates(path: Any) -> int:
    """At most."""
    return 0 if path is None else _LARGEST_GRID if path.needs_grid else len(path.path_values)


def _record(
    request: Request,
    candidates: CandidateSet,
    evaluation: Evaluation,
    model: Any,
    fit: Fit | None,
    best: Any = 0,
) -> Record:
    data, n_metrics = request.data, len(request.metrics.metrics)
    scores, train_scores, _, _, rank, board = evaluation
    record = Record(
        board.folds, scores[:n_metrics], model, fit, data.features, data.source.n_features,
        data.classes, data.flat_targets, rank,
    )  # fmt: skip
    record.dropped = request.dropped
    record.train_scores = train_scores and train_scores[:n_metrics]
    for engine, _ in candidates.engines:
        record.engines.add(engine.name)
        record.is_stable |= engine.store.factored
    if request.models.has_estimators:
        record.why_refitted = candidates.why_refitted()
    if data.classes is not None:
        record.accuracies = (float(scores[-1].score[best]), board.majority_share())
    return record


def _add_held_out(record: Record, evaluation: Evaluation, outputs: Outputs) -> None:
    board = evaluation.board
    if outputs.predictions:
        record.predictions, record.truth = board.predictions(VALUE), board.truth()
        if PROBABILITY in board.held_out[0].predictions:
            record.probabilities = board.predictions(PROBABILITY)
    if outputs.intervals:
        record.calibration = Calibration.of(board.held_out[0], board.folds, evaluation.fold_fits[0])


def _estimator(job: Job, listed: ListedModel, fit: Fit | None) -> Any:
    """The outside estimator, fitted to all rows. A recognised one gets the exact coefficients."""
    if isinstance(fit, EstimatorFit):
        return fit.estimator
    if fit is None or listed.given is listed.linear:
        return None
    with warnings.catch_warnings(action="ignore"):  # They would be about a fit that is replaced.
        estimator = Refit.of(listed.given, job).fit_all_rows().estimator
    (coef,), (intercept,) = fit.in_user_units()
    return with_coefficients(estimator, coef, intercept)
