"""One column of a pandas, Polars or Arrow frame, as a panel of numbers or as labels."""

from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fastcv.data.kinds import is_from, is_pandas
from fastcv.data.levels import Census, ColumnError, Labels
from fastcv.data.table import Panel, Rows, as_panel

_NEED_CAST = (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128, nw.Float16)


class _Converted:
    """A numeric column that NumPy cannot view, converted a few rows at a time. Nulls become NaN."""

    def __init__(self, series: nw.Series[Any]) -> None:
        self.series, self.shape = series, (len(series), 1)
        self.casts = series.dtype in _NEED_CAST

    def __getitem__(self, rows: Rows, /) -> NDArray[Any]:
        part = self.series[rows]
        return as_panel((part.cast(nw.Float64) if self.casts else part).to_numpy()[:, None])[:]


def read_column(native: Any, name: Any, offset: int = 0) -> Panel | Labels:
    """A column as what its values are. ``offset`` is the number of its first row, for errors."""
    dtype = getattr(native, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return as_panel(native.to_numpy()[:, None])
    series = _wrap(native)
    kind = series.dtype
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return read_labels(native, name, offset)
    if kind.is_numeric() or kind == nw.Boolean or getattr(dtype, "kind", "O") in "fiub":
        if _is_one_buffer(series):
            return as_panel(series.to_numpy()[:, None])
        return _Converted(series)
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


def read_labels(native: Any, name: Any, offset: int = 0) -> Labels:
    """A column as labels, whatever its values."""
    series = _wrap(native)
    declared = series.dtype in (nw.Categorical, nw.Enum)
    if is_pandas(native):
        try:
            codes, distinct = native.factorize()
        except TypeError:
            raise _wrong_type(series, name, offset, "collections", "type") from None
        return Labels(name, codes.astype(np.int32), distinct.tolist(), declared)
    if series.dtype == nw.String:
        series = series.cast(nw.String)  # Arrow has few functions for its string views.
    present = series.drop_nulls() if series.null_count() else series
    levels, codes = present.unique().to_list(), np.full(len(series), -1, np.int32)
    if levels:
        coded = present.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
        codes[slice(None) if present is series else ~series.is_null().to_numpy()] = coded.to_numpy()
    return Labels(name, codes, levels, declared)


def read_numbers(native: Any, name: Any, offset: int = 0) -> Panel:
    """A column that must be numbers, though it may be a categorical of them."""
    column = read_column(native, name, offset)
    if not isinstance(column, Labels):
        return column
    if not all(isinstance(level, Real) for level in column.levels):
        Census.of(column, offset).refuse_as_numbers()
    return np.array([*column.levels, np.nan], np.float64)[column.codes, None]


def _wrap(native: Any) -> nw.Series[Any]:
    if is_from(native, "pyarrow", "Array"):
        import pyarrow

        native = pyarrow.chunked_array([native])
    series: nw.Series[Any] = nw.from_native(native, series_only=True)
    return series


def _is_one_buffer(series: nw.Series[Any]) -> bool:
    native = series.to_native()
    if is_pandas(native) or series.dtype in _NEED_CAST or series.null_count():
        return False
    return bool((native.n_chunks() if hasattr(native, "n_chunks") else native.num_chunks) == 1)


def _wrong_type(series: nw.Series[Any], name: Any, offset: int, what: str, cause: str) -> Exception:
    example = ""
    if len(series):
        row = int(series.is_null().to_numpy().argmin())
        example = f", such as {series[row]!s:.80} in row {offset + row}"
    return ColumnError(f"Column {name!r} holds {what}{example}", cause)
