"""Rows to predict, in any form that fitting takes, as the features that were fitted."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.chunked.reader import Chunk, ChunkReader, placed_at, with_offsets
from fastcv.data.chunked.stream import Stream, StreamReader
from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import Roles
from fastcv.data.kinds import is_dask, is_frame, is_series, refuse_lazy_frame
from fastcv.data.missing import read_array
from fastcv.data.schema import Schema
from fastcv.data.table import Panel, Table
from fastcv.errors import InputError, RefusalError

Work = Callable[[Table], NDArray[Any]]
_ToTable = Callable[[Any, int], Table]


def map_new_rows(
    X: Any,
    schema: Schema | None,
    n_features: int,
    used: tuple[int, ...] | None,
    work: Work,
    imputes: bool = False,
) -> NDArray[Any]:
    """The results of ``work`` on the rows of ``X``, joined in order.

    ``work`` gets tables with no targets. Their features are the ``used`` ones, in increasing order,
    of the ``n_features`` that were fitted; None is all. Their numbers have not been checked.
    If the model ``imputes``, missing numbers are NaN, and missing text has its own level, or none.

    A frame is matched to a fitted frame by name. If either side has no names, columns are matched
    by position: ``X`` must then hold all ``n_features`` as numbers, in the order of the
    coefficients, with any dummies already made.
    """
    to_table = partial(_as_table, schema, n_features, used, imputes)
    try:
        if isinstance(X, Stream):
            results = _map_chunks(StreamReader(X), to_table, work)
        elif is_dask(X):
            results = _map_blocks(X, to_table, work)
        else:
            return work(to_table(X, 0))
    except ColumnError as error:  # Predicting has no drop_missing to offer.
        causes = {"missing": "missing in new rows"}
        raise ColumnError.of((text, causes.get(why, why)) for text, why in error.problems) from None
    if not results:
        return work(to_table(np.empty((0, n_features)), 0))
    return np.concatenate(results)


def columns_for_estimator(X: Any, schema: Schema | None) -> Any:
    """A frame cut to the columns that an outside estimator was fitted on, in their order."""
    if isinstance(X, Stream):
        raise InputError(
            "An outside estimator needs X in memory. Call predict on each of the stream's chunks."
        )
    if schema is None or schema.estimator_columns is None or not is_frame(X):
        return X
    from fastcv.data.frames.frame import Frame

    frame = Frame(X)
    frame.require(schema.estimator_columns)
    return frame.select(schema.estimator_columns)


def _as_table(
    schema: Schema | None,
    n_features: int,
    used: Sequence[int] | None,
    imputes: bool,
    X: Any,
    offset: int,
) -> Table:
    if type(X) is not np.ndarray and (is_frame(X) or is_series(X)):
        from fastcv.data.frames.frame import Frame

        if schema is not None:
            return _by_name(X, schema, used, offset, imputes)
        frame = Frame(X)
        panels, n_rows = frame.encode(frame.data_names, {}, offset, imputes), frame.n_rows
    else:
        refuse_lazy_frame(X)
        with placed_at(offset):
            panels = [read_array(X, imputes)]
        n_rows = panels[0].shape[0]
        if n_rows == 0 and np.ndim(X) == 1:  # An empty list has no width to check.
            panels = [np.empty((0, n_features))]
    table = _table(panels, n_rows, offset)
    if table.n_features != n_features:
        _refuse_width(table, n_features, schema)
    return table if used is None else table.select(used)


def _by_name(
    X: Any, schema: Schema, used: Sequence[int] | None, offset: int, imputes: bool
) -> Table:
    from fastcv.data.frames.frame import Frame

    wanted = None if used is None else set(used)
    spans = {
        column: span
        for column, span in schema.spans()
        if wanted is None or not wanted.isdisjoint(span)
    }
    frame, columns, levels = Frame(X), list(spans), schema.levels
    if frame.is_unnamed and len(columns) == 1:  # A series with no name can only be that column.
        levels = {frame.names[0]: levels[columns[0]]} if columns[0] in levels else {}
        columns = frame.names
    frame.require(columns)
    table = _table(frame.encode(columns, levels, offset, imputes), frame.n_rows, offset)
    if wanted is None or len(wanted) == table.n_features:
        return table
    read = (feature for span in spans.values() for feature in span)
    return table.select([place for place, feature in enumerate(read) if feature in wanted])


def _table(panels: list[Panel], n_rows: int, offset: int) -> Table:
    return Table(panels, np.empty((n_rows, 0)), offset=offset)


def _refuse_width(table: Table, n_features: int, schema: Schema | None) -> None:
    if table.n_features == 1 and table.n_rows == n_features:
        way_out = "One dimension means one column: for one row, pass [row]."
    elif schema is None:
        way_out = "Pass the same columns, in the same order."
    else:
        way_out = "Pass a data frame, or a column for each of feature_names."
    raise InputError(
        f"X has {table.n_features:,} column{'s' * (table.n_features != 1)}, but the model was "
        f"fitted on {n_features:,}. {way_out}"
    )


def _map_blocks(X: Any, to_table: _ToTable, work: Work) -> list[NDArray[Any]] | None:
    from fastcv.data.chunked.dask_reader import DaskReader

    try:
        return _map_chunks(DaskReader(X, Roles(None), counts_rows=False), to_table, work)
    except RefusalError:
        pass  # Counting each block's rows takes a pass, which only an error's row number needs.
    return _map_chunks(DaskReader(X, Roles(None)), to_table, work)


def _map_chunks(reader: ChunkReader, to_table: _ToTable, work: Work) -> list[NDArray[Any]] | None:
    return reader.run(partial(_on_chunk, to_table, work), with_offsets, operator.add, list)


def _on_chunk(to_table: _ToTable, work: Work, offset: int, chunk: Chunk) -> list[NDArray[Any]]:
    return [work(to_table(chunk.X, offset))]
