"""Fit our models to all the rows of data that an engine has prepared, and score such fits."""

import copy
from collections.abc import Sequence

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.schema import Schema
from fastcv.data.source import Source
from fastcv.engines.base import Engine, Job
from fastcv.engines.row_scoring import score_rows
from fastcv.models.base import LinearModel
from fastcv.models.model_list import ListedModel
from fastcv.results.fits import LinearFit, from_one_origin
from fastcv.runtime.compile import Ints
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally


def with_features(data: Dataset, source: Source, schema: Schema | None = None) -> Dataset:
    prepared = copy.copy(data)
    prepared.source, prepared.features, prepared.X = source, schema, None
    return prepared


def engine_for(job: Job, data: Dataset, path: LinearModel) -> Engine:
    """The engine that the table picks for a path on all of ``data``, with any grid filled in."""
    from fastcv.engines.candidates import CandidateSet  # It makes the engines that call this.

    ((engine, _),) = CandidateSet(job._replace(data=data), [ListedModel(path, path)]).engines
    return engine


def score_fits(fits: Sequence[LinearFit], source: Source, scorer: Scorer, rows: Ints) -> Tally:
    """A tally of one split, for paths that were fitted to the same rows and features."""
    by_fit, shift = from_one_origin(fits, scorer.origin.target_shift)
    coefs, n_targets = np.concatenate(by_fit, axis=1), source.n_targets
    links = [fit.link for fit in fits for _ in range(fit.coefs.shape[1] // n_targets)]
    part = score_rows(fits[0].terms_of(source), scorer, coefs, shift, links)
    return scorer.new_tally(1, len(links)).add(part, rows=rows)
