"""Count a rank that a penalty hid only when someone reads it.

Ridge on dependent columns is as quick as on any others, but to tell how many are independent may
take QR factors. So the result keeps its own copy of the rows, and fits them again on request. Where
a copy would cost too much, the rank is counted along with the scores.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fastcv.data.arrays import copy_of
from fastcv.data.dataset import Dataset, Roles
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, Job
from fastcv.engines.candidates import CandidateSet
from fastcv.errors import RefusalError
from fastcv.folds import given_folds
from fastcv.models.base import NotClosedFormError
from fastcv.models.model_list import ListedModel, ModelList, list_models
from fastcv.models.ridge import RidgeFamily
from fastcv.models.solvers.cholesky import HIDDEN_RANK
from fastcv.results.record import Record
from fastcv.runtime.threads import team_size, with_threads
from fastcv.scoring.metric_set import set_of
from fastcv.scoring.metrics import METRICS
from fastcv.scoring.scorer import ScoringOptions

_MOST_COPIED_VALUES = 1 << 24
_VALUES_PER_PRODUCT = 512  # On few columns, counting at once is quicker than copying many rows.
_FEW_VALUES = 1 << 18


def must_count_now(data: Dataset, models: ModelList) -> bool:
    """Whether the result will have a rank, and cannot keep a copy of the rows to count it from."""
    source = data.source
    n_values = source.n_rows * (source.n_features + source.n_targets)
    can_copy = data.in_memory and (
        n_values <= _FEW_VALUES
        or n_values <= min(_MOST_COPIED_VALUES, _VALUES_PER_PRODUCT * source.n_features**2)
    )
    return not can_copy and any(isinstance(each.linear, RidgeFamily) for each in models.listed)


def count_later(record: Record, job: Job, models: Sequence[Any]) -> None:
    """Give the record a way to count its rank, if that is hidden.

    ``models`` has one for all splits, or the one that each split chose.
    """
    data = job.data
    if record.rank != HIDDEN_RANK or job.counts_rank or not isinstance(data.source, Table):
        return
    own = Dataset(copy_of(data.source), None, Roles(None), False, data.classes, data.features)
    metrics = set_of(METRICS["mse" if data.classes is None else "accuracy"])
    options = ScoringOptions(metrics, data.classes, False, job.options.max_slots)
    linear = [list_models(model).listed[0].linear for model in models]
    again = Job(own, job.folds, options, counts_rank=True)
    record.late_rank = partial(with_threads, team_size(), partial(_count, again, linear))


def _count(job: Job, models: list[Any]) -> int:
    parts = [job.folds]
    if len(models) > 1:
        parts = [given_folds([pair], job.folds.n_rows) for pair in job.folds]
        job = job._replace(options=job.options._replace(max_slots=0))
    try:
        ranks = [
            CandidateSet(job._replace(folds=folds), [ListedModel(model, model)]).evaluate().rank
            for model, folds in zip(models, parts, strict=True)
            if isinstance(model, RidgeFamily)
        ]
    except (RefusalError, NotClosedFormError):
        return NO_RANK
    return min(ranks)
