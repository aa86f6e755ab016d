"""One column of a pandas, Polars or Arrow frame, as a panel of numbers or as labels."""

import itertools
from bisect import bisect_left, bisect_right
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fastcv.data.column_error import ColumnError
from fastcv.data.frames.levels import Census, TextColumn
from fastcv.data.kinds import is_from, is_pandas
from fastcv.data.table import Panel, RowIndex, as_panel
from fastcv.folds.factorize import drop_unused
from fastcv.folds.take import without_views
from fastcv.runtime.compile import Ints

_NEED_CAST = {"Boolean", "Decimal", "Int128", "UInt128", "Float16"}


class _Converted:
    """A numeric column that NumPy cannot view, converted a few rows at a time. Nulls become NaN."""

    def __init__(self, series: nw.Series[Any]) -> None:
        self.series, self.shape = series, (len(series), 1)
        self.casts = type(series.dtype).__name__ in _NEED_CAST

    def __getitem__(self, rows: RowIndex, /) -> NDArray[Any]:
        if isinstance(rows, slice):  # Some versions of narwhals refuse a slice with no ends.
            rows = slice(*rows.indices(self.shape[0])[:2])
        part = self.series[rows]
        return as_panel((part.cast(nw.Float64) if self.casts else part).to_numpy()[:, None])[:]


class _Pieces:
    """A column in several buffers. Arrow would join them all to pick out a few rows."""

    def __init__(self, views: list[NDArray[Any]]) -> None:
        self.views, self.starts = views, [0, *itertools.accumulate(map(len, views))]
        self.shape = (self.starts[-1], 1)

    def __getitem__(self, rows: RowIndex, /) -> NDArray[Any]:
        if not isinstance(rows, slice):
            return self._pick(rows)
        start, stop, _ = rows.indices(self.shape[0])
        parts = [
            self.views[piece][max(start - self.starts[piece], 0) : stop - self.starts[piece]]
            for piece in range(bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop))
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [self.views[0][:0]])

    def _pick(self, rows: Ints) -> NDArray[Any]:
        order = np.argsort(rows, kind="stable")
        edges = rows[order].searchsorted(self.starts)
        values = np.empty((len(rows), 1), self.views[0].dtype)
        for piece in np.flatnonzero(np.diff(edges)):
            places = order[edges[piece] : edges[piece + 1]]
            values[places] = self.views[piece][rows[places] - self.starts[piece]]
        return values


def read_column(native: Any, name: Any, offset: int = 0) -> Panel | TextColumn:
    """A column as what its values are. ``offset`` is the number of its first row, for errors."""
    dtype = getattr(native, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return as_panel(native.to_numpy()[:, None])
    if _is_pandas_category(native):
        return read_labels(native, name, offset)
    if (
        is_from(native, "pyarrow", "ChunkedArray")
        and native.type == "double"
        and native.num_chunks == 1
        and not native.null_count
    ):
        return np.from_dlpack(native.chunk(0))[:, None]  # Wrapping thousands of columns is slow.
    series = _wrap(native)
    kind = series.dtype
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return read_labels(native, name, offset)
    if kind.is_numeric() or kind == nw.Boolean or getattr(dtype, "kind", "O") in "fiub":
        views = _views_of(series)
        if len(views) == 1:
            return views[0]
        return _Pieces(views) if views else _Converted(series)
    if kind in (nw.Object, nw.Unknown):
        values = np.asarray(series.drop_nulls().to_numpy(), object)
        types = set(map(type, values))
        if all(issubclass(each, Real | Decimal | np.bool_) for each in types):
            numbers = np.full((len(series), 1), np.nan)
            numbers[~series.is_null().to_numpy(), 0] = values
            return numbers
        if kind == nw.Object:
            return read_labels(native, name, offset)
    is_date = kind.is_temporal() or str(dtype).startswith("period")
    what = "dates or durations" if is_date else f"values of type {dtype or kind}"
    raise _wrong_type(series, name, offset, what, "dates" if is_date else "type")


def read_labels(native: Any, name: Any, offset: int = 0) -> TextColumn:
    """A column as labels, whatever its values."""
    if _is_pandas_category(native) and (codes := native.array.codes).min(initial=0) == 0:
        # Its own order is usually the sorted one, which spares a sort and new codes.
        distinct = native.dtype.categories
        codes, used = drop_unused(codes.astype(np.int32), len(distinct))
        return TextColumn(name, codes, distinct[used].tolist(), True)
    if is_from(native, "pyarrow", "Array", "ChunkedArray"):
        native = without_views(native)
    series = _wrap(native)
    declared = series.dtype in (nw.Categorical, nw.Enum)
    if is_pandas(native):
        try:
            codes, distinct = native.factorize()
        except TypeError:
            raise _wrong_type(series, name, offset, "collections", "type") from None
        return TextColumn(name, codes.astype(np.int32), distinct.tolist(), declared)
    if series.dtype.is_nested():
        raise _wrong_type(series, name, offset, "collections", "type")
    if series.dtype.is_float():
        series = series.fill_nan(None)
    present = series.drop_nulls() if series.null_count() else series
    levels, codes = present.unique().to_list(), np.full(len(series), -1, np.int32)
    if levels:
        coded = present.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        codes[slice(None) if present is series else ~series.is_null().to_numpy()] = coded.to_numpy()
    return TextColumn(name, codes, levels, declared)


def read_numbers(native: Any, name: Any, offset: int = 0) -> Panel:
    """A column that must be numbers, though it may be a categorical of them."""
    column = read_column(native, name, offset)
    if not isinstance(column, TextColumn):
        return column
    if not all(isinstance(level, Real) for level in column.levels):
        Census.of(column, offset).refuse_as_numbers()
    return np.array([*column.levels, np.nan], np.float64)[column.codes, None]


def count_missing(native: Any, name: Any, offset: int = 0) -> Census:
    """A census of a role's labels, which may be of any type and number but must all be there."""
    missing = np.flatnonzero(_wrap(native).is_null().to_numpy())
    return Census(name, True, {}, len(missing), offset + int(missing[0]) if len(missing) else 0)


def _is_pandas_category(native: Any) -> bool:
    return is_pandas(native) and native.dtype.name == "category"


def _wrap(native: Any) -> nw.Series[Any]:
    if is_from(native, "pyarrow", "Array"):
        import pyarrow

        native = pyarrow.chunked_array([native])
    series: nw.Series[Any] = nw.from_native(native, series_only=True)
    return series


def _views_of(series: nw.Series[Any]) -> list[NDArray[Any]]:
    """A numeric column's buffers as arrays of one column; none if they need converting."""
    native = series.to_native()
    if is_pandas(native) or type(series.dtype).__name__ in _NEED_CAST or series.null_count():
        return []
    if hasattr(native, "get_chunks"):
        return [piece.to_numpy()[:, None] for piece in native.get_chunks()]
    return [np.from_dlpack(piece)[:, None] for piece in native.chunks]  # to_numpy imports pandas.


def _wrong_type(series: nw.Series[Any], name: Any, offset: int, what: str, cause: str) -> Exception:
    example = ""
    if len(series):
        row = int(series.is_null().to_numpy().argmin())
        example = f", such as {series[row]!s:.80} in row {offset + row}"
    return ColumnError(f"Column {name!r} holds {what}{example}", cause)
