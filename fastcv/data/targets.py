"""The values that go with the rows of X: targets and weights, checked for type and length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.arrays import as_matrix, is_sparse, numeric_array
from fastcv.data.checks import check_length
from fastcv.data.dataset import Roles
from fastcv.data.kinds import is_frame, is_pandas, is_series
from fastcv.data.table import Panel, as_panel
from fastcv.errors import InputError, InputTypeError
from fastcv.folds.encoding import Encoded, encode_labels
from fastcv.folds.folds import count_rows


def read_targets(y: Any, kind: str, n_rows: int, offset: int = 0) -> tuple[Panel | Encoded, bool]:
    """y as ``DataRequirements.target`` asks for it, and whether it has one dimension."""
    if y is None:
        raise InputTypeError(
            "y is missing. Pass the values to predict or, with a frame, their column's name."
        )
    if kind == "classes":
        encoded = encode_labels(y, "y")
        check_length("y", len(encoded.codes), n_rows)
        return encoded, True
    if kind == "numbers":
        values = _numbers(y, "y", offset)
        targets, is_flat = as_panel(as_matrix(values, "y")), values.ndim == 1
        if targets.shape[1] == 0:
            raise InputError("y has no columns. Pass the values to predict.")
    else:
        targets, is_flat = np.empty((count_rows(y), 0)), np.ndim(y) == 1
    check_length("y", targets.shape[0], n_rows)
    return targets, is_flat


def read_weights(given: Any, n_rows: int, offset: int = 0) -> NDArray[Any]:
    weights = _numbers(given, "sample_weight", offset)
    if weights.ndim != 1:
        raise InputError(f"sample_weight has shape {weights.shape}. Give one number per row.")
    check_length("sample_weight", len(weights), n_rows)
    return weights


def _numbers(values: Any, role: str, offset: int) -> NDArray[Any]:
    if type(values) is not np.ndarray:
        if is_series(values) or is_frame(values):
            from fastcv.data.frames.frame import numbers_in

            values = numbers_in(values, role, offset)
        elif is_sparse(values):
            values = values.toarray()
    return numeric_array(values, role)


def check_classes(classes: NDArray[Any]) -> NDArray[Any]:
    """Raise unless ``classes`` are labels that a classifier can learn."""
    if len(classes) < 2:
        raise InputError(
            f"y has the one class {classes.tolist()[0]!r}. A classifier needs two or more."
        )
    if classes.dtype.kind == "f" and len(classes) > 20 and (classes % 1).any():
        raise InputError(
            f"y has {len(classes):,} distinct values with fractions, which are not classes. "
            "Use a model that predicts numbers, such as Ridge."
        )
    return classes


def check_indexes(X: Any, roles: Roles) -> None:
    """Rows are paired by position, so pandas inputs that would pair otherwise are refused."""
    given = zip(("X", *Roles._fields), (X, *roles), strict=True)
    indexes = [(name, each.index) for name, each in given if each is not None and is_pandas(each)]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first):
            for ours, theirs in zip(index, first, strict=True):
                if repr(ours) != repr(theirs):
                    raise InputError(
                        f"The index of {name} has {ours!r} where that of {first_name} has "
                        f"{theirs!r}, so their rows may not belong together. Align them with "
                        f".loc, or pass {name}.to_numpy() to pair the rows by position."
                    )
