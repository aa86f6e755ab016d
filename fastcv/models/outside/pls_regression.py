"""The stand-in for scikit-learn's ``PLSRegression``.

For one target it is `PLS`. For several, NIPALS finds each direction by a power iteration that stops
at about three digits, so the same iteration is run here, from the same start, on ``y'X``.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastcv.design.transform import SQUARES
from fastcv.models.base import Fit
from fastcv.models.outside.settings import refit_unless
from fastcv.models.pls import PLS
from fastcv.runtime.compile import Floats
from fastcv.runtime.threads import checkpoint
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import Problem
from fastcv.summaries.summary import Summaries

_NULL = 1e-12  # Of the largest eigenvalue.
_FAINT = 1e-6
_PAST_RANK = "n_components is more than the rank of X"
_WIDE_TARGETS = "it has several targets, and more columns than rows"
_ROUNDING = "rounding errors decide one of its components on this data"


@dataclass(frozen=True, repr=False)
class PLSRegression(PLS):
    """``scales_targets`` is its ``scale``, which also sets ``standardize``."""

    scales_targets: bool = True
    tol: float = 1e-6
    max_iter: int = 500

    judges_each_fit: ClassVar[bool] = True

    def fit_sets(self, train: Summaries) -> Fit:
        moments = Moments(train, self.design)
        gram = moments.symmetric_gram()
        norms = np.sqrt(moments.stats[:, SQUARES, : moments.n_columns])
        norms[norms == 0] = 1.0
        self._require_rank(gram / norms[:, None] / norms[:, :, None])
        if train.origin.n_targets == 1:
            return super().fit_sets(train)
        scales = np.ones((len(gram), train.origin.n_targets, 1))
        if self.scales_targets:
            scales = np.sqrt(moments.stats[:, SQUARES, moments.n_columns :, None])
            refit_unless(scales > 0, "a target is constant")
        slopes = self._nipals(gram, moments.cross / scales)
        chosen = [slopes[count] * scales for count in self.path_values]
        return Fit(moments.coefficients(np.concatenate(chosen, axis=1)))

    def fit_rows(self, X: Floats, y: Floats, counts: tuple[int, ...], norms: Floats) -> Floats:
        refit_unless(y.shape[1] == 1, _WIDE_TARGETS)
        self._require_rank(X @ X.T)
        return super().fit_rows(X, y, counts, norms)

    def solve(self, problem: Problem) -> Floats:
        refit_unless(problem.origin.n_targets == 1, _WIDE_TARGETS)
        refit_unless(problem.rank >= max(self.path_values), _PAST_RANK)
        return super().solve(problem)

    def _require_rank(self, products: Floats) -> None:
        """Past the rank of X, scikit-learn makes components of what rounding has left."""
        eigenvalues = np.linalg.eigvalsh(products)
        ranks = (eigenvalues > _NULL * eigenvalues[..., -1:]).sum(axis=-1)
        refit_unless(ranks >= max(self.path_values), _PAST_RANK)

    def _nipals(self, gram: Floats, cross: Floats) -> list[Floats]:
        """The slopes (n, t, p) for each number of components, in the terms of `components`."""
        directions = images = np.empty((len(gram), 0, gram.shape[2]))
        slopes, squares = [np.zeros_like(cross)], gram.diagonal(axis1=1, axis2=2)[:, None]
        for _ in range(max(self.path_values)):
            checkpoint()
            direction = self._leading(cross)
            for _ in range(2):  # The second time removes rounding errors.
                direction = direction - direction @ images.mT @ directions
            image = direction @ gram
            length = np.vecdot(image, direction)[:, :, None]
            refit_unless(length > _FAINT * np.vecdot(direction**2, squares)[:, :, None], _ROUNDING)
            direction, image = direction / np.sqrt(length), image / np.sqrt(length)
            loadings = cross @ direction.mT
            cross = cross - loadings * image
            slopes.append(slopes[-1] + loadings * direction)
            directions, images = np.hstack([directions, direction]), np.hstack([images, image])
        return slopes

    def _leading(self, cross: Floats) -> Floats:
        """Each set's start (n, 1, p): where its power iteration from the first target stops."""
        norms = np.linalg.norm(cross, axis=2, keepdims=True)
        refit_unless(norms[:, 0] > _FAINT * norms.max(axis=1), _ROUNDING)
        cross = cross / norms.max(axis=1, keepdims=True)
        starts = cross[:, :1] / np.linalg.norm(cross[:, :1], axis=2, keepdims=True)
        moving = np.arange(len(cross))
        for _ in range(self.max_iter - 1):
            own, before = cross[moving], starts[moving]
            after = before @ own.mT @ own
            starts[moving] = after = after / np.linalg.norm(after, axis=2, keepdims=True)
            moving = moving[((after - before) ** 2).sum(axis=(1, 2)) >= self.tol]
            if not len(moving):
                break
        return starts  # type: ignore[no-any-return]
