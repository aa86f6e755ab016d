"""Select rows from whatever holds them, keeping its type."""

import sys
from numbers import Integral
from typing import Any

from fastcv.errors import InputTypeError
from fastcv.folds.encoding import Encoded
from fastcv.folds.folds import count_rows
from fastcv.runtime.compile import Ints


def count_rows_to_split(data: Any) -> int:
    """The length of ``data``, whose rows are to be taken by number."""
    is_dask = type(data).__module__.startswith("dask") and hasattr(data, "shape")
    if is_dask and not isinstance(data.shape[0], Integral):
        raise InputTypeError(
            f"A Dask {type(data).__name__} of unknown length cannot be split by row number. "
            "Call .compute() first, or pass it to fastcv.cross_validate, which splits it in place."
        )
    return count_rows(data)


def take_rows(data: Any, rows: Ints) -> Any:
    """The given rows of an array, a frame, a series, a sparse matrix or a list."""
    if data is None:
        return None
    if isinstance(data, Encoded):
        return Encoded(data.codes[rows], data.levels)
    if hasattr(data, "iloc"):
        return data.take(rows)
    if type(data).__module__.startswith("pyarrow"):
        if getattr(data, "num_columns", 1) == 0:  # Arrow's take would forget the rows.
            return sys.modules["pyarrow"].table({"row": rows}).select([])
        return without_views(data).take(rows)
    if hasattr(data, "tocsr"):
        return data.tocsr()[rows]
    if hasattr(data, "shape"):
        return data[rows]
    return [data[row] for row in rows.tolist()]


def without_views(data: Any) -> Any:
    """Arrow data with plain text. Polars exports string views, which few Arrow functions take."""
    import pyarrow

    def plain(kind: Any) -> Any:
        if pyarrow.types.is_dictionary(kind):
            return pyarrow.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        if pyarrow.types.is_binary_view(kind):
            return pyarrow.large_binary()
        return pyarrow.large_string() if pyarrow.types.is_string_view(kind) else kind

    if not hasattr(data, "schema"):
        return data.cast(plain(data.type))
    fields = [field.with_type(plain(field.type)) for field in data.schema]
    schema = pyarrow.schema(fields, data.schema.metadata)
    return data if schema == data.schema else data.cast(schema)
