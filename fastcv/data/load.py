"""Check what the user passed, and make a ``Dataset`` of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.arrays import as_matrix, feature_panel, is_sparse, numeric_array, sign_panel
from fastcv.data.checks import check_length, check_weights, refuse_zero_weights
from fastcv.data.dataset import Dataset, Features, Needs, Roles
from fastcv.data.table import Panel, Table, as_panel
from fastcv.folds import encode_labels
from fastcv.folds.folds import count_rows


def load(X: Any, roles: Roles, needs: Needs) -> Dataset:
    """Values are not scanned here: bad ones show in the first pass's sums."""
    for role, value in zip(Roles._fields, roles, strict=True):
        if type(value) is str:
            raise TypeError(
                f"{role}={value!r} names a column, but X is not a data frame. Pass values."
            )
    if needs.columns:
        panel = feature_panel(X)
        return assemble(X, [panel], panel.shape[0], roles, needs)
    return assemble(X, [], count_rows(X), roles, needs)


def assemble(
    X: Any,
    panels: list[Panel],
    n_rows: int,
    roles: Roles,
    needs: Needs,
    features: Features | None = None,
) -> Dataset:
    """A dataset in memory, from X's panels and roles that are all values."""
    y, weights = roles.y, roles.sample_weight
    if y is None:
        raise TypeError(
            "y is missing. Pass the values to predict or, with a frame, their column's name."
        )
    if n_rows < 2:
        raise ValueError(f"X has {n_rows} rows, but cross-validation needs at least 2.")

    classes, stratify, targets = None, y, None
    if needs.target == "classes":
        stratify = encode_labels(y, "y")
        classes = check_classes(stratify.levels)
        targets, flat_targets = sign_panel(stratify.codes, len(classes)), True
    elif needs.target == "numbers":
        values = numeric_array(
            y.toarray() if type(y) is not np.ndarray and is_sparse(y) else y, "y"
        )
        targets, flat_targets = as_panel(as_matrix(values, "y")), values.ndim == 1
        if targets.shape[1] == 0:
            raise ValueError("y has no columns. Pass the values to predict.")
    else:
        targets, flat_targets = np.empty((count_rows(y), 0)), np.ndim(y) == 1
    check_length("y", targets.shape[0], n_rows)

    if weights is not None:
        weights = numeric_array(weights, "sample_weight")
        if weights.ndim != 1:
            raise ValueError(f"sample_weight has shape {weights.shape}. Give one number per row.")
        check_length("sample_weight", len(weights), n_rows)
        if not check_weights(weights):
            refuse_zero_weights()
    if needs.stratify_by_y:
        roles = roles._replace(stratify=stratify)
    return Dataset(Table(panels, targets, weights), X, roles, flat_targets, classes, features)


def check_classes(classes: NDArray[Any]) -> NDArray[Any]:
    """Raise unless ``classes`` are labels that a classifier can learn."""
    if len(classes) < 2:
        raise ValueError(
            f"y has the one class {classes.tolist()[0]!r}. A classifier needs two or more."
        )
    if classes.dtype.kind == "f" and len(classes) > 20 and (classes % 1).any():
        raise ValueError(
            f"y has {len(classes):,} distinct values with fractions, which are not classes. "
            "Use a model that predicts numbers, such as Ridge."
        )
    return classes
