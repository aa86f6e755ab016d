"""Check what the user passed, and make a ``Dataset`` of it."""

from typing import Any

import numpy as np

from fastcv.data.arrays import sign_panel
from fastcv.data.checks import check_enough_rows, check_weights, refuse_zero_weights
from fastcv.data.chunked.kept_rows import KeptRows
from fastcv.data.chunked.stream import Stream
from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.frames.index import check_row_order, index_times
from fastcv.data.frames.naming import refuse_names
from fastcv.data.kinds import is_dask, is_frame, is_series, refuse_lazy_frame
from fastcv.data.missing import read_array
from fastcv.data.schema import Schema
from fastcv.data.table import Panel, Table
from fastcv.data.targets import check_classes, check_indexes, read_targets, read_weights
from fastcv.folds.encoding import Encoded, encode_combinations
from fastcv.folds.folds import count_rows


def load(X: Any, roles: Roles, required: DataRequirements) -> Dataset:
    """Values are not scanned here: bad ones show in the first pass's sums."""
    if type(X) is not np.ndarray:
        if isinstance(X, Stream | KeptRows) or is_dask(X):
            from fastcv.data.chunked.survey import load_chunks

            return load_chunks(X, roles, required)
        if is_frame(X) or (required.columns and is_series(X)):
            return _load_frame(X, roles, required)
        refuse_lazy_frame(X)
    for value in roles:
        if value is not None and type(value) is not np.ndarray:
            refuse_names(roles)
            _check_indexes(X, roles, required)
            break
    if required.columns:
        panel = read_array(X, required.imputes)
        return assemble(X, [panel], panel.shape[0], roles, required)
    return assemble(X, [], count_rows(X), roles, required)


def _load_frame(X: Any, roles: Roles, required: DataRequirements) -> Dataset:
    from fastcv.data.frames.audit import Audit
    from fastcv.data.frames.frame import read_frame

    check_enough_rows(len(X))
    _check_indexes(X, roles, required)
    try:
        for_estimators, panels, values, schema = read_frame(X, roles, required)
        return assemble(for_estimators, panels, len(X), values, required, schema)
    except ColumnError:
        Audit.of(X, roles, required).refuse_if_several()
        raise


def _check_indexes(X: Any, roles: Roles, required: DataRequirements) -> None:
    check_indexes(X, roles)
    if required.in_row_order:
        check_row_order(index_times(X) or index_times(roles.y))


def assemble(
    X: Any,
    panels: list[Panel],
    n_rows: int,
    roles: Roles,
    required: DataRequirements,
    features: Schema | None = None,
) -> Dataset:
    """A dataset in memory, from X's panels and roles that are all values."""
    check_enough_rows(n_rows)
    targets, flat_targets = read_targets(roles.y, required.target, n_rows)
    if required.stratify_by_y:
        roles = roles._replace(stratify=targets if isinstance(targets, Encoded) else roles.y)
    if roles.groups is not None:
        roles = roles._replace(groups=encode_combinations(roles.groups, "groups"))
    classes, weights = None, roles.sample_weight
    if isinstance(targets, Encoded):
        classes = check_classes(targets.levels)
        targets = sign_panel(targets.codes, len(classes))
    if weights is not None:
        weights = read_weights(weights, n_rows)
        if not check_weights(weights):
            refuse_zero_weights()
    return Dataset(Table(panels, targets, weights), X, roles, flat_targets, classes, features)
