"""scikit-learn's pipelines in closed form, from one summary of the terms that their steps need."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, Engine, Job, Outcome
from fastcv.engines.mapped import is_quicker_than_each_split, mapped_engine
from fastcv.engines.outside.refit import Refit
from fastcv.engines.whole_fits import with_features
from fastcv.errors import RefusalError
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.glm import GLM
from fastcv.models.outside.estimators import is_pairwise
from fastcv.models.outside.stand_ins import stand_in
from fastcv.models.outside.steps import as_path, path_key, settings_key, steps_of
from fastcv.preprocessing.columns import Columns
from fastcv.preprocessing.pipelines import Planner, require_planned, why_not_planned
from fastcv.preprocessing.products import TOO_WIDE
from fastcv.preprocessing.terms import Terms
from fastcv.results.fits import EstimatorFit, Fit
from fastcv.summaries.store import SummaryStore


@contextmanager
def handing_on_refusals() -> Iterator[None]:
    """The next engine, or scikit-learn itself, is to judge what a last step's stand-in refuses."""
    try:
        yield
    except RefusalError as refusal:
        raise NotClosedFormError("fastcv's own model refuses what its steps give") from refusal


class Parts(NamedTuple):
    """A pipeline's steps before its last, the last, and the model that stands in for that."""

    steps: list[Any]
    last: Any
    model: LinearModel

    @classmethod
    def of(cls, estimator: Any) -> "Parts | None":
        *steps, last = steps_of(estimator) or [None]
        model = stand_in(last) if steps and hasattr(last, "predict") else ""
        return None if isinstance(model, str) else cls(steps, last, model)

    @property
    def key(self) -> tuple[Hashable, Hashable]:
        """Equal for the candidates of one path, after the same steps."""
        return settings_key(self.steps), path_key(self.model)


def paths_of(pipelines: Sequence[Any]) -> list[Parts]:
    """Runs of pipelines that differ only in their last step's path setting, each as one path."""
    runs = (list(run) for _, run in groupby(map(Parts.of, pipelines), lambda own: own and own.key))
    return [run[0]._replace(model=as_path([own.model for own in run])) for run in runs]  # type: ignore[union-attr]


class LastStepEngine(Engine):
    """Its models are pipelines whose last steps have stand-ins. scikit-learn fits a chosen one."""

    @staticmethod
    def takes(estimator: Any, job: Job) -> bool:
        data = job.data
        if not (data.in_memory and data.source.n_targets):
            return False
        parts = Parts.of(estimator)
        is_alike = parts is not None and parts.model.is_classifier == (data.classes is not None)
        # One that has a stand-in as a whole is here because that does not suit the request.
        return is_alike and isinstance(stand_in(estimator), str) and not is_pairwise(estimator)

    @staticmethod
    def check(job: Job) -> None:
        if job.options.keeps_estimators:
            raise NotClosedFormError("intervals=True keeps the estimator that each split fits")

    @classmethod
    def groups(cls, estimators: Sequence[Any]) -> list[list[int]]:
        groups: dict[Hashable, dict[Hashable, list[int]]] = {}
        for place, parts in enumerate(map(Parts.of, estimators)):
            assert parts is not None
            key = parts.key
            groups.setdefault(cls._shared(parts, key), {}).setdefault(key, []).append(place)
        return [[place for path in own.values() for place in path] for own in groups.values()]

    @staticmethod
    def _shared(parts: Parts, key: tuple[Hashable, Hashable]) -> Hashable:
        """Equal for pipelines that one engine scores together."""
        raise NotImplementedError

    def fit(self, model: Any) -> tuple[EstimatorFit, int]:
        return Refit.of(model, self.job).fit_all_rows(), NO_RANK

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Fit]]:
        return {}


def plan_steps(
    job: Job, pipelines: Sequence[tuple[list[Any], Any]]
) -> tuple[Dataset, Terms, list[Columns]]:
    """The features and terms that some pipelines need, and the columns that each last step gets.

    Each pipeline is its first steps, and its last.
    """
    data, table = job.data, job.data.source
    assert isinstance(table, Table)
    require_planned(pipelines[0][0])
    if table.weights is not None:
        raise NotClosedFormError("its steps have no closed form with sample_weight")
    try:
        planner = Planner(data.X, data.classes is None and table.n_targets == 1, pipelines)
    except RefusalError as refusal:
        raise NotClosedFormError("fastcv does not read one of its columns") from refusal
    inputs, columns = planner.inputs, planner.columns
    needed = frozenset().union(*{own for each in columns for own in each.terms})
    terms = Terms(inputs.gaps, needed, inputs.are_centred, inputs.dummy_sets)
    widest, model = max(map(len, [*columns, *planner.components])), stand_in(pipelines[0][1])
    most = max(planner.selected, default=widest)
    n_stored = terms.n_stored() if planner.encodes_sparsely else math.inf
    sizes = len(terms), widest, inputs.dummy_sets, most, n_stored
    if not is_quicker_than_each_split(job, model, *sizes):
        raise NotClosedFormError(TOO_WIDE)
    targets = table.targets if table.picks is None else table.targets[table.picks]
    return with_features(data, Table(inputs.panels, targets)), terms, columns


class PipelineEngine(LastStepEngine):
    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        self.check(job)
        paths = paths_of(models)
        rows, terms, columns = plan_steps(job, [(own.steps, own.last) for own in paths])
        self._inner = mapped_engine(job, rows, terms, [own.model for own in paths], columns)
        super().__init__(job, self._inner.store, models)
        self.name = self._inner.name  # type: ignore[misc]

    @staticmethod
    def _shared(parts: Parts, key: tuple[Hashable, Hashable]) -> Hashable:
        return key if isinstance(parts.model, GLM) else why_not_planned(parts.steps)

    def run(self) -> Iterator[Outcome]:
        options = self.job.options._replace(keeps_fits=self.job.options.scores_training)
        self._inner.job = Job(self._inner.job.data, self.job.folds, options)
        with handing_on_refusals():
            for outcome in self._inner.run():
                yield Outcome(outcome.tally, train_tallies=outcome.train_tallies)
