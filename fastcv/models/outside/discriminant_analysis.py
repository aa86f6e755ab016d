"""The stand-in for scikit-learn's ``LinearDiscriminantAnalysis``.

Its solvers "lsqr" and "eigen" give `LDA`'s probabilities, unless the covariance is singular.
They do not centre X, which adds a term to all of a row's outputs, and a scorer may rank rows by it.

"svd" scales the columns by their spread within classes, and drops the directions whose spread is
then under ``tol``. Among the classes' means, it drops those under ``tol`` times the largest.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastcv.design.transform import MAGNITUDE
from fastcv.models.base import Fit
from fastcv.models.lda import LDA, Classes
from fastcv.models.outside.settings import refit_unless, sklearn_version
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import Moments, mirrored
from fastcv.summaries.summary import Summaries

_FAINT = 1e-7  # A smaller share of a sum of squares keeps too few digits.
_MOST_CONDITION = 1e9  # Past this, "lsqr" loses digits, and then whole columns.
_SINGULAR = "the covariance within classes is nearly singular on this data"


@dataclass(frozen=True, repr=False)
class LinearDiscriminantAnalysis(LDA):
    solver: str = "svd"
    priors: tuple[float, ...] | None = None
    tol: float = 1e-4
    n_components: int | None = None

    judges_each_fit: ClassVar[bool] = True

    def fit_sets(self, train: Summaries) -> Fit:
        moments = Moments(train, self.design)
        classes = Classes.of(moments)
        counts = np.count_nonzero(classes.shares, axis=1)
        most_components = np.minimum(counts - 1, moments.n_columns)
        refit_unless(most_components >= (self.n_components or 1), "there are too few classes")
        if self.priors is not None:
            is_whole = counts.min() == classes.shares.shape[1] == len(self.priors)
            refit_unless(is_whole, "priors does not match the classes of a training set")
        if self.solver == "svd":
            return Fit(self._fit_by_svd(moments, classes))
        parts = [self._fit_by_solving(moments, classes, each) for each in self.path_values]
        return Fit(np.concatenate(parts, axis=1))

    def _fit_by_solving(self, moments: Moments, classes: Classes, shrinkage: float) -> Floats:
        covariance = mirrored(classes.within(moments)) / moments.weights[:, None, None]
        average = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / moments.n_columns
        covariance = (1 - shrinkage) * covariance + shrinkage * average * np.eye(moments.n_columns)
        total = np.trace(moments.gram, axis1=1, axis2=2) / moments.weights
        refit_unless(np.linalg.eigvalsh(covariance)[:, 0] > total / _MOST_CONDITION, _SINGULAR)
        mean = np.zeros_like(classes.offsets[:, :1])
        if classes.shares.shape[1] > 2 and not self.standardize:
            shift = moments.origin.feature_shift
            mean += (moments.centres + shift[self.design.positions(len(shift))])[:, None]
        slopes = np.linalg.solve(covariance, (mean + classes.offsets).mT).mT
        levels = np.vecdot(slopes, mean - classes.offsets) / 2
        refit_unless(_FAINT * np.abs(levels) < 1, "its outputs lose their digits on this data")
        levels += np.log(np.where(classes.shares > 0, classes.shares, 1.0))
        return classes.coefficients(moments, slopes, levels)

    def _fit_by_svd(self, moments: Moments, classes: Classes) -> Floats:
        priors = classes.shares
        if self.priors is not None:
            priors = np.broadcast_to(self.priors, priors.shape)
        whitener, centre = self._whitener(moments, classes), priors[:, None] @ classes.offsets
        means = (classes.offsets - centre) @ whitener
        spread = np.sqrt(priors)[:, :, None] * means
        _, lengths, directions = np.linalg.svd(spread, full_matrices=False)
        directions *= (lengths > self.tol * lengths[:, :1])[:, :, None]
        means = means @ directions.mT
        slopes = means @ directions @ whitener.mT
        levels = np.log(np.where(priors > 0, priors, 1.0)) - np.vecdot(means, means) / 2
        return classes.coefficients(moments, slopes, levels - np.vecdot(slopes, centre))

    def _whitener(self, moments: Moments, classes: Classes) -> Floats:
        """A map (n, p, p) after which the covariance within classes is 1, or 0 where dropped."""
        within, magnitudes = classes.within(moments), moments.stats[:, MAGNITUDE]
        squares, magnitudes = within.diagonal(axis1=1, axis2=2), magnitudes[:, : moments.n_columns]
        refit_unless(squares >= _FAINT * magnitudes, _SINGULAR)
        norms = np.sqrt(np.where(squares > 0, squares, np.inf))[:, :, None]
        eigenvalues, vectors = np.linalg.eigh(within / norms / norms.mT, "U")
        freedom = n_rows = moments.weights[:, None]
        if sklearn_version() < (1, 9):
            freedom = n_rows - np.count_nonzero(classes.shares, axis=1, keepdims=True)
        variances = eigenvalues * n_rows / freedom
        noise = _FAINT * (magnitudes[:, None] @ (vectors / norms) ** 2)[:, 0]
        is_kept, is_dropped = variances > self.tol**2, variances + _FAINT * noise <= self.tol**2
        refit_unless(np.where(is_kept, eigenvalues > noise, is_dropped), _SINGULAR)
        refit_unless(is_kept.any(axis=1), _SINGULAR)
        gains = np.sqrt(freedom / np.where(is_kept, eigenvalues, np.inf))
        whitener: Floats = vectors / norms * gains[:, None]
        return whitener
