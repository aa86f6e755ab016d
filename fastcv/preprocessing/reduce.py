"""Fewer columns: each training set's principal components, or its columns most like y."""

import numpy as np

from fastcv.design.transform import SQUARES
from fastcv.models.base import NotClosedFormError
from fastcv.models.solvers.principal_axes import principal_axes
from fastcv.preprocessing.columns import Columns, Learned, Training
from fastcv.preprocessing.scale import SPARSE_REASON
from fastcv.preprocessing.terms import CONSTANT
from fastcv.runtime.compile import Bools, Floats, Ints

_TIED = 1e-9


def most_correlated(columns: Columns, count: int) -> Columns:
    """Those with the largest squared correlations with y. Rounding would settle a tie."""

    def learn(train: Training) -> Learned:
        learned = train.learn(columns)
        _, moments = train.moments(learned.weights)
        squares = moments.stats[:, SQUARES, : len(columns)]
        scores = moments.cross[:, 0] ** 2 / np.where(squares > 0, squares, np.inf)
        scores[~learned.exists] = -1.0
        ranked = np.sort(scores, axis=1)
        last, runner_up = ranked[:, -count], ranked[:, -count - 1]
        if (runner_up >= (1 - _TIED) * last)[last >= 0].any():
            raise NotClosedFormError("columns tie for SelectKBest's last place")
        return learned.keeping(scores >= last[:, None])

    return Columns(columns.terms, learn) if count < len(columns) else columns


class Components:
    """The principal components of some columns, which several counts of them may share."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._counts = columns, set[int]()
        self._terms = frozenset({CONSTANT}).union(*columns.terms)

    def leading(self, wanted: float | None, whitens: bool, solver: str) -> Columns:
        """A count of them, or enough for a share of the variance, or all."""
        count = int(wanted) if wanted is not None and wanted >= 1 else None
        size = min(count or len(self._columns), len(self._columns))
        self._counts.update([size] if count or not wanted else range(1, size + 1))

        def learn(train: Training) -> Learned:
            given, n_rows = train.learn(self._columns), train.counts()[:, None]
            n_columns = given.exists.sum(axis=1, keepdims=True)
            _check_solver(solver, count, n_rows, n_columns, given.n_stored is not None)
            weights, variances = (each[..., :size] for each in train.once(self, self._find))
            exists = np.arange(size) < np.minimum(n_rows, n_columns)
            if whitens:
                weights = weights / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]
            if wanted is None or count:
                return Learned(weights, exists)
            before = variances.cumsum(axis=1) - variances
            is_needed = before <= wanted * variances.sum(axis=1, keepdims=True)
            return Learned(weights, exists).keeping(is_needed)

        return Columns([self._terms] * size, learn)

    def _find(self, train: Training) -> tuple[Floats, Floats]:
        """The components' weights and variances."""
        weights = train.learn(self._columns).weights.copy()
        summaries, moments = train.moments(weights)
        directions, squares, _ = principal_axes(summaries, moments, tuple(self._counts))
        weights[:, 0] -= moments.centres + moments.origin.feature_shift
        # With signs fixed, all sets' coefficients are alike, which speeds up iterative fits.
        signs = np.where((directions * directions[-1]).sum(axis=1) < 0, -1.0, 1.0)
        n_free = np.maximum(train.counts() - 1, 1)[:, None]
        return weights @ (directions * signs[:, None]), squares / n_free


def _check_solver(
    solver: str, count: int | None, n_rows: Ints, n_columns: Ints, is_sparse: bool
) -> None:
    """Raise where scikit-learn's solver would refuse, or would give approximate components."""
    most = np.minimum(n_rows, n_columns)
    if is_sparse and solver == "full":
        raise NotClosedFormError(SPARSE_REASON)
    is_partial = solver == "arpack" or (is_sparse and solver == "auto")
    if (is_partial and count is None) or (count and (count > most - is_partial).any()):
        raise NotClosedFormError("its PCA asks for more components than a training set has")
    is_tall = (n_columns <= 1000) & (n_rows >= 10 * n_columns)
    is_exact: Bools = is_tall | (np.maximum(n_rows, n_columns) <= 500)
    if solver == "auto" and count and not (is_sparse or (is_exact | (count >= 0.8 * most)).all()):
        raise NotClosedFormError("its PCA takes a randomized solver; svd_solver='full' is exact")
