"""Keep pieces of arrays, frames and series, and join them end to end in their own type."""

import copy
import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.arrays import is_sparse
from fastcv.data.kinds import is_frame, is_from, is_pandas, is_series, label_kind
from fastcv.errors import InputTypeError
from fastcv.folds.cells import label_type, look_up
from fastcv.folds.encoding import Encoded, encode_combinations, encode_labels, is_categorical
from fastcv.folds.take import take_rows

_ONE_TYPE = "Give it one type in every chunk, as with dtype=str in pandas.read_csv."


def form_of(values: Any) -> Any:
    """Equal for pieces that `join` joins without changing a value or a type."""
    if values is None or type(values) is list:
        return type(values)
    if type(values) in (np.ndarray, np.memmap) or is_sparse(values):
        return type(values), values.dtype, values.shape[1:], values.ndim
    if is_from(values, "pandas", "DataFrame"):
        return type(values), values.columns.tolist(), list(map(_dtype_form, values.dtypes))
    if is_frame(values):
        return type(values), values.schema
    if is_series(values):
        dtype = values.dtype if hasattr(values, "dtype") else values.type
        return type(values), _dtype_form(dtype), getattr(values, "name", None)
    return object()


def _dtype_form(dtype: Any) -> Any:
    return type(dtype), dtype  # NumPy's types cannot be compared with those of other libraries.


def own_copy(values: Any) -> Any:
    """A copy that neither changes with a reused buffer nor keeps a larger one alive."""
    if values is None or isinstance(values, list):
        return copy.deepcopy(values)
    return values.copy() if hasattr(values, "copy") else take_rows(values, np.arange(len(values)))


def join(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if first is None or len(pieces) == 1:
        return first
    if isinstance(first, list):
        return list(itertools.chain.from_iterable(pieces))
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    if is_sparse(first):
        return sys.modules["scipy.sparse"].vstack(pieces, format="csr")
    if is_pandas(first):
        return sys.modules["pandas"].concat(pieces)
    if is_from(first, "polars", "DataFrame", "Series"):
        return sys.modules["polars"].concat(pieces, rechunk=True)
    arrow = sys.modules["pyarrow"]
    if is_frame(first):
        return arrow.concat_tables(map(arrow.table, pieces)).combine_chunks()
    return arrow.chunked_array([a for piece in pieces for a in getattr(piece, "chunks", [piece])])


def keep_labels(values: Any, role: str) -> Any:
    """A chunk's groups, times or strata, in little memory and with their meaning intact."""
    if role == "groups":
        values = encode_combinations(values, role)
    if isinstance(values, Encoded):
        return Encoded(values.codes.astype(label_type(len(values.levels))), values.levels)
    if is_pandas(values):
        return values.reset_index(drop=True).copy()
    is_plain = type(values) is np.ndarray or (is_series(values) and not is_categorical(values))
    if is_plain and (array := np.asarray(values)).dtype.kind in "fiubmM":
        return array.copy()
    encoded = encode_labels(values, role)
    if encoded.levels.dtype.kind in "fiu" and not is_categorical(values):
        return encoded.levels[encoded.codes]  # As codes, numbers could not be stratified by rank.
    return keep_labels(encoded, role)


def check_label_types(pieces: Sequence[Any], role: str) -> None:
    """Raise if what `keep_labels` kept would split one label in two, or round two into one."""
    arrays = [_distinct_enough(piece) for piece in pieces]
    examples = (array if array.dtype == object else array[:1] for array in arrays)
    refuse_changed_type(itertools.chain.from_iterable(examples), role)
    types = {array.dtype for array in arrays if array.dtype.kind in "iuf" and array.size}
    if types and np.result_type(*types).kind == "f":
        for array in arrays:
            if array.dtype.kind in "iu" and (too_long := np.abs(array) > 2**53).any():
                raise InputTypeError(
                    f"{role} changes type between chunks ({', '.join(sorted(map(str, types)))}), "
                    f"which would round {array[too_long][0]}. {_ONE_TYPE}"
                )


def _distinct_enough(piece: Any) -> NDArray[Any]:
    """A piece's labels, without the repeats that would be slow to look through."""
    if isinstance(piece, Encoded):
        return piece.levels
    if is_pandas(piece) and piece.ndim == 1:
        piece = piece.dropna()
        return np.asarray(piece if piece.dtype.kind in "iuf" else piece.unique())
    return np.ravel(piece)


def refuse_changed_type(labels: Iterable[Any], subject: str) -> None:
    """A reader that guesses each chunk's types gives 7 in one and "7" in another."""
    examples = {label_kind(label): label for label in labels}
    if len(examples) > 1:
        found = " and ".join(f"{kind} such as {label!s:.60}" for kind, label in examples.items())
        raise InputTypeError(
            f"{subject} changes type between chunks: it holds {found}, so one label could count "
            f"as two. {_ONE_TYPE}"
        )


def join_labels(pieces: Sequence[Any], role: str) -> Any:
    """Join what `keep_labels` kept."""
    if all(map(is_pandas, pieces)):
        return join(pieces)
    if not any(isinstance(piece, Encoded) for piece in pieces):
        return np.concatenate(pieces)
    coded = [each if isinstance(each, Encoded) else encode_labels(each, role) for each in pieces]
    levels = [each.levels for each in coded]
    kinds = {each.dtype.kind for each in levels}
    is_mixed = len(kinds) > 1 and not kinds <= set("fiub")  # NumPy would make text of numbers.
    ranks, distinct = encode_labels(
        np.concatenate(levels, dtype=object if is_mixed else None), role
    )
    tables = np.split(ranks, np.cumsum([len(each) for each in levels[:-1]]))
    codes = [look_up(table, each.codes) for table, each in zip(tables, coded, strict=True)]
    return Encoded(np.concatenate(codes), distinct)
