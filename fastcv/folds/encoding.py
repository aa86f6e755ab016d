"""Labels of any type, as small integer codes."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.folds.cells import look_up
from fastcv.folds.factorize import Array, drop_unused, factorize
from fastcv.runtime.compile import Bools, Ints


class Encoded(NamedTuple):
    """Labels as int32 ``codes`` into ``levels``, which are sorted if they can be compared."""

    codes: Ints
    levels: Array


def encode_labels(values: Any, name: str) -> Encoded:
    """Encode one label per row. Every level of the result is in use.

    Parameters
    ----------
    values : array-like or Encoded
        Numbers, text, bytes, booleans, dates or any hashable objects, in an array, a list, or a
        pandas, Polars or Arrow series.
    name : str
        What errors call ``values``.

    Examples
    --------
    >>> encode_labels(["b", "a", "b"], "groups").codes.tolist()
    [1, 0, 1]
    """
    if isinstance(values, Encoded):
        codes, used = drop_unused(np.ascontiguousarray(values.codes, np.int32), len(values.levels))
        return Encoded(codes, values.levels[used])
    if hasattr(values, "factorize") and not isinstance(values.dtype, np.dtype):
        # pandas codes its own types without making an object of every row.
        own_codes, distinct = values.factorize()
        _refuse_missing(own_codes < 0, name, values)
        ranks, levels = factorize(np.asarray(distinct))
        codes = look_up(ranks, own_codes)
    else:
        column = _as_column(values, name)
        try:
            codes, levels = factorize(column)
        except TypeError as error:
            raise InputTypeError(f"{name} must hold one hashable label per row: {error}.") from None
    missing_levels = are_missing(levels)
    if missing_levels.any():
        _refuse_missing(missing_levels[codes], name, values)
    return Encoded(codes, levels)


def encode_rows(values: Any, name: str, n_rows: int) -> Encoded:
    """`encode_labels`, for labels that must cover ``n_rows`` rows."""
    encoded = encode_labels(values, name)
    if len(encoded.codes) != n_rows:
        raise InputError(
            f"{name} has {len(encoded.codes)} values, but there are {n_rows} rows. "
            "Give one value per row."
        )
    return encoded


def encode_groups(values: Any, n_rows: int) -> Encoded:
    """`encode_rows` for groups, which may be the distinct rows of several columns."""
    return encode_rows(encode_combinations(values, "groups"), "groups", n_rows)


def encode_combinations(values: Any, name: str) -> Any:
    """A table's distinct rows as classes. One label per row is returned as it is."""
    if isinstance(values, list) and values and isinstance(values[0], list):
        values = np.array(values, object)
    shape: Any = getattr(values, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return values
    # Column by column, since one array of them all would force one type on them.
    if hasattr(values, "column_names"):
        columns = values.columns
    else:
        columns = [getattr(values, "iloc", values)[:, place] for place in range(shape[1])]
    parts = [encode_labels(column, name) for column in columns]
    codes: Ints = np.zeros(shape[0], np.int32)
    for part in parts:
        codes, distinct = factorize(codes.astype(np.int64) * len(part.levels) + part.codes)
    example_rows = np.empty(len(distinct), np.int64)
    example_rows[codes] = np.arange(shape[0])
    labels = zip(*(_listed(part.levels[part.codes[example_rows]]) for part in parts), strict=True)
    return Encoded(codes, np.fromiter(labels, object))


def _listed(labels: Array) -> list[Any]:
    """As Python values, except dates, which NumPy may turn into counts of nanoseconds."""
    return list(labels if labels.dtype.kind in "mM" else labels.tolist())


def is_categorical(values: Any) -> bool:
    """Whether the type of ``values`` says that they are classes, even if they are numbers."""
    kind = values.dtype if hasattr(values, "dtype") else getattr(values, "type", None)
    return isinstance(values, Encoded) or str(kind).startswith(("category", "dictionary"))


def _as_column(values: Any, name: str) -> Array:
    if isinstance(values, list | tuple) and values and isinstance(values[0], tuple):
        return np.fromiter(values, object, len(values))
    if hasattr(values, "is_null"):  # Polars and Arrow.
        _refuse_missing(np.asarray(values.is_null()), name, values)
    column = np.asarray(values)
    # NumPy would turn [1, "1"] into equal strings, and round large integers beside a float.
    may_be_coerced = isinstance(values, list | tuple) and column.dtype.kind in "SUf"
    if may_be_coerced and len(set(map(type, values))) > 1:
        column = np.array(values, object)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        found = f"is {values!r}" if column.ndim == 0 else f"has shape {column.shape}"
        raise InputError(f"{name} {found}, but must be a sequence with one value per row.")
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        _refuse_missing(np.ma.getmaskarray(values).ravel(), name, values)
    if column.dtype == object and len(column) and isinstance(column[0], datetime):
        return np.fromiter(map(_as_instant, column), object, len(column))
    return column


def _as_instant(label: Any) -> Any:
    """Python compares times in one zone by the clock, which repeats an hour in autumn."""
    return label.astimezone(UTC) if getattr(label, "tzinfo", None) is not None else label


def are_missing(levels: Array) -> Bools:
    """Which entries of a one-dimensional array are NaN, NaT, None or pandas' NA."""
    if levels.dtype.kind in "OT":
        return np.fromiter(map(_is_missing, levels), np.bool_, len(levels))
    return np.asarray(levels != levels)


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself.
        return True
    except ValueError:  # An array, held as one object.
        return False


def _refuse_missing(is_missing: Bools, name: str, values: Any) -> None:
    if is_missing.any():
        column = getattr(values, "name", None)
        place = f"row {is_missing.argmax()}" + f" of column {column!r}" * (column not in (None, ""))
        raise InputError(
            f"{name} is missing at {place} ({np.count_nonzero(is_missing)} missing in all), and "
            "every row needs a value. Drop those rows, as drop_missing=True does in "
            "cross_validate, or fill them in."
        )
