"""A score for each candidate on each split, as scikit-learn's tools would find it by refits.

Where that has no closed form, `NotClosedFormError` is raised and nothing is refitted.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.arrays import feature_panel, is_sparse
from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.load import assemble
from fastcv.engines.base import Engine, Job
from fastcv.engines.candidates import CandidateSet, Evaluation
from fastcv.engines.outside.refit import RefitEngine
from fastcv.errors import InputError
from fastcv.folds import Folds, RowRound, encode_labels, given_folds, make_folds
from fastcv.folds.folds import count_rows
from fastcv.models.base import NotClosedFormError
from fastcv.models.model_list import ListedModel, ModelList
from fastcv.models.outside.grids import Grid
from fastcv.models.outside.searches import Search
from fastcv.models.outside.settings import refit_unless
from fastcv.models.outside.stand_ins import why_not_on
from fastcv.models.responses import LOG, PROBABILITY
from fastcv.results.fits import LinearFit
from fastcv.runtime.compile import Floats
from fastcv.scoring.foreign import is_scorer
from fastcv.scoring.metric_set import MetricSet, find_metrics, set_of
from fastcv.scoring.metrics import METRICS, Metric
from fastcv.scoring.scorer import ScoringOptions
from fastcv.scoring.scores import Scores

# Each scorer that is one of our metrics, or its negative. Others are called on the predictions.
SCORERS = {
    "r2": "r2",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_poisson_deviance": "poisson_deviance",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "roc_auc": "roc_auc",
}
_TIED = 1e-13
_UNDEFINED = "its score is not defined on one of its splits"


def metric_of(scoring: Any, grid: Grid, classes: Any = None) -> Metric:
    """For a scorer, its name, or None for the estimators' own ``score``."""
    if scoring is None:
        scoring = grid.own_scoring()
    if scoring is None:
        refit_unless([last.link != LOG for last in grid.lasts], "its own score is not R²")
        scoring = "accuracy" if grid.classifies else "r2"
    from sklearn.metrics import get_scorer_names

    is_named = isinstance(scoring, str) and (scoring in SCORERS or scoring in get_scorer_names())
    refit_unless(is_named or is_scorer(scoring), "its scoring needs a fitted estimator")
    if scoring == "neg_brier_score" and classes is not None and len(classes) == 2:
        refit_unless(classes.dtype.kind in "fiub", "its scorer has no positive class among text")
    if is_named and scoring in SCORERS:
        return find_metrics(SCORERS[scoring], None, _last_steps(grid)).first
    return _by_scorer(scoring, grid)


def _last_steps(grid: Grid) -> ModelList:
    lasts = tuple(ListedModel(last, last) for last in grid.lasts)
    return ModelList(lasts, True, grid.classifies, ())


def _by_scorer(scoring: Any, grid: Grid) -> Metric:
    from sklearn.metrics import get_scorer

    metric = find_metrics(get_scorer(scoring), None, _last_steps(grid)).first
    return replace(metric, function=partial(_score_or_refuse, metric.function))


def _score_or_refuse(function: Any, *given: Any, **options: Any) -> Any:
    try:
        return function(*given, **options)
    except Exception as error:  # scikit-learn turns it into its error_score.
        raise InputError(f"The scorer failed: {error}") from error


def load_for(grid: Grid, X: Any, y: Any, weights: Any = None) -> Dataset:
    """X and y as scikit-learn reads them. Bad values show in the first pass."""
    from sklearn.utils import check_array

    numbers, panels = X, []
    try:
        if grid.paths and type(X) is not np.ndarray:
            numbers = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        y, n_rows = np.asarray(y), count_rows(X)
    except (ValueError, TypeError) as refusal:  # It is scikit-learn's or NumPy's, and not a bug.
        raise NotClosedFormError("its X is not a table of numbers") from refusal
    for path in grid.paths:
        is_table = (type(numbers) is np.ndarray or is_sparse(numbers)) and numbers.ndim == 2
        refit_unless(is_table and all(numbers.shape), "its X is not a table of numbers")
        if reason := why_not_on(numbers, numbers.shape, path, grid.candidates):
            raise NotClosedFormError(reason)
        panels = [feature_panel(numbers)]
    refit_unless(y.ndim > 0, "y is missing")
    if weights is not None:
        refit_unless(grid.takes_weights, "its fits and its scores do not all take the weights")
    if grid.classifies:
        has_fractions = y.dtype.kind == "f" and (y != np.floor(y)).any()
        refit_unless(y.shape[1:] in ((), (1,)) and not has_fractions, "y is not one class a row")
    required = DataRequirements((), "classes" if grid.classifies else "numbers")
    return assemble(X, panels, n_rows, Roles(y, weights), required)


def folds_for(cv: Any, data: Dataset, groups: Any) -> Folds:
    """For a `repeatable` ``cv``. A list was drawn with the groups."""
    groups = None if isinstance(cv, list) else groups
    return given_folds(cv, data.source.n_rows, data.X, data.y, groups)


class ClosedForms(CandidateSet):
    """Candidates whose last steps, at least, are never refitted."""

    def _estimator_engines(
        self, numbers: list[int], failed: type[Engine] | None = None
    ) -> list[tuple[Engine, list[int]]]:
        engines = super()._estimator_engines(numbers, failed)
        for engine, (number, *_) in engines:
            refit_unless(type(engine) is not RefitEngine, self.listed[number].why_refitted)
        return engines


