"""Least squares on the columns that forward selection picks; see ``forward``."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from fastcv.data.schema import Schema
from fastcv.design.transform import MAGNITUDE, NOISE, LinearMap
from fastcv.models.base import MAX_COLUMNS, Fit, GridData, LinearModel, Setting
from fastcv.models.solvers.cholesky import INACCURATE, solve_sets
from fastcv.models.solvers.forward import select_forward
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import fit_to_factor
from fastcv.summaries.summary import Summaries, TooFewDigitsError


@dataclass(frozen=True, repr=False)
class Stepwise(LinearModel):
    """Forward selection: add the column that lowers the training error most, one at a time.

    The selection is made afresh in each training set, and for each target. A frame's text column
    enters whole, and counts as one.

    Parameters
    ----------
    n_features : int or sequence of int, optional
        How many columns enter, at most; 0 is the intercept alone. A sequence gives candidates; left
        out, every count that the data allow.
    columns, fit_intercept, standardize, impute, degree
        As for `OLS`. At most 3,000 columns.

    Examples
    --------
    >>> import fastcv
    >>> X, y = [[5, 0], [3, 1], [4, 2], [6, 3], [2, 4]], [1, 3, 5, 7, 9]
    >>> fastcv.cross_validate(X, y, fastcv.Stepwise(1), n_splits=5).feature_frequencies
    {'x1': 1.0, 'x0': 0.0}
    """

    n_features: Setting | None = None
    _: KW_ONLY
    fit_intercept: bool = True

    path_setting: ClassVar[str] = "n_features"
    selects_features: ClassVar[bool] = True
    fits_targets_apart: ClassVar[bool] = True
    max_columns: ClassVar[int] = MAX_COLUMNS

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("n_features", whole=True)

    def for_frame(self, schema: Schema, features: Sequence[int] | None) -> LinearModel:
        used = range(len(schema.names)) if features is None else set(features)
        widths = tuple(len(span) for _, span in schema.spans() if span[0] in used)
        settings = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        return _OnFrame(**settings, widths=widths)

    def _bounds(self, n_columns: int) -> Ints:
        """Where each run of features that enter together starts, and where the last ends."""
        return np.arange(n_columns + 1)

    def complexity(self, value: Any) -> tuple[float, float]:
        return value, 0.0

    def grid(self, train: GridData) -> Iterable[Any]:
        return range(min(len(self._bounds(len(train.mean_squares()))), train.n_rows))

    def fit_sets(self, train: Summaries) -> Fit:
        fitted, vectors = self._from_factors(train) if train.factored else self._factorise(train)
        n_sets, n_columns = len(train), fitted.n_columns
        counts = [min(count, n_columns) for count in self.path_values]
        sizes = sorted(set(counts))
        slopes = np.empty((n_sets, len(sizes) * train.origin.n_targets, n_columns))
        noise = np.ascontiguousarray(fitted.stats[:, NOISE])
        select_forward(vectors, noise, self._bounds(n_columns), np.array(sizes), slopes)
        coefs = fitted.coefficients(slopes)
        if sizes != counts:
            by_size = coefs.reshape(n_sets, len(sizes), -1).take(np.searchsorted(sizes, counts), 1)
            coefs = by_size.reshape(n_sets, -1, coefs.shape[2])
        return Fit(coefs)

    def _from_factors(self, train: Summaries) -> tuple[LinearMap, Floats]:
        """Each set's map, and under it the columns and the targets, as rows."""
        origin, design = train.origin, self.design
        parts = [fit_to_factor(each[:-1], origin, design) for each in train.matrices]
        stats = np.concatenate([own.stats for own, _ in parts])
        vectors = np.array([rows.T for _, rows in parts], order="C")
        return LinearMap(design, origin, stats, parts[0][0].n_columns), vectors

    def _factorise(self, train: Summaries) -> tuple[LinearMap, Floats]:
        """The same from cross-products. If the fit to all columns is accurate, so is any other."""
        moments, ranks = Moments(train, self.design), np.empty(len(train), np.int64)
        if solve_sets(moments.gram, moments.cross, moments.stats, 0.0, ranks) == INACCURATE:
            raise TooFewDigitsError
        varies = moments.stats[:, MAGNITUDE, : moments.n_columns, None] > 0
        columns, slopes = moments.gram.mT * varies, moments.cross
        return moments, np.ascontiguousarray(np.concatenate([columns, slopes @ columns], axis=1))


@dataclass(frozen=True, repr=False)
class _OnFrame(Stepwise):
    """``widths`` has the number of features that each of the frame's columns became."""

    widths: tuple[int, ...] = ()

    def _bounds(self, n_columns: int) -> Ints:
        return np.cumsum([0, *self.widths])
