"""The one place that centres and scales: a map of the columns, learned from each training set.

Let a training set have total weight W. A column has mean m, measured from the origin's shift s,
and a sum of squares S about that mean. It becomes ``(x - centre) / scale``, where

    centre = s + m if the transform centres, else 0
    scale = sqrt(S / W) if it standardizes, else 1

Storing a value x rounds it by ``eps * x``, and summing rounds it by a few dozen ``eps * (x - s)``.
Over the column those errors have a norm of at most its *noise*:

    noise^2 = (4 eps)^2 * W (s + m)^2 + (64 eps)^2 * (S + W m^2)

If ``S <= noise^2``, as for shares that sum to 1, the column is constant, and what centring leaves
of it is not signal. Its scale is infinite, so that it is exactly zero for every model. As in
scikit-learn's ``StandardScaler``, a column of n rows is also left unscaled if its standard
deviation is under ``n * eps`` of its mean.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.runtime.compile import Floats, Indices, Ints, OutStack, Stack, Vector, inner, kernel
from fastcv.runtime.memory import at, keep_alive

CENTRE, SCALE, MAGNITUDE, SQUARES, NOISE = range(5)
N_STATS = 5
EPSILON = float(np.finfo(np.float64).eps)
EVERY_COLUMN = np.array([-1])
_UNDERFLOW = 1e-300  # Smaller sums of squares have lost their digits.


class ColumnSums(NamedTuple):
    """W, and each column's m, S and s. The last ``n_targets`` columns are targets."""

    weight: float
    means: Floats
    squares: Floats
    shift: Floats
    n_targets: int = 0


class Transform(NamedTuple):
    """How a model reads the features. ``columns`` is None for all of them."""

    columns: tuple[int, ...] | None
    fit_intercept: bool
    standardize: bool

    @property
    def centres(self) -> bool:
        return self.fit_intercept or self.standardize

    def positions(self, n_features: int) -> Ints:
        return np.arange(n_features) if self.columns is None else np.array(self.columns, np.int64)

    def fit(self, train: ColumnSums, origin: Origin) -> "LinearMap":
        """The map for one training set. `Moments` fits a stack of them, by the same rule."""
        stats = np.empty((1, N_STATS, len(train.means)))
        _fit_columns(*train, (self.centres, self.standardize, origin.n_rows), stats)
        return LinearMap(self, origin, stats, len(train.means) - train.n_targets)

    def fit_rows(self, rows: Floats, weights: Floats, shift: Floats, origin: Origin) -> "LinearMap":
        """Fit to rows of X, and map them in place. To be centred, they come less ``shift``."""
        weight = float(weights.sum())
        means = weights @ rows / weight * self.centres
        rows -= means
        if weights.min() == weights.max():  # Twice as quick.
            squares = np.einsum("ij,ij->j", rows, rows) * weights[0]
        else:
            squares = np.einsum("i,ij,ij->j", weights, rows, rows)
        fitted = self.fit(ColumnSums(weight, means, squares, shift), origin)
        if (fitted.scales != 1).any():
            rows /= fitted.scales
        return fitted


