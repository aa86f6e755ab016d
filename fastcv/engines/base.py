"""What every engine is given and gives back, and what the closed forms among them share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.design.transform import SQUARES
from fastcv.engines.row_scoring import score_rows
from fastcv.errors import InputError
from fastcv.folds import Folds, Round
from fastcv.models.base import GridData, LinearModel
from fastcv.models.glm import Logistic
from fastcv.models.responses import LOG
from fastcv.results.fits import Fit, LinearFit
from fastcv.runtime.blas import UNSHARED_WIDTH, single_threaded_blas
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import interruptibly
from fastcv.scoring.scorer import Scorer, ScoringOptions
from fastcv.scoring.tally import Tally
from fastcv.stability.route import accurately
from fastcv.summaries.moments import Moments
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import Summaries

Result = TypeVar("Result")

NO_RANK = -1
_SLOW_FACTORS = 800  # From this size on, one LAPACK call may outlast the patience of Ctrl-C.
_MOST_TRAINING_ROWS = 10**10
_TYPICAL_GRID = 30


class Job(NamedTuple):
    """Data, its splits, and what to score on them.

    ``fits_total`` asks for every candidate's fit to all rows as well. ``rows``, within a nested
    choice, has the numbers of the data's rows in the user's X. Unless it ``counts_rank``, a rank
    that a penalty hides is given as `HIDDEN_RANK`.
    """

    data: Dataset
    folds: Folds
    options: ScoringOptions
    n_refits: int = 1
    fits_total: bool = False
    rows: Ints | None = None
    counts_rank: bool = False


class Outcome(NamedTuple):
    """What an engine found in one round.

    Attributes
    ----------
    rank : int
        The least of any training set, where the model has one.
    fits : ndarray of shape (splits, outputs, width), or list of fits
        Each split's, if the options ask for them.
    total_coefs : ndarray of shape (outputs, width)
        The fit to all rows, if the job asks for it and it came by the way.
    train_tallies : iterable of Tally
        Of the training rows, if the options ask for them. Together they have a slot per split.
    """

    tally: Tally
    rank: int = NO_RANK
    fits: Any = None
    total_coefs: Floats | None = None
    train_tallies: Iterable[Tally] | None = None


class Engine:
    """One way to get held-out predictions, set up for some models on one job."""

    __slots__ = ("job", "models", "scorer", "store")

    name: ClassVar[str]
    is_wide: ClassVar[bool] = False
    """Whether it works from the rows of its model's own columns, and makes no summaries."""
    takes_many: ClassVar[bool] = False
    """Whether several paths can share its passes."""
    refitted_part: ClassVar[str | None] = None
    """If it refits an estimator, what follows that one's name in the report."""

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        self.job, self.store, self.models = job, store, models
        self.scorer = Scorer(job.options, store.origin)
        store.origin.counts_rank = job.counts_rank

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        """Whether it can score this path, and does so well."""
        return False

    @staticmethod
    def takes(estimator: Any, job: Job) -> bool:
        """Whether it can score this outside estimator."""
        return False

    @classmethod
    def groups(cls, estimators: Sequence[Any]) -> list[list[int]]:
        """The places of those that one engine can score together, in the order that suits it."""
        return [[place] for place in range(len(estimators))]

    def n_columns(self, model: Any) -> int:
        """How many one of its paths is fitted to."""
        return len(model.design.positions(self.store.source.n_features))

    def run(self) -> Iterator[Outcome]:
        """Score the models on each round of the folds."""
        raise NotImplementedError

    def fit(self, model: Any) -> tuple[Fit, int]:
        """Fit one of the models, or a part of its path, to all rows. Also gives the rank."""
        raise NotImplementedError

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Fit]]:
        """The ``fits`` of each round's `Outcome`, joined, under the number of each model."""
        return {numbers[0]: [fit for fits in rounds for fit in fits]}

    def total_fits(self, coefs: Floats, numbers: Sequence[int]) -> dict[int, list[Fit]]:
        """Likewise for an `Outcome`'s ``total_coefs``."""
        return self.fits_by_model([coefs[None]], numbers)


