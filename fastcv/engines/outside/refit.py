"""Held-out predictions from any estimator, by fitting a fresh copy to each training set."""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.checks import refuse_bad_values
from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, Engine, Job, Outcome
from fastcv.errors import FitError, InputError, InputTypeError
from fastcv.folds import Encoded
from fastcv.folds.folds import count_rows
from fastcv.folds.take import take_rows
from fastcv.models.outputs import ONE_SPLIT
from fastcv.models.outside.estimators import fit_keywords, fresh_copy, is_pairwise, take_columns
from fastcv.models.responses import VALUE
from fastcv.results.fits import EstimatorFit
from fastcv.runtime.compile import Ints
from fastcv.runtime.extras import require
from fastcv.runtime.progress import tracked
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.store import SummaryStore

Predictions = dict[str, NDArray[Any]]


class RefitEngine(Engine):
    """Its one model is an estimator, which gets the user's own X and y."""

    __slots__ = ("_task",)

    name, refitted_part = "refit", ""

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        self._task = Refit.of(models[0], job)

    @staticmethod
    def takes(estimator: Any, job: Job) -> bool:
        return True

    def run(self) -> Iterator[Outcome]:
        (data, folds, options, *_), scorer = self.job, self.scorer
        wanted = (scorer.forms, options.keeps_estimators, options.scores_training)
        shown = map_splits(self.job, _run_split, self._task, *wanted)
        on_training = scorer.for_training_rows()
        for splits in folds.rounds:
            tally, fits, train_tallies = scorer.new_tally(splits.n_splits, 1), [], []
            for split, (fit, test, *train) in enumerate(itertools.islice(shown, splits.n_splits)):
                tally.add(tally_predictions(data, scorer, *test), split)
                train_tallies += [tally_predictions(data, on_training, *each) for each in train]
                fits.append(fit)
            yield Outcome(tally, NO_RANK, fits, None, train_tallies)
        next(shown, None)  # Closes the bar, and joblib's workers.

    def fit(self, model: Any) -> tuple[EstimatorFit, int]:
        return self._task.fit_all_rows(), NO_RANK


def map_splits(job: Job, work: Callable[..., Any], task: "Refit", *more: Any) -> Iterator[Any]:
    """``work(task, split, pair, *more)`` for each split in order, with joblib if that is asked."""
    calls = ((task, split, pair, *more) for split, pair in enumerate(job.folds))
    results: Any = itertools.starmap(work, calls)
    if job.n_refits > 1:
        # scikit-learn's cover over joblib carries its settings to the workers.
        module = "sklearn.utils.parallel" if "sklearn" in sys.modules else "joblib"
        parallel = require(module, "sklearn", "Refitting with n_jobs")
        run = parallel.Parallel(n_jobs=job.n_refits, return_as="generator")
        results = run(parallel.delayed(work)(*call) for call in calls)
    return tracked(results, len(job.folds), "fit")


def target_store(data: Dataset) -> SummaryStore:
    """A store of y alone, whose origin serves predictions that come from elsewhere."""
    store = SummaryStore(data.source, (), data.name_of)
    refuse_bad_values(store.source, data.name_of)
    return store


class Refit(NamedTuple):
    """An estimator with all that fitting it takes. ``keywords`` have a value per row.

    If X is a kernel, ``kernel_columns`` has the column that stands for each row.
    """

    estimator: Any
    X: Any
    y: Any
    keywords: dict[str, Any]
    classes: NDArray[Any] | None
    kernel_columns: Ints | None

    @classmethod
    def of(cls, estimator: Any, job: Job) -> "Refit":
        data, table = job.data, job.data.source
        if not isinstance(table, Table):
            raise InputTypeError(
                "Outside estimators need X in memory, not a stream or a Dask collection. "
                "Use one of fastcv's models, or load the data."
            )
        roles = {
            "sample_weight": None if table.weights is None else table.read_weights(0, table.n_rows),
            "groups": data.groups.codes if isinstance(data.groups, Encoded) else data.groups,
        }
        keywords = {
            keyword: values
            for role, values in roles.items()
            if values is not None
            for keyword in fit_keywords(estimator, role)
        }
        columns = None
        if is_pairwise(estimator):
            if job.rows is None and np.shape(data.X) != (table.n_rows,) * 2:
                raise InputError(
                    f"{type(estimator).__name__} takes a precomputed kernel or distances, but X "
                    f"has shape {np.shape(data.X)}. Give it a column for each row."
                )
            columns = np.arange(table.n_rows) if job.rows is None else job.rows
        X = data.X.tocsr() if hasattr(data.X, "tocsr") else data.X
        return cls(estimator, X, data.y, keywords, data.classes, columns)

    def fit(self, rows: Ints) -> EstimatorFit:
        """Fit a fresh copy to copies of some rows, which it may change in place."""
        X, y, columns, *values = (
            take_rows(each, rows)
            for each in (self.X, self.y, self.kernel_columns, *self.keywords.values())
        )
        fitted = fresh_copy(self.estimator)
        X = X if columns is None else take_columns(X, columns)
        fitted.fit(X, y, **dict(zip(self.keywords, values, strict=True)))
        return EstimatorFit(fitted, columns)

    def fit_all_rows(self) -> EstimatorFit:
        try:
            return self.fit(np.arange(count_rows(self.y)))
        except Exception as error:
            raise fit_error(self.estimator, "all rows", error) from error


def fit_error(estimator: Any, where: str, error: Exception) -> FitError:
    return FitError(
        f"{type(estimator).__name__} failed on {where}. {type(error).__name__}: {error}"
    )


def split_name(split: int, train: Ints) -> str:
    return f"fold {split}, counting from 0, with {len(train):,} training rows"


def _run_split(
    task: Refit,
    split: int,
    pair: tuple[Ints, Ints],
    forms: set[str],
    keeps_fit: bool,
    scores_training: bool,
) -> tuple[Any, ...]:
    """The fit if it is kept, and then the rows and predictions of the test and training sides."""
    train, test = pair
    try:
        fit = task.fit(train)
        sides = [
            (rows, fit.responses(take_rows(task.X, rows), forms, task.classes))
            for rows in [test, train][: 1 + scores_training]
        ]
    except Exception as error:
        raise fit_error(task.estimator, split_name(split, train), error) from error
    return fit if keeps_fit else None, *sides


def tally_predictions(data: Dataset, scorer: Scorer, rows: Ints, predictions: Predictions) -> Tally:
    """A tally of one split, from an estimator's predictions for some of the data's rows."""
    table, own_truth = data.source.gather(rows), None
    if VALUE in predictions:
        values, shape = predictions[VALUE], (len(rows), table.n_targets)
        if data.classes is not None:
            shape = shape[:1]  # type: ignore[assignment]
        elif table.n_targets == 0:
            own_truth = np.asarray(take_rows(data.y, rows))
            shape = own_truth.shape if own_truth.size == values.size else values.shape
        if values.size != np.prod(shape):
            raise InputError(
                f"predict gave shape {values.shape} for test rows whose y has {shape}."
            )
        predictions[VALUE] = values.reshape(shape)
    part, each = scorer.new_tally(1, 1), {form: own[:, None] for form, own in predictions.items()}
    scorer.add_predictions(part, table, (0, len(rows)), ONE_SPLIT, each, own_truth=own_truth)
    return scorer.new_tally(1, 1).add(part, rows=rows)
