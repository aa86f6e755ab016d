"""Missing values, however they are marked."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from fastcv.data.arrays import feature_panel, is_sparse
from fastcv.data.table import Panel


def read_array(X: Any, imputes: bool) -> Panel:
    """`feature_panel`. For a model that ``imputes``, masked values and pandas' NA become NaN."""
    if not imputes or is_sparse(X):
        return feature_panel(X)
    if np.ma.is_masked(X) and X.dtype.kind in "fiubO":
        X = np.where(X.mask, np.nan, X.data)
    with suppress(ValueError):  # Rows of different lengths get their error below.
        X = np.asanyarray(X)
        if X.dtype == object and "pandas" in sys.modules:
            X = np.where(sys.modules["pandas"].isna(X), np.nan, X)
    return feature_panel(X)