class LinearMap:
    """A transform as fitted to n training sets, with p columns and t targets.

    ``stats`` (n, 5, p + t) has the centre, measured from the origin, and the scale. Then, for the
    mapped column: the sum of squares that rounding errors are relative to, its own sum of squares,
    and its squared noise. Targets are centred alike, and never scaled.
    """

    __slots__ = ("design", "n_columns", "origin", "stats")

    def __init__(self, design: Transform, origin: Origin, stats: Floats, n_columns: int) -> None:
        self.design, self.origin, self.stats, self.n_columns = design, origin, stats, n_columns

    @property
    def centres(self) -> Floats:
        return self.stats[:, CENTRE, : self.n_columns]

    @property
    def scales(self) -> Floats:
        return self.stats[:, SCALE, : self.n_columns]

    @property
    def noise(self) -> Floats:
        return np.sqrt(self.stats[:, NOISE, : self.n_columns])

    def coefficients(self, slopes: Floats, levels: Floats | None = None) -> Floats:
        """Turn slopes (n, candidates * t, p) into coefficients for rows measured from the origin.

        ``levels`` (n, t) is the prediction at the centre, in the units of y, if not the mean of y.
        """
        stats, design = self.stats, self.design
        places = EVERY_COLUMN if design.columns is None else design.positions(0)
        if levels is not None or not design.fit_intercept:
            stats = stats.copy()
            given = 0.0 if levels is None else levels
            stats[:, CENTRE, self.n_columns :] = given - self.origin.target_shift
        coefs = np.zeros((*slopes.shape[:2], self.origin.width))
        _fill_terms(slopes, stats, places, coefs)
        return coefs


Settings = tuple[bool, bool, int]  # Whether to centre, whether to scale, and the number of rows.


@inner
def fit_column(
    sums: tuple[float, float, float, float],
    summed: float,
    is_feature: bool,
    settings: Settings,
    stats: OutStack,
    place: tuple[int, int],
) -> float:
    """Fill one place in ``stats`` from ``(W, m, S, s)``. S's error is relative to ``summed``.

    Returns the column's sum of squares before scaling, or its squared noise if that is more.
    """
    (weight, mean, squares, shift), (centres, standardize, n_rows), (k, j) = sums, settings, place
    rounding = weight * (EPSILON * (shift + mean)) ** 2
    noise = 4**2 * rounding + (64 * EPSILON) ** 2 * (squares + weight * mean**2) + _UNDERFLOW
    scale = 1.0
    if not centres:
        squares += weight * (shift + mean) ** 2
    elif is_feature and squares <= noise:
        scale = math.inf
    elif is_feature and standardize and squares > n_rows * rounding * n_rows:
        scale = math.sqrt(squares / weight)
    gain = 1.0 / (scale * scale)
    stats[k, CENTRE, j], stats[k, SCALE, j] = mean if centres else -shift, scale
    stats[k, MAGNITUDE, j], stats[k, SQUARES, j] = max(summed, squares) * gain, squares * gain
    stats[k, NOISE, j] = noise * gain if gain else 0.0
    return max(squares, noise)


@kernel
def _fit_columns(
    weight: float,
    means: Vector,
    squares: Vector,
    shift: Vector,
    n_targets: int,
    settings: Settings,
    stats: OutStack,
) -> None:
    for j in range(len(means)):
        sums = (weight, means[j], squares[j], shift[j])
        summed = squares[j] + weight * means[j] ** 2
        fit_column(sums, summed, j < len(means) - n_targets, settings, stats, (0, j))


@kernel
def _fill_terms(slopes: Stack, stats: Stack, columns: Indices, coefs: OutStack) -> None:
    n_sets, n_outputs, n_columns = slopes.shape
    n_targets = stats.shape[2] - n_columns
    every_column = len(columns) == 1 and columns[0] < 0
    memory, positions = np.empty(n_columns), at(columns, 0)
    inverses = at(memory, 0)
    for k in range(n_sets):
        centres = at(stats, (N_STATS * k + CENTRE) * stats.shape[2])
        for j in range(n_columns):
            inverses[j] = 1.0 / stats[k, SCALE, j]
        for output in range(n_outputs):
            given = at(slopes, (k * n_outputs + output) * n_columns)
            out, intercept = at(coefs, (k * n_outputs + output) * coefs.shape[2]), 0.0
            for j in range(n_columns):
                intercept -= given[j] * inverses[j] * centres[j]
            out[0] = centres[n_columns + output % n_targets] + intercept
            for j in range(n_columns if every_column else 0):
                out[1 + j] = given[j] * inverses[j]
            for j in range(0 if every_column else n_columns):
                out[1 + positions[j]] = given[j] * inverses[j]
    keep_alive(memory)
