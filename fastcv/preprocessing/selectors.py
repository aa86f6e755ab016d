"""The ways in which a ``ColumnTransformer`` says which columns a step gets."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastcv.models.base import NotClosedFormError
from fastcv.runtime.extras import sklearn_name


def is_selector(columns: Any) -> bool:
    """Other functions might look at the values, and so choose anew in each training set."""
    if callable(columns):
        return sklearn_name(columns) == "make_column_selector"
    return columns.step is None if isinstance(columns, slice) else np.ndim(columns) == 1


def positions_of(columns: Any, among: Sequence[int], frame: Any) -> list[int]:
    """Which of the positions ``among`` are meant. ``frame`` has their names, unless it is None."""
    names = [] if frame is None else [frame.names[place] for place in among]
    try:
        if callable(columns):
            chosen = columns(frame.select(names))
            return [among[names.index(name)] for name in _all_of(chosen, str)]
        if isinstance(columns, slice):
            start, stop = columns.start, columns.stop
            if isinstance(start, str) or isinstance(stop, str):  # Both ends are included.
                start = None if start is None else names.index(start)
                stop = None if stop is None else names.index(stop) + 1
            return list(among[start:stop])
        items = list(columns)
        if items and isinstance(items[0], bool | np.bool_):
            masked = zip(among, _all_of(items, bool | np.bool_), strict=True)
            return [place for place, is_chosen in masked if is_chosen]
        if items and isinstance(items[0], str):
            return [among[names.index(name)] for name in items]
        return [among[item] for item in _all_of(items, Integral)]
    except (ValueError, IndexError, TypeError, AttributeError):
        raise NotClosedFormError(f"fastcv does not find its columns {columns!r:.60}") from None


def _all_of(items: list[Any], kind: Any) -> list[Any]:
    if not all(isinstance(item, kind) for item in items):
        raise TypeError
    return items
