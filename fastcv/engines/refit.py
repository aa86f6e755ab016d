"""Held-out predictions from any estimator, by fitting a fresh copy to each training set."""

import copy
import inspect
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.errors import FitError, InputError, InputTypeError
from fastcv.folds import Folds
from fastcv.folds.take import take_rows
from fastcv.models.outside import sklearn_tags
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.extras import require
from fastcv.runtime.progress import tracked
from fastcv.scoring.scorer import Scorer, codes_from_outputs
from fastcv.scoring.tally import HeldOut, Tally

Outputs = tuple[NDArray[Any], Floats | None]  # Predictions, and scores per class if asked for.


class Refitter:
    """Refits estimators on the user's own X and y, and tallies what they predict."""

    def __init__(self, data: Dataset, scorer: Scorer) -> None:
        if not isinstance(data.source, Table):
            raise InputTypeError(
                "Outside estimators need X in memory, not a stream or a Dask collection. "
                "Use one of fastcv's models, or load the data."
            )
        self.data, self.table, self.scorer = data, data.source, scorer
        X = data.X.tocsr() if hasattr(data.X, "tocsr") else data.X
        weights = self.table.read_weights(0, self.table.n_rows)
        classes = data.classes if scorer.wants.metric.ranks_rows else None
        self._arguments = (X, data.y, weights if len(weights) else None, classes)

    def rounds(self, estimator: Any, folds: Folds, n_jobs: int) -> Iterator[Tally]:
        """A tally for each of the folds' rounds."""
        jobs = ((estimator, *self._arguments, split, *pair) for split, pair in enumerate(folds))
        if n_jobs == 1:
            results = itertools.starmap(_fit_and_predict, jobs)
        else:
            joblib = require("joblib", "sklearn", "Refitting with n_jobs")
            run = joblib.Parallel(n_jobs=n_jobs, return_as="generator")
            results = run(joblib.delayed(_fit_and_predict)(*job) for job in jobs)
        shown = tracked(results, len(folds), "fit")
        for splits in folds.rounds:
            tally = self.scorer.empty(self.scorer.wants.n_batches or splits.n_splits, 1)
            for split, (test, outputs) in enumerate(itertools.islice(shown, splits.n_splits)):
                self._add(tally, split % len(tally.losses), test, outputs)
            yield tally
        next(shown, None)  # Closes the bar, and joblib's workers.

    def split(self, estimator: Any, number: int, train: Ints, test: Ints) -> Tally:
        """A tally of one split."""
        tally = self.scorer.empty(1, 1)
        self._add(tally, 0, *_fit_and_predict(estimator, *self._arguments, number, train, test))
        return tally

    def _add(self, tally: Tally, split: int, test: Ints, outputs: Outputs) -> None:
        data, table, (predicted, scores) = self.data, self.table.take(test), outputs
        truth = np.asarray(take_rows(data.y, test))
        if data.classes is not None:
            codes = codes_from_outputs(table.read_targets(0, len(test)))
            truth = data.classes[codes] if scores is None else codes
        if predicted.size == truth.size:
            predicted = predicted.reshape(truth.shape)
        elif self.scorer.wants.metric.loss is not None:
            raise InputError(
                f"predict gave shape {predicted.shape} for test rows whose y has {truth.shape}."
            )
        weights = None if table.weights is None else table.read_weights(0, len(test))
        splits = np.full(len(test), split, np.int32)
        scores = None if scores is None else scores[:, None]
        held = HeldOut(test, splits, truth, predicted[:, None], weights, scores)
        self.scorer.add_held_out(tally, table, held)


def _fit_and_predict(
    estimator: Any,
    X: Any,
    y: Any,
    weights: Floats | None,
    classes: NDArray[Any] | None,
    split: int,
    train: Ints,
    test: Ints,
) -> tuple[Ints, Outputs]:
    options = {} if weights is None else dict.fromkeys(_weight_keywords(estimator), weights[train])
    tags = sklearn_tags(estimator)
    X_train, X_test = (take_rows(X, rows) for rows in (train, test))
    if tags is not None and tags.input_tags.pairwise:  # X is a kernel: its columns are rows too.
        X_train, X_test = X_train[:, train], X_test[:, train]
    try:
        fitted = fresh_copy(estimator)
        fitted.fit(X_train, take_rows(y, train), **options)
        predicted = np.asarray(fitted.predict(X_test))
        if predicted.dtype.kind == "f" and not np.isfinite(predicted).all():
            raise ValueError("It predicted NaN or infinity.")
        return test, (
            predicted,
            None if classes is None else _class_scores(fitted, X_test, classes),
        )
    except Exception as error:
        raise FitError(
            f"{type(estimator).__name__} failed on fold {split}, counting from 0, with "
            f"{len(train):,} training rows. {type(error).__name__}: {error}"
        ) from error


def fresh_copy(estimator: Any) -> Any:
    """An unfitted copy where the estimator can make one, so that no earlier fit leaks in."""
    if hasattr(estimator, "get_params") and "sklearn.base" in sys.modules:
        return sys.modules["sklearn.base"].clone(estimator)
    return copy.deepcopy(estimator)


def _weight_keywords(estimator: Any, is_last: bool = True) -> Sequence[str]:
    """How ``fit`` takes weights. In a pipeline they go to every step that takes them."""
    if (
        hasattr(estimator, "steps")
        and not sys.modules["sklearn"].get_config()["enable_metadata_routing"]
    ):
        return [
            f"{name}__{keyword}"
            for i, (name, step) in enumerate(estimator.steps, 1)
            if hasattr(step, "fit")
            for keyword in _weight_keywords(step, is_last and i == len(estimator.steps))
        ]
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return ["sample_weight"]
    if not is_last:
        return []
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return ["sample_weight"]
    raise InputTypeError(
        f"sample_weight was given, but {type(estimator).__name__}.fit does not take it. "
        "Leave the weights out, or use another estimator."
    )


def _class_scores(fitted: Any, X: Any, classes: NDArray[Any]) -> Floats:
    """A column per class, or one for the second of two, that is larger where it is likelier."""
    order = ["decision_function", "predict_proba"][:: 1 if len(classes) == 2 else -1]
    methods = [name for name in order if hasattr(fitted, name)]
    if not methods:
        raise InputTypeError(
            "Ranking rows needs decision_function or predict_proba, and it has neither."
        )
    scores = np.asarray(getattr(fitted, methods[0])(X), float)
    if scores.ndim == 1:
        scores = np.stack([-scores, scores], axis=1)
    known = np.asarray(getattr(fitted, "classes_", classes)).tolist()
    scores = np.hstack([scores, np.zeros((len(scores), 1))])  # For a class that it never saw.
    columns = [known.index(label) if label in known else -1 for label in classes.tolist()]
    return scores[:, columns[len(classes) == 2 :]]
