"""`drop_missing`: leave out the rows that lack a value, before anything else sees the data.

A column counts if it has a role, or is read by a model that does not impute. An outside estimator
reads all that it is given. What remains is loaded like any other data, so levels, classes and
folds are exactly those of the complete rows alone.
"""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import Any

import numpy as np

from fastcv.data.checks import check_length
from fastcv.data.chunked.kept_rows import KeptRows
from fastcv.data.chunked.reader import Chunk, placed_at, refuse_row_count, with_offsets
from fastcv.data.chunked.stream import Stream
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.dropped import Dropped
from fastcv.data.frames.naming import Naming, refuse_names
from fastcv.data.kinds import is_dask, is_frame, is_series, refuse_lazy_frame
from fastcv.data.missing import lacks_value
from fastcv.errors import InputError
from fastcv.folds.folds import count_rows
from fastcv.folds.take import take_rows
from fastcv.runtime.compile import Bools, Ints


def drop_incomplete(
    X: Any, roles: Roles, required: DataRequirements
) -> tuple[Any, Roles, Dropped | None]:
    """X and the roles for `load`, and what was left out of them, if anything."""
    if isinstance(X, Stream) or is_dask(X):
        return _drop_from_chunks(X, roles, required)
    refuse_lazy_frame(X)
    dropped, values = _find(X, roles, required)
    if not len(dropped.rows):
        return X, roles, None
    _check_enough_left(dropped)
    rows = np.flatnonzero(dropped.is_kept)
    return take_rows(X, rows), _taken(roles, values, rows), dropped


def _drop_from_chunks(
    X: Any, roles: Roles, required: DataRequirements
) -> tuple[Any, Roles, Dropped | None]:
    """One pass finds the rows. Later ones take them out of each chunk, wherever that is."""
    from fastcv.data.chunked.survey import open_reader, sort_roles

    reader = open_reader(X, roles)
    named, held = sort_roles(roles, reader)
    parts = reader.run(partial(_find_in_chunk, named, required), with_offsets, add, list)
    dropped = Dropped.in_sequence(parts or ())
    if reader.n_rows not in (None, dropped.n_rows):
        refuse_row_count(reader.n_rows, f"{dropped.n_rows:,}")
    dropped = dropped.beside(Dropped.of(dropped.n_rows, _role_masks(held, dropped.n_rows)))
    if not len(dropped.rows):
        return KeptRows(reader, dropped), roles, None
    _check_enough_left(dropped)
    if held:
        roles = _taken(roles, held, np.flatnonzero(dropped.is_kept))
    return KeptRows(reader, dropped), roles, dropped


def _find_in_chunk(
    named: dict[str, Any], required: DataRequirements, offset: int, chunk: Chunk
) -> list[Dropped]:
    if not count_rows(chunk.X):
        return []
    with placed_at(offset):
        return [_find(chunk.X, chunk.roles._replace(**named), required)[0]]


def _find(X: Any, roles: Roles, required: DataRequirements) -> tuple[Dropped, dict[str, Any]]:
    """The incomplete rows of data in memory, and those of the roles that are not names."""
    values = {role: each for role, each in roles._asdict().items() if each is not None}
    n_rows = count_rows(X)
    if is_frame(X) or is_series(X):
        from fastcv.data.frames.frame import Frame

        frame = Frame(X)
        naming = Naming(frame, roles, required)
        values = {role: each for role, each in values.items() if role not in naming.roles}
        names = [name for role in naming.roles for name in naming.columns_of(role)]
        names += [name for name in naming.read if name not in naming.imputed]
        names = list(dict.fromkeys(names + naming.free * required.refits))
        masks = [(repr(name), mask) for name, mask in frame.missing_cells(names)]
    else:
        refuse_names(roles)
        masks = [("X", lacks_value(X, _complete_positions(required)))]
    return Dropped.of(n_rows, [*masks, *_role_masks(values, n_rows)]), values


def _complete_positions(required: DataRequirements) -> list[Any] | None:
    """The columns of an array that must have values; None for all."""
    models = required.complete if required.imputes else required.columns
    if required.refits or any(columns is None for columns in models):
        return None
    return [column for columns in models for column in columns or ()]


def _role_masks(values: dict[str, Any], n_rows: int) -> Iterator[tuple[str, Bools]]:
    for role, each in values.items():
        check_length(role, len(is_missing := lacks_value(each)), n_rows)
        yield role, is_missing


def _taken(roles: Roles, values: dict[str, Any], rows: Ints) -> Roles:
    return roles._replace(**{role: take_rows(each, rows) for role, each in values.items()})


def _check_enough_left(dropped: Dropped) -> None:
    if dropped.n_kept < 2:
        raise InputError(
            f"drop_missing leaves {dropped.n_kept} of {dropped.n_rows:,} rows, for missing values "
            f"in {dropped.emptiest(10)}. Leave out the emptiest columns or, for features, give the "
            'model impute="median".'
        )
