"""Tell what kind of thing holds some rows, without importing the library that it comes from."""

import sys
from typing import Any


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
    return hasattr(type(value), "__dask_graph__")
