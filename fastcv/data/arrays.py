"""Arrays, lists and sparse matrices as panels."""

import copy
import sys
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.column_error import MISSING_ADVICE
from fastcv.data.table import Computed, Panel, RowIndex, Table, as_panel
from fastcv.errors import InputError, InputTypeError
from fastcv.runtime.compile import Ints

_USE_A_CLASSIFIER = "Use a classifier to predict labels: fastcv.LDA or fastcv.RidgeClassifier."


def numeric_array(values: Any, name: str) -> NDArray[Any]:
    """``values`` as a plain array of real numbers, not copied if it is one already."""
    if type(values) is not np.ndarray:
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
            raise InputError(f"{name} has masked values, first in row {row}. {MISSING_ADVICE}")
        try:
            values = np.asarray(values)
        except ValueError:
            raise InputError(f"{name} has rows of different lengths. Make them equal.") from None
    kind = values.dtype.kind
    if kind in "fiub":
        array: NDArray[Any] = values
        return array
    if kind == "c":
        raise InputTypeError(
            f"{name} is complex. Give its real and imaginary parts as real columns."
        )
    if kind in "mM":
        raise InputTypeError(
            f"{name} holds dates or durations. Convert them to numbers, such as days."
        )
    if kind == "O" and values.ndim:
        return _from_objects(values, name)
    example = f", such as {values.flat[0].item()!r}" if values.size and kind in "SU" else ""
    advice = _USE_A_CLASSIFIER if name == "y" else "Convert it, or pass a data frame."
    raise InputTypeError(
        f"{name} must be an array of numbers, but has dtype {values.dtype}{example}. {advice}"
    )


def _from_objects(values: NDArray[Any], name: str) -> NDArray[Any]:
    """None becomes NaN, and is reported with the other missing values."""
    numbers = np.empty(values.shape)
    for place, value in np.ndenumerate(values):
        try:
            if isinstance(value, str | bytes | complex):
                raise TypeError
            numbers[place] = np.nan if value is None else value
        except (TypeError, ValueError, OverflowError):
            advice = _USE_A_CLASSIFIER if name == "y" else "Convert or drop it."
            raise InputTypeError(
                f"{name} has {value!r} in row {place[0]}, which is not a real number. {advice}"
            ) from None
    return numbers


def as_matrix(array: NDArray[Any], name: str) -> NDArray[Any]:
    """A row per observation; one dimension means one column."""
    if array.ndim == 2:
        return array
    if array.ndim == 1:
        return array[:, None]
    raise InputError(
        f"{name} has shape {array.shape}, but needs one or two dimensions, a row per observation."
    )


def is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


class Sparse:
    """A sparse matrix, made dense a few rows at a time."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def __getitem__(self, rows: RowIndex, /) -> NDArray[Any]:
        dense: NDArray[Any] = self.take(rows).toarray()
        return as_panel(dense)[:]

    def take(self, rows: RowIndex) -> Any:
        """A copy of some rows. SciPy would test the column of every entry in a slice."""
        matrix = self.matrix
        if not isinstance(rows, slice):
            return matrix[rows]
        start, stop, _ = rows.indices(self.shape[0])
        starts = matrix.indptr[start : max(start, stop) + 1]
        own = slice(starts[0], starts[-1])
        entries = matrix.data[own].copy(), matrix.indices[own].copy(), starts - starts[0]
        return type(matrix)(entries, (len(starts) - 1, self.shape[1]))

    def select(self, columns: Ints) -> "Sparse":
        return Sparse(self.matrix[:, columns])


class Dummies:
    """A column of zeros and ones for each level. ``codes`` has each row's, or -1 for none."""

    def __init__(self, codes: Ints, n_levels: int) -> None:
        self.codes, self.shape = codes, (len(codes), n_levels)

    def __getitem__(self, rows: RowIndex, /) -> NDArray[np.bool_]:
        every_code = np.arange(self.shape[1], dtype=np.int32)
        marks: NDArray[np.bool_] = (self.codes[rows] == every_code[:, None]).T
        return marks

    def select(self, columns: Ints) -> "Dummies":
        places = np.full(self.shape[1] + 1, -1, np.int32)  # The last is for code -1.
        places[columns] = np.arange(len(columns))
        return Dummies(places[self.codes], len(columns))


def copy_of(table: Table) -> Table:
    """The same rows in memory of their own, which nothing that the user does can change."""
    *features, targets = (
        copy.deepcopy(panel) if isinstance(panel, Sparse | Dummies) else np.array(panel[:])
        for panel in (*table.features, table.targets)
    )
    return Table(features, targets, copy.copy(table.weights), table.offset, table.picks)


def feature_panel(X: Any) -> Panel:
    """X, given as anything but a frame or a chunked source."""
    if type(X) is not np.ndarray and is_sparse(X):
        numeric_array(np.empty(0, X.dtype), "X")
        return Sparse((X.reshape(-1, 1) if X.ndim == 1 else X).tocsr())
    return as_panel(as_matrix(numeric_array(X, "X"), "X"))


def sign_panel(codes: Any, n_classes: int) -> Panel:
    """Classes as targets of 1 and -1: a column per class, or one for the second of two."""
    marked = np.arange(n_classes)[n_classes == 2 :]
    return Computed(codes, len(marked), partial(_signs, marked))


def _signs(marked: Ints, codes: Ints) -> NDArray[np.int8]:
    if len(marked) > 16:  # Marking each row is then quicker than comparing it with every class.
        marks = np.full((len(marked), len(codes)), -1, np.int8)
        marks[codes, np.arange(len(codes))] = 1
        return marks.T
    signs: NDArray[np.int8] = ((codes == marked[:, None]).view(np.int8) * np.int8(2) - np.int8(1)).T
    return signs
