"""`learning_curve`: the same test sets, after training on fewer rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcv.api.procedure import Procedure, run_procedure
from fastcv.api.request import Outputs, Request
from fastcv.data.other_targets import read_all_targets
from fastcv.engines.base import Job
from fastcv.errors import errors_prefixed
from fastcv.folds import Folds, RowRound, encode_labels
from fastcv.folds.subsets import nested_subsets, subset_sizes
from fastcv.results.learning_curve import CurveScores, LearningCurve
from fastcv.runtime.compile import Bools, Ints
from fastcv.runtime.progress import tracked
from fastcv.scoring.metric_set import MetricSet
from fastcv.scoring.scores import Scores


def learning_curve(
    X: Any,
    y: Any = None,
    model: Any = None,
    train_sizes: Any = (0.1, 0.325, 0.55, 0.775, 1.0),
    **options: Any,
) -> LearningCurve:
    """Cross-validate on nested random subsets of each training set: would more rows help?

    Parameters
    ----------
    X, y, model
        As for `cross_validate`. A choice among candidates is made afresh within each subset.
    train_sizes : sequence of float or of int
        Shares of each training set, up to 1.0, or else numbers of rows.
    **options
        Those of `cross_validate` that say how to split, weigh, score, choose and run.

    Returns
    -------
    LearningCurve

    Examples
    --------
    >>> import fastcv
    >>> X, y = range(20), [x % 3 + x for x in range(20)]
    >>> curve = fastcv.learning_curve(X, y, train_sizes=[0.25, 1.0], n_splits=5)
    >>> curve.train_sizes.tolist(), bool(curve.scores[1] < curve.scores[0])
    ([4, 16], True)
    """
    return run_procedure("learning_curve", (X, y), model, options, partial(_follow, train_sizes))


def _follow(train_sizes: Any, procedure: Procedure) -> LearningCurve:
    request, tested, trained = procedure.request, [], []
    data, seed, is_absent = request.data, request.seed(), _weightless_rows(request)
    sizes = subset_sizes(train_sizes, request.folds, is_absent)
    counts = np.rint(sizes.mean(axis=1)).astype(np.int64)
    for count, folds in tracked(
        zip(counts, _subsets(request, sizes, seed, is_absent), strict=True), len(counts), "size"
    ):
        scoring = request.scoring(data, folds, False, Outputs(train_scores=True))
        if type(request.folds.rounds[0]) is RowRound:  # A lone row's weight counts only if pooled.
            pooled = [replace(each, pooled=True) for each in scoring.metrics.metrics]
            scoring = scoring._replace(metrics=MetricSet(pooled))
        with errors_prefixed(f"With train_sizes at {count:,} rows"):
            evaluation = procedure.evaluate(Job(data, folds, scoring, procedure.n_refits))
        tested.append(evaluation.scores)
        trained.append(evaluation.train_scores or [])
    metrics = {
        metric.name: _by_size([own[place] for own in tested], [own[place] for own in trained])
        for place, metric in enumerate(request.metrics.metrics)
    }
    return LearningCurve(counts, metrics, request.input_folds(), seed, procedure.describe())


def _weightless_rows(request: Request) -> Bools | None:
    weights = read_all_targets(request.data.source)[1] if request.is_weighted else None
    return None if weights is None or weights.all() else weights == 0


def _subsets(request: Request, sizes: Ints, seed: int, is_absent: Bools | None) -> Iterator[Folds]:
    data, classes, groups = request.data, None, None
    if data.groups is not None:
        groups = encode_labels(data.groups, "groups")
    elif data.classes is not None:
        data.hold_y()
        classes = encode_labels(data.y, "y")
    return nested_subsets(request.folds, sizes, seed, classes, groups, is_absent)


def _by_size(tested: list[Scores], trained: list[Scores]) -> CurveScores:
    def stacked(scores: list[Scores], name: str) -> Any:
        return np.concatenate([getattr(each, name) for each in scores])

    return CurveScores(
        stacked(tested, "score"),
        stacked(tested, "std_error"),
        stacked(tested, "by_split"),
        stacked(trained, "score"),
        stacked(trained, "by_split"),
    )
