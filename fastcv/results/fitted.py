"""A model fitted to all rows."""

from typing import Any, NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import Floats


class Fitted(NamedTuple):
    """``model`` is as the user knows it. The rest is missing for an outside estimator.

    ``coefs`` apply to ``features`` (None for all ``n_features``), measured from ``origin``.
    """

    model: Any
    linear: LinearModel | None = None
    coefs: Floats | None = None
    origin: Origin | None = None
    features: tuple[int, ...] | None = None
    n_features: int = 0
    flat_targets: bool = True
    rank: int = -1

    def in_user_units(self) -> tuple[Floats | None, Floats | float | None]:
        """The coefficients, zero for unused features, and the intercept."""
        if self.linear is None or self.coefs is None or self.origin is None:
            return None, None
        origin, slopes = self.origin, self.coefs[:, 1 : self.origin.n_terms]
        intercept = np.zeros(len(slopes))
        if self.linear.design.centres:
            intercept = self.coefs[:, 0] + (origin.target_shift - slopes @ origin.feature_shift)
        coef = np.zeros((len(slopes), self.n_features))
        coef[:, slice(None) if self.features is None else list(self.features)] = slopes
        if self.flat_targets and len(coef) == 1:
            return coef[0], float(intercept[0])
        return coef, intercept