class SplitScores(NamedTuple):
    """``test`` and ``train`` have an array (candidates, splits) per metric. Larger is better."""

    test: list[Floats]
    train: list[Floats]
    candidates: CandidateSet
    evaluation: Evaluation


def score_splits(
    grid: Grid,
    data: Dataset,
    folds: Folds,
    metrics: Sequence[Metric],
    scores_training: bool = False,
    keeps_fits: bool = False,
    n_refits: int = 1,
) -> SplitScores:
    options = ScoringOptions(MetricSet(metrics), data.classes, data.flat_targets)
    options = options._replace(
        keeps_fits=keeps_fits or scores_training, scores_training=scores_training
    )
    _check_tests(data, folds, metrics)
    if type(folds.rounds[0]) is RowRound:
        if _has_row_scores(grid, data, options):
            options = options._replace(max_slots=1, row_moments=True, row_losses=True)
        else:
            folds = Folds.from_labels(np.arange(folds.n_rows))
    candidates = ClosedForms(Job(data, folds, options, n_refits), grid.listed)
    found = candidates.evaluate()

    def by_split(scores: Scores) -> Floats:
        own = scores.by_row[None] if options.max_slots else scores.by_split[grid.order]
        # The layout settles the order of their sums, and so which of two equal means wins.
        return np.ascontiguousarray(_signed(own, scores))

    test, train = (list(map(by_split, side or ())) for side in (found.scores, found.train_scores))
    if any(are_tied := list(map(_is_tied_auc, metrics, test))):
        own = zip(metrics, are_tied, strict=True)
        metrics = [_by_scorer("roc_auc", grid) if is_tied else each for each, is_tied in own]
        return score_splits(grid, data, folds, metrics, scores_training, keeps_fits, n_refits)
    return SplitScores(test, train, candidates, found)


def _is_tied_auc(metric: Metric, scores: Floats) -> bool:
    """Equal areas are common, and the rounding of scikit-learn's own sum then picks its winner."""
    if metric is not METRICS["roc_auc"]:
        return False
    means = scores.mean(axis=1)
    return bool(np.count_nonzero(means > means.max() - _TIED) > 1)


class Verdict(NamedTuple):
    """``merits`` has a value per candidate, or one for each target too. ``best`` is the first."""

    merits: Floats
    best: Any
    by_split: Floats | None
    candidates: CandidateSet

    def winner(self, grid: Grid) -> tuple[int, Any]:
        """The best's number among the grid's ``listed``, and its place on that path."""
        numbers, places = np.array(self.candidates.candidates())[grid.order][self.best].T
        return int(numbers.max()), places

    def fit(self, grid: Grid) -> LinearFit:
        """The best, which must lie on a path, fitted to all rows."""
        fit, _ = self.candidates.fit(*self.winner(grid))
        assert isinstance(fit, LinearFit)
        return fit


def run_search(search: Search, data: Dataset, splits: Any, groups: Any, n_refits: int) -> Verdict:
    """``splits`` is its cv, made `repeatable`."""
    grid, metric = search.grid, metric_of(search.scoring, search.grid, data.classes)
    refit_unless(data.flat_targets or not search.takes_one_target, "y has two dimensions")
    if not search.pools_rows:
        folds = folds_for(splits, data, groups)
        (by_split,), _, candidates, _ = score_splits(grid, data, folds, [metric], n_refits=n_refits)
        merits = by_split.mean(axis=1)
        return Verdict(merits, merits.argmax(), by_split, candidates)
    refit_unless(metric.loss is not None, "its scoring has no closed form under leave-one-out")
    options = ScoringOptions(set_of(metric), None, data.flat_targets, max_slots=1, row_moments=True)
    candidates = ClosedForms(Job(data, make_folds(data.source.n_rows, "loo"), options), grid.listed)
    (scores,) = candidates.evaluate().scores
    per_target = search.per_target and not data.flat_targets
    merits = _signed(scores.by_target if per_target else scores.score, scores)
    return Verdict(merits, merits.argmax(axis=0), None, candidates)


def _signed(values: Floats, scores: Scores) -> Floats:
    """Some of the scores, as a scorer's. It has its own where ours is NaN, as for a constant y."""
    refit_unless(not np.isnan(values).any(), _UNDEFINED)
    return values if scores.greater_is_better else -values


def _has_row_scores(grid: Grid, data: Dataset, options: ScoringOptions) -> bool:
    """Whether the engines for leave-one-out give each split's score."""
    (first, *others), metrics = grid.lasts, options.metrics.metrics
    is_lone = not (others or first.has_candidates or options.keeps_fits)
    # For one row, they take the root after averaging over the targets.
    are_plain = not any(each.pooled or (each.root and not data.flat_targets) for each in metrics)
    return is_lone and are_plain and data.source.sample().weights is None


def _check_tests(data: Dataset, folds: Folds, metrics: Sequence[Metric]) -> None:
    """Raise where a scorer would refuse a test set, or would score it in a way of its own."""
    for metric in metrics:
        refit_unless(metric.loss is not None or folds.test_sizes.max() > 1, _UNDEFINED)
        refit_unless(not metric.ranks_rows or data.source.n_targets == 1, _UNDEFINED)
    if any(metric.reads == PROBABILITY and metric.loss for metric in metrics):
        codes = encode_labels(data.y, "y").codes
        for _, test in folds:
            refit_unless(np.bincount(codes[test], minlength=codes.max() + 1), _UNDEFINED)
