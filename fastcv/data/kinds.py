"""Tell what kind of thing holds some rows, without importing the library that it comes from."""

import sys
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np

from fastcv.errors import InputTypeError


def is_from(value: Any, module: str, *classes: str) -> bool:
    """Whether ``value`` is one of a module's classes. It cannot be, unless that is imported."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in classes))


def is_pandas(value: Any) -> bool:
    return is_from(value, "pandas", "DataFrame", "Series")


def is_frame(value: Any) -> bool:
    return (
        is_from(value, "pandas", "DataFrame")
        or is_from(value, "polars", "DataFrame")
        or is_from(value, "pyarrow", "Table", "RecordBatch")
    )


def is_series(value: Any) -> bool:
    return (
        is_from(value, "pandas", "Series")
        or is_from(value, "polars", "Series")
        or is_from(value, "pyarrow", "ChunkedArray", "Array")
    )


def is_dask(value: Any) -> bool:
    """An xarray has the same method, but no graph while its values are in memory."""
    return hasattr(type(value), "__dask_graph__") and (
        type(value).__module__.startswith("dask") or value.__dask_graph__() is not None
    )


def refuse_lazy_frame(X: Any) -> None:
    if is_from(X, "polars", "LazyFrame"):
        raise InputTypeError(
            "X is a LazyFrame, which holds no rows yet. Pass X.collect() or, to read it in "
            "chunks, fastcv.Stream(X.collect_batches)."
        )


def label_kind(label: Any) -> str:
    """Labels of different kinds are never equal, even where they are spelled alike."""
    if isinstance(label, str | bytes):
        return "text" if isinstance(label, str) else "bytes"
    if isinstance(label, tuple):
        return " with ".join(map(label_kind, label))
    if isinstance(label, date | time | timedelta | np.datetime64 | np.timedelta64):
        return "dates"
    return "numbers" if isinstance(label, Number | np.bool_) else "objects"