class ClosedFormEngine(Engine):
    """Its models are paths, whose ``columns`` are places among the store's features."""

    __slots__ = ()

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        raise NotImplementedError

    def run(self) -> Iterator[Outcome]:
        rounds, fits_total = self.job.folds.rounds, self.job.fits_total
        for splits in rounds if len(rounds) == 1 else tracked(rounds, len(rounds), "round"):
            outcome = self._accurately(partial(self.run_round, splits, fits_total), splits)
            if self.job.options.scores_training and outcome.train_tallies is None:
                outcome = outcome._replace(train_tallies=self._score_training(splits, outcome.fits))
            fits_total = False
            yield outcome

    def fit(self, model: LinearModel) -> tuple[LinearFit, int]:
        coefs, rank = self._accurately(partial(self._fit_all_rows, model))
        return self.as_fit(model, coefs[None]), rank

    def _fit_all_rows(self, model: Any) -> tuple[Floats, int]:
        (coefs,), rank = fit_paths([model], self.store.total())
        return coefs, rank

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Fit]]:
        coefs = rounds[0] if len(rounds) == 1 else np.concatenate(rounds)
        if len(numbers) == 1:
            return {numbers[0]: [self.as_fit(self.models[0], coefs)]}
        fits: dict[int, list[Fit]] = {}
        for number, model in zip(numbers, self.models, strict=True):
            n_outputs = len(model.path_values) * self.store.origin.n_targets
            fits[number], coefs = [self.as_fit(model, coefs[:, :n_outputs])], coefs[:, n_outputs:]
        return fits

    def as_fit(self, model: LinearModel, coefs: Floats) -> LinearFit:
        """Coefficients (fits, outputs, width) of one of the models, on its own columns alone."""
        store, origin = self.store, self.store.origin
        shift, features = origin.shift[: origin.n_terms + origin.n_targets], store.features
        if model.columns is not None:
            places = model.design.positions(0)
            terms = np.append(0, 1 + places)
            coefs, shift = coefs[:, :, terms], np.append(shift[terms], origin.target_shift)
            features = tuple((places if features is None else np.take(features, places)).tolist())
        if model.link == LOG:  # Logs are not measured from the origin.
            shift = np.append(shift[:-1], 0.0)
        n_features = self.job.data.source.n_features
        fit = LinearFit(coefs, shift, features, n_features, model.link, model.design.centres)
        is_softmax = origin.n_targets > 1 and isinstance(model, Logistic) and model.fit_intercept
        return fit._replace(centres_intercepts=True) if is_softmax else fit

    def grid(self, model: LinearModel) -> tuple[Any, ...]:
        """Values for a path setting that was left out."""
        store, n_rows = self.store, self.store.source.n_rows

        def mean_squares() -> Floats:
            return self._column_squares(model) * (store.origin.weight_unit / n_rows)

        return self._accurately(
            lambda: tuple(model.grid(GridData(self.model_total, mean_squares, n_rows)))
        )

    def model_total(self) -> Summaries:
        """The summary of all rows, as the models see it."""
        return self.store.total()

    def _column_squares(self, model: LinearModel) -> Floats:
        moments = Moments(self.model_total(), model.design)
        return moments.stats[0, SQUARES, : moments.n_columns]

    @property
    def links(self) -> list[str]:
        """Each candidate's."""
        links = []
        for model in self.models:
            links += [model.link] * len(model.path_values)
        return links

    def _accurately(self, work: Callable[[], Result], splits: Round | None = None) -> Result:
        """Run ``work`` to full accuracy, with our threads in place of BLAS's."""
        store, models, origin = self.store, self.models, self.store.origin
        if origin.width <= UNSHARED_WIDTH and origin.n_targets == len(models[0].path_values) == 1:
            return accurately(store, work, models, splits)
        with single_threaded_blas:
            if min(store.source.n_rows, origin.n_terms) ** 2 * origin.n_terms >= _SLOW_FACTORS**3:
                return interruptibly(lambda: accurately(store, work, models, splits))
            return accurately(store, work, models, splits)

    def _score_training(self, splits: Round, coefs: Floats) -> Iterator[Tally]:
        source, scorer = self.store.source, self.scorer.for_training_rows()
        if splits.n_splits * source.n_rows > _MOST_TRAINING_ROWS:
            raise InputError(
                f"return_train_score would need {splits.n_splits:,} passes over {source.n_rows:,} "
                'rows. Use fewer splits, or metric="mse", which usually needs none.'
            )
        for own, (train, _) in zip(coefs, splits.sides(source), strict=True):
            yield score_rows(train, scorer, own[None], self.store.origin.shift, self.links)


def expected_candidates(model: LinearModel) -> int:
    """For estimates of cost, which are made before any grid."""
    return _TYPICAL_GRID if model.needs_grid else len(model.path_values)


def fit_paths(models: Sequence[LinearModel], train: Summaries) -> tuple[Floats, int]:
    """All candidates' coefficients on each training set, and the first model's least rank."""
    if train.origin.is_weighted and not train.matrices[:, 0, 0].all():
        refuse_weightless_rows(0)
    coefs, ranks = models[0].fit_sets(train)
    if len(models) > 1:
        coefs = np.hstack([coefs, *(model.fit_sets(train).coefs for model in models[1:])])
    return coefs, NO_RANK if ranks is None else min(ranks.tolist())


def refuse_weightless_rows(n_weighted_rows: int) -> None:
    if n_weighted_rows < 1:
        raise InputError(
            "sample_weight is zero for every training row of a split, so nothing can be fitted. "
            "Drop the rows of zero weight, and make the folds from the rest."
        )
