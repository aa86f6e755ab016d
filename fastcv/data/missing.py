"""Missing values, however they are marked."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from fastcv.data.arrays import feature_panel, is_sparse
from fastcv.data.kinds import is_frame, is_pandas, is_series
from fastcv.data.table import Panel
from fastcv.folds.encoding import are_missing
from fastcv.runtime.compile import Bools

_BLOCK_VALUES = 1 << 17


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


def lacks_value(rows: Any, columns: list[Any] | None = None) -> Bools:
    """Which of some rows hold NaN, NaT, None, NA, a null or a masked value.

    ``columns`` are positions in an array. Those that it lacks are for `load` to refuse.
    """
    if is_pandas(rows):
        return _any_in_row(rows.isna().to_numpy(bool))
    if is_frame(rows):
        return _any_in_row(np.transpose([lacks_value(column) for column in _columns_of(rows)]))
    if is_series(rows):
        if hasattr(rows, "type"):
            return np.asarray(rows.is_null(nan_is_null=True))
        return np.asarray((rows.fill_nan(None) if rows.dtype.is_float() else rows).is_null())
    values = (rows.reshape(-1, 1) if rows.ndim == 1 else rows) if is_sparse(rows) else _array(rows)
    width = values.shape[1] if values.ndim > 1 else 1
    is_used = np.full(width, columns is None)
    is_used[[at for at in columns or () if not isinstance(at, str) and -width <= at < width]] = True
    is_missing = np.zeros(values.shape[0], bool)
    if is_sparse(values):
        matrix = values.tocsr()
        entries = np.flatnonzero(np.isnan(matrix.data))
        entries = entries[is_used[matrix.indices[entries]]]
        is_missing[matrix.indptr.searchsorted(entries, "right") - 1] = True
    elif is_used.any() and values.size:
        step = max(1, _BLOCK_VALUES // (row_size := values.size // len(values)))
        for start in range(0, len(values), step):
            block = values[start : start + step].reshape(-1, width, row_size // width)
            is_missing[start : start + step] = _any_in_row(_cells_missing(block, is_used))
    return is_missing


def _columns_of(frame: Any) -> Any:
    return frame.get_columns() if hasattr(frame, "get_columns") else frame.columns


def _array(rows: Any) -> Any:
    if isinstance(rows, np.ma.MaskedArray):
        return rows
    try:
        values = np.asarray(rows)
    except ValueError:  # Rows of different lengths, which an outside estimator may take.
        return np.fromiter(rows, object)
    is_respelled = values.dtype.kind in "SU" and isinstance(rows, list | tuple)  # As "nan".
    return np.array(rows, object) if is_respelled else np.atleast_1d(values)


def _cells_missing(block: Any, is_used: Bools) -> Bools:
    block = block if is_used.all() else block[:, is_used]
    is_missing = are_missing(np.asarray(block).ravel()).reshape(block.shape)
    return is_missing | np.ma.getmask(block) if np.ma.is_masked(block) else is_missing


def _any_in_row(marks: Bools) -> Bools:
    """Marks are few, and NumPy is slow to reduce short rows."""
    found = np.zeros(len(marks), bool)
    if marks.size:
        found[np.flatnonzero(marks) // (marks.size // len(marks))] = True
    return found
