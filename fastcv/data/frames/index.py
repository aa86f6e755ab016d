"""A pandas index: the columns in which Arrow stores one, and the times that one may hold."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.kinds import is_from, is_pandas
from fastcv.errors import InputError

_UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")


def stored_index(schema: Any) -> list[str]:
    """The columns of an Arrow or Polars schema that hold a pandas index, and so are not features.

    Polars drops the metadata that lists them, but a level with no name still shows by its own.
    """
    listed = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", [])
    names = list(schema) if isinstance(schema, Mapping) else schema.names
    return [name for name in names if name in listed or _UNNAMED_LEVEL.fullmatch(name)]


def index_times(rows: Any) -> dict[Any, NDArray[Any]]:
    """Each level of the index of ``rows`` that holds times, by name."""
    if is_from(rows, "pyarrow", "Table", "RecordBatch"):
        from pyarrow.types import is_temporal

        stored = (name for name in stored_index(rows.schema) if is_temporal(rows[name].type))
        return {name: np.array(rows[name]) for name in stored}
    times = {}
    for level in range(rows.index.nlevels) if is_pandas(rows) else ():
        values = rows.index.get_level_values(level)
        if values.inferred_type == "period":
            values = values.to_timestamp()
        elif getattr(values, "tz", None) is not None:
            values = values.tz_convert(None)
        if values.inferred_type in ("datetime64", "timedelta64", "date"):
            times[values.name] = np.array(values)
    return times


def check_row_order(times: Mapping[Any, NDArray[Any]]) -> None:
    """Raise if an index holds times, and says that the rows are not in their order."""
    rises = {name: values[1:] >= values[:-1] for name, values in times.items()}
    if rises and not any(each.all() for each in rises.values()):
        name, is_later = next(iter(rises.items()))
        row = int(is_later.argmin()) + 1
        argument = "X.index" if name is None else repr(name)
        raise InputError(
            f"The index has {times[name][row]} in row {row}, after {times[name][row - 1]}, so "
            "splitting in row order would train on the future. Sort the rows by time, or use "
            f'method="timeseries" or "blocked" with times={argument}.'
        )
