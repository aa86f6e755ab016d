"""Select rows from whatever holds them, keeping its type."""

from typing import Any

from fastcv.folds.encoding import Encoded
from fastcv.runtime.compile import Ints


def take_rows(data: Any, rows: Ints) -> Any:
    """The given rows of an array, a frame, a series, a sparse matrix or a list."""
    if data is None:
        return None
    if isinstance(data, Encoded):
        return Encoded(data.codes[rows], data.levels)
    if hasattr(data, "iloc") or type(data).__module__.startswith("pyarrow"):
        return data.take(rows)
    if hasattr(data, "tocsr"):
        return data.tocsr()[rows]
    if hasattr(data, "shape"):
        return data[rows]
    return [data[row] for row in rows.tolist()]
