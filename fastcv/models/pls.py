"""Partial least squares: least squares within a few directions, found one after another.

Each direction starts as the leading singular vector of ``X' residuals``, and is then made to give
scores ``X @ direction`` that are orthogonal to the earlier ones. The fit with k components is
therefore the fit with k - 1 plus one term, and one run gives every count. Once the residuals are
orthogonal to X the fit is least squares, and further components add nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from fastcv.models.base import MAX_COLUMNS, Fit, LinearModel, Setting
from fastcv.runtime.compile import Floats
from fastcv.runtime.threads import checkpoint
from fastcv.summaries.moments import EPSILON, MAGNITUDE, Moments
from fastcv.summaries.rows import problem_from_factor
from fastcv.summaries.summary import MAX_GROWTH, Summaries, TooFewDigitsError

_MAX_GRID = 50


@dataclass(frozen=True, repr=False)
class PLS(LinearModel):
    """Partial least squares regression. Many targets share their components.

    Parameters
    ----------
    n_components : int or sequence of int, optional
        0 is the intercept alone; the rank of X, or more, is least squares. A sequence gives
        candidates; left out, every count up to 50 that the data allow.
    columns, fit_intercept, standardize
        As for `OLS`. At most 3,000 columns. Targets are never scaled.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 2], [4, 1]], [1, 1, 2, 5, 5]
    >>> fastcv.select(X, y, fastcv.PLS(), method="loo").model
    PLS(n_components=2)
    """

    n_components: Setting | None = None
    _: KW_ONLY
    fit_intercept: bool = True

    path_setting: ClassVar[str] = "n_components"
    max_columns: ClassVar[int] = MAX_COLUMNS

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("n_components", whole=True)

    def complexity(self, value: Any) -> tuple[float, float]:
        return value, 0.0

    def grid(
        self, summary: Callable[[], Summaries], spreads: Callable[[], Floats]
    ) -> Iterable[Any]:
        *squares, n_rows = spreads()
        return range(min(int(np.count_nonzero(squares)), int(n_rows) - 1, _MAX_GRID) + 1)

    def fit(self, train: Summaries) -> Fit:
        counts = self.path_values
        if not train.factored:
            moments = Moments(train, self.design)
            norms = np.sqrt(moments.stats[:, MAGNITUDE])
            slopes = _slopes(moments.symmetric_gram(), moments.cross, counts, norms)
            return Fit(moments.coefficients(slopes))
        coefs = []
        for factor in train.matrices:
            # An orthonormal change of columns leaves PLS as it is.
            problem = problem_from_factor(factor[:-1], train.origin, self.design)
            reduced = problem.reduced
            slopes = _slopes(reduced.factor[None], reduced.rotated.T[None].copy(), counts)[0]
            coefs.append(problem.coefficients(reduced.expand(slopes.T).T))
        return Fit(np.array(coefs))


def _slopes(
    matrix: Floats, residuals: Floats, counts: tuple[int, ...], norms: Floats | None = None
) -> Floats:
    """Slopes (n, counts * t, p) from square factors of X and y', which is overwritten.

    With the ``norms`` of the columns and targets, the two are X'X and y'X instead.
    """
    n_sets, n_targets, p = residuals.shape
    n_steps, is_factor = min(max(counts), p), norms is None
    starts, directions, images = np.zeros((3, n_sets, n_steps, p))
    slopes, chosen = np.zeros_like(residuals), np.zeros((n_sets, len(counts), n_targets, p))
    stops = np.array([min(count, p) for count in counts])
    for k in range(n_steps):
        checkpoint()
        gradient = residuals @ matrix if norms is None else _above_noise(residuals, slopes, norms)
        if not gradient.any():
            chosen[:, stops > k] = slopes[:, None]
            break
        # In exact arithmetic the starts are orthogonal already, and one pass is enough.
        start = _leading(gradient)
        for _ in range(2):
            start = start - start @ starts[:, :k].mT @ starts[:, :k]
        direction = start = start * _inverse_root(start @ start.mT)
        for _ in range(2):
            scores = direction @ matrix.mT if is_factor else direction
            direction = direction - scores @ images[:, :k].mT @ directions[:, :k]
        image = direction @ matrix.mT
        squares = image @ (image if is_factor else direction).mT
        if norms is not None:
            terms = direction * norms[:, None, :p]
            if not (terms @ terms.mT <= MAX_GROWTH * squares).all():
                raise TooFewDigitsError
        scale = _inverse_root(squares)
        direction, image = direction * scale, image * scale
        starts[:, k, None], directions[:, k, None], images[:, k, None] = start, direction, image
        loadings = residuals @ (image if is_factor else direction).mT
        residuals -= loadings * image
        slopes += loadings * direction
        chosen[:, stops == k + 1] = slopes[:, None]
    return chosen.reshape(n_sets, len(counts) * n_targets, p)


def _above_noise(gradient: Floats, slopes: Floats, norms: Floats) -> Floats:
    """The gradient, with zeros for each target whose fit is least squares to within rounding."""
    columns, targets = norms[:, None, : slopes.shape[2]], norms[:, slopes.shape[2] :, None]
    noise = 16 * EPSILON * (targets + np.abs(slopes) @ columns.mT) * columns
    kept: Floats = gradient * (np.abs(gradient) > noise).any(axis=2, keepdims=True)
    return kept


def _leading(gradient: Floats) -> Floats:
    """A multiple (n, 1, p) of each leading right singular vector, safe to square."""
    scaled: Floats = gradient / np.maximum(np.abs(gradient).max(axis=(1, 2), keepdims=True), 1e-300)
    if gradient.shape[1] == 1:
        return scaled
    # As a mix of the rows, its small entries keep their digits.
    leading: Floats = np.linalg.svd(scaled, full_matrices=False)[0][:, :, :1].mT @ scaled
    return leading


def _inverse_root(squares: Floats) -> Floats:
    """Zero for a set that has run out of directions."""
    inverse: Floats = np.where(squares > 0, squares, np.inf) ** -0.5
    return inverse
