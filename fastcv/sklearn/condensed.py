"""Fit one of scikit-learn's pipelines to a few rows that stand for all.

Once a search is in closed form, refitting its winner would take most of the time. But some steps
depend on the rows only through their number, means and covariances, which the search's summary
holds. If the covariances of ``[X, y]`` are ``R'R`` and R has k rows, then the 2k rows
``means ± sqrt(k) R`` have the same means and covariances. scikit-learn fits those, and the
attributes that depend on the number of rows are then rescaled.
"""

from typing import Any

import numpy as np

from fastcv.data.kinds import is_from
from fastcv.design.transform import CENTRE, SQUARES, Transform
from fastcv.engines.candidates import CandidateSet
from fastcv.models.outside.steps import steps_of
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Floats
from fastcv.runtime.extras import sklearn_name
from fastcv.summaries.moments import Moments
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import TooFewDigitsError

_LAST_STEPS = ("LinearRegression", "Ridge", "Lasso", "ElasticNet")
_COPIES = 5  # PCA picks its solver for tall data from ten rows a column.
_FEWEST_ROWS = 50  # For each column.
_MOST_CANCELLING = 1e5


def _recount_scaler(scaler: Any, n_fitted: int, n_rows: int) -> None:
    scaler.n_samples_seen_ = type(scaler.n_samples_seen_)(n_rows)


def _recount_pca(pca: Any, n_fitted: int, n_rows: int) -> None:
    correction = (1 - 1 / n_fitted) / (1 - 1 / n_rows)
    pca.explained_variance_ *= correction
    pca.noise_variance_ *= correction
    pca.singular_values_ *= np.sqrt(n_rows / n_fitted)
    pca.n_samples_ = n_rows


_RECOUNTS = {"StandardScaler": _recount_scaler, "PCA": _recount_pca}


def fit_condensed(estimator: Any, scored: CandidateSet) -> bool:
    """Fit it as to all the rows on which some candidates were ``scored``. False if it cannot be."""
    data, (engine, numbers), (*steps, last) = (
        scored.job.data,
        scored.engines[0],
        steps_of(estimator),
    )
    X, n_rows = data.X, data.source.n_rows
    is_frame = is_from(X, "pandas", "DataFrame")
    if sklearn_name(last) not in _LAST_STEPS or not (is_frame or type(X) is np.ndarray):
        return False
    # The engine's summary must be of X's own columns, in their order.
    before = (step for number in numbers for step in steps_of(scored.listed[number].given)[:-1])
    if engine.refitted_part or any(sklearn_name(s) not in _RECOUNTS for s in (*steps, *before)):
        return False
    is_narrow = np.float32 in (X.dtypes.tolist() if is_frame else [X.dtype])
    if is_narrow or n_rows < _FEWEST_ROWS * (X.shape[1] + data.source.n_targets):
        return False
    with single_threaded_blas:
        if (rows := _condensed_rows(engine.store)) is None:
            return False
        features, y = np.hsplit(rows, [X.shape[1]])
        features = type(X)(features, columns=X.columns) if is_frame else features
        for step in steps:
            _RECOUNTS[sklearn_name(step)](step.fit(features), len(rows), n_rows)
            features = step.transform(features)
        weights = np.full(len(rows), n_rows / len(rows))
        last.fit(features, y[:, 0] if data.flat_targets else y, sample_weight=weights)
    return True


def _condensed_rows(store: SummaryStore) -> Floats | None:
    """Rows of ``[X, y]``, or None if they would lose digits."""
    try:
        moments = Moments(store.total(), Transform(None, True, False))
    except TooFewDigitsError:
        return None
    (stats,), (weight,), n_columns = moments.stats, moments.weights, moments.n_columns
    means, lengths = (
        stats[CENTRE] + store.origin.shift[1 : 1 + stats.shape[1]],
        stats[SQUARES] ** 0.5,
    )
    if not (np.abs(means) * weight**0.5 < _MOST_CANCELLING * lengths).all():
        return None
    sizes = lengths[:n_columns]
    values, axes = np.linalg.eigh(moments.symmetric_gram()[0] / np.outer(sizes, sizes))
    if not values[-1] < _MOST_CANCELLING * values[0]:
        return None
    roots = np.sqrt(values)[:, None]
    explained = axes.T @ (moments.cross[0] / sizes).T / roots
    # Each target is fitted alone, so the covariances among their residuals do not matter.
    unexplained = np.sqrt((stats[SQUARES, n_columns:] - (explained**2).sum(axis=0)).clip(0))
    factor = np.block([[roots * axes.T * sizes, explained], [np.zeros(n_columns), unexplained]])
    halves = np.tile(factor * np.sqrt(len(factor) / weight), (_COPIES, 1))
    rows: Floats = means + np.concatenate([halves, -halves])
    return rows
