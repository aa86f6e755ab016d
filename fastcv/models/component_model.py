"""What PLS and PCR share: both are least squares within the first few of a list of directions."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from fastcv.design.origin import Origin
from fastcv.models.base import Fit, GridData, LinearModel, Setting
from fastcv.runtime.compile import Floats
from fastcv.summaries.rows import Problem, problem_from_factor
from fastcv.summaries.summary import Summaries

_MAX_GRID = 50


@dataclass(frozen=True, repr=False)
class ComponentModel(LinearModel):
    """Rotating the columns changes none of its predictions."""

    n_components: Setting | None = None
    _: KW_ONLY
    fit_intercept: bool = True

    path_setting: ClassVar[str] = "n_components"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_numbers("n_components", whole=True)

    def complexity(self, value: Any) -> tuple[float, float]:
        return value, 0.0

    def grid(self, train: GridData) -> Iterable[Any]:
        squares, n_rows = train.mean_squares(), train.n_rows
        return range(min(int(np.count_nonzero(squares)), n_rows - 1, _MAX_GRID) + 1)

    def n_passes(self, n_rows: int) -> int:
        """About how many passes over its rows `fit_rows` costs."""
        return int(min(max(self.path_values), n_rows))

    def fit_sets(self, train: Summaries) -> Fit:
        if train.factored:
            factors = train.matrices[:, :-1]
            return Fit(np.array([self.fit_factor(each, train.origin) for each in factors]))
        return self.fit_products(train)

    def fit_factor(self, factor: Floats, origin: Origin) -> Floats:
        """The coefficients for one training set, from its QR factor."""
        return self.solve(problem_from_factor(factor, origin, self.design))

    def fit_products(self, train: Summaries) -> Fit:
        """`fit_sets`, from cross-products."""
        raise NotImplementedError

    def solve(self, problem: Problem) -> Floats:
        """The coefficients for one training set, by the stable route."""
        raise NotImplementedError

    def fit_rows(self, X: Floats, y: Floats, counts: tuple[int, ...], norms: Floats) -> Floats:
        """Slopes (counts * t, p) from one training set's mapped and weighted rows.

        Rounding errors are relative to ``norms``, those of the columns and then of the targets.
        """
        raise NotImplementedError
