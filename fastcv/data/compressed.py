"""Any table's features as compressed sparse rows, for work whose cost follows the filled entries.

An entry is *filled* if a sparse matrix stores it, if it marks a row's level among dummies, or if it
lies in a dense column.
"""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np

from fastcv.data.arrays import Dummies, Sparse
from fastcv.data.source import Source
from fastcv.data.table import Panel, RowIndex, Table
from fastcv.runtime.compile import Floats, Indices, Ints, Vector, reads

Compressed: TypeAlias = Any  # A scipy.sparse.csr_array of float64.
Places: TypeAlias = Annotated[Ints, reads(np.int32)]
Entries = tuple[Indices, Places, Vector]  # Where each row starts, and the columns and values.

_LEADING_ROWS = 1024
_MOST_FILLED = 0.1  # Past this share, dense rows are as quick to read.


def filled_per_row(source: Source) -> float:
    """The mean number of filled entries. It reads no values, and only the start of a stream."""
    if type(source) is Table:
        return sum(map(_filled_in, source.features))
    source = source.take(np.arange(min(source.n_rows, _LEADING_ROWS)))
    n_filled: float = source.reduce(_count_filled, operator.add)
    return n_filled / max(source.n_rows, 1)


def _count_filled(table: Table, _: Any) -> float:
    return table.n_rows * sum(map(_filled_in, table.features))


def _filled_in(panel: Panel) -> float:
    if isinstance(panel, Sparse):
        return float(panel.matrix.nnz / max(panel.shape[0], 1))
    return 1 if isinstance(panel, Dummies) else panel.shape[1]


def is_mostly_empty(table: Table) -> bool:
    """Whether its rows are quicker read by `compress` than as dense ones."""
    if table.n_features * _MOST_FILLED <= 1:
        return False
    return sum(map(_filled_in, table.features)) < _MOST_FILLED * table.n_features


def compress(
    table: Table, span: tuple[int, int] | None = None, shift: Floats | None = None
) -> Compressed:
    """The features of a span of rows, or of all, less a ``shift`` for each.

    Each row's columns are in order and do not repeat. The result is a copy.
    """
    from scipy import sparse

    start, stop = span or (0, table.n_rows)
    rows, first = table.rows(start, stop), 0
    blocks = []
    for panel in table.features:
        last = first + panel.shape[1]
        blocks.append(_compress_panel(panel, rows, None if shift is None else shift[first:last]))
        first = last
    if not blocks:
        return sparse.csr_array((stop - start, 0))
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")


def _compress_panel(panel: Panel, rows: RowIndex, shift: Floats | None) -> Compressed:
    from scipy import sparse

    n_columns = panel.shape[1]
    if isinstance(panel, Sparse):
        block = sparse.csr_array(panel.take(rows), dtype=np.float64)
        block.sum_duplicates()
    elif isinstance(panel, Dummies):
        codes = panel.codes[rows]
        starts = np.zeros(len(codes) + 1, np.int32)
        np.cumsum(codes >= 0, out=starts[1:])
        entries = np.ones(starts[-1]), codes[codes >= 0], starts
        block = sparse.csr_array(entries, (len(codes), n_columns))
    else:
        values = np.subtract(panel[rows], 0.0 if shift is None else shift, dtype=float, order="C")
        return _in_columns(values, np.arange(n_columns), n_columns)
    return block if shift is None else shifted(block, shift)


def shifted(rows: Compressed, shift: Floats) -> Compressed:
    """Rows less a shift for each column. Those that it moves are filled."""
    if not len(moved := np.flatnonzero(shift)):
        return rows
    return rows - _in_columns(np.tile(shift[moved], (rows.shape[0], 1)), moved, rows.shape[1])


def _in_columns(values: Floats, columns: Ints, n_columns: int) -> Compressed:
    """Dense values as some of the columns of a sparse matrix."""
    from scipy import sparse

    n_rows, kind = len(values), sparse.get_index_dtype(maxval=values.size)
    starts = np.arange(n_rows + 1, dtype=kind) * len(columns)
    entries = values.ravel(), np.tile(columns.astype(kind), n_rows), starts
    return sparse.csr_array(entries, (n_rows, n_columns))


def entries_of(matrix: Compressed) -> Entries:
    """The arrays of a matrix in compressed rows or columns, in the types that kernels take."""
    return np.asarray(matrix.indptr, np.int64), np.asarray(matrix.indices, np.int32), matrix.data
