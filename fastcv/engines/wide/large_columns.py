"""Find what would drown the rest of a kernel ``X @ X.T``, and confine it to the first rows.

That is a few columns in large units or, where columns are correlated, a few dominant directions V.
Then ``X V`` stands for the large columns, and ``X - X V V'`` for the others. A rotation Q of the
rows leaves the large columns with a small triangle, and zeros below it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.models.solvers.kernel_matrix import leading_vectors
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.summary import require_digits

EVEN = 1e-3  # The least share of the large columns that each part of the rows must hold.
_SAMPLED_ROWS = _ROWS_PER_LARGE = 8
_LARGE = 1e3  # A large column's squares, over a typical eigenvalue of the other columns' kernel.


def find_large_columns(table: Table, origin: Origin, centres: bool) -> Ints:
    """Those that look large in a few rows, largest first. A wrong guess costs only time."""
    n_rows = table.n_rows
    if not (most := min(n_rows, table.n_features) // _ROWS_PER_LARGE):
        return np.empty(0, np.int64)
    sample = table.take(np.arange(_SAMPLED_ROWS) * n_rows // _SAMPLED_ROWS)
    values = read_shifted(sample, origin.shift * centres)[:, 1 : origin.n_terms]
    squares = np.einsum("ij,ij->j", values, values)
    # In so few rows, the odd entry of a sparse column would look large too.
    sizes = squares * (2 * np.count_nonzero(values, axis=0) > _SAMPLED_ROWS)
    largest = np.argpartition(-sizes, most)[:most]
    largest = largest[sizes[largest] > 0]
    typical = np.delete(squares, largest).sum() / n_rows
    large = np.sort(largest[sizes[largest] > _LARGE * typical])
    return large[np.argsort(-sizes[large], kind="stable")]


class Dominant(NamedTuple):
    """Orthonormal columns V, ``X V``, and the kernel's largest eigenvalue."""

    directions: Floats
    outputs: Floats
    top: float

    @classmethod
    def of(
        cls,
        kernel: Floats,
        roots: Floats,
        centres: bool,
        n_columns: int,
        most_left: float,
        read: Callable[[], Iterable[tuple[slice, Floats]]],
    ) -> "Dominant":
        """``read`` gives X a few columns at a time. Poor directions cost only time.

        They are of no use if they leave an eigenvalue above ``most_left``.
        """
        most = min(len(kernel), n_columns) // _ROWS_PER_LARGE
        require_digits(most > 0)
        values, vectors = leading_vectors(kernel, most, roots[:, None][:, : int(centres)])
        require_digits(vectors.size > 0 and float(values[vectors.shape[1]]) < most_left)
        rows = np.hstack([vectors.T * roots @ part for _, part in read()])
        directions, outputs = np.linalg.qr(rows.T)[0], np.zeros(vectors.shape)
        for places, part in read():
            outputs += part @ directions[places]
        return cls(directions, outputs, float(values[0]))


class RowRotation:
    """Q, from the roots of the weights if it ``centres``, and then the large columns' ``values``.

    ``triangle`` is what it leaves of those. ``leading`` has its first columns, if any are large.
    """

    def __init__(self, roots: Floats, centres: bool, values: Floats) -> None:
        first, n_large = int(centres), values.shape[1]
        columns = roots[:, None][:, :first]
        if n_large:
            sizes = np.abs(values)  # Extreme rows are for the stable route to judge.
            require_digits((np.median(sizes, axis=0) > EVEN * sizes.max(axis=0)).all())
            require_digits(sizes.max() < np.sqrt(LARGEST_SQUARES / len(sizes)))
            values = values - np.average(values, 0, roots**2) * centres
            columns = np.hstack([columns, values * roots[:, None]])
        reflectors, self._scalars = np.linalg.qr(columns, mode="raw")
        self._reflectors, self.leading = reflectors.T, None
        self.triangle = np.triu(self._reflectors[first : first + n_large, first:])
        if n_large:
            norms = np.linalg.norm(columns[:, first:], axis=0)
            require_digits(norms.all() and np.linalg.cond(self.triangle / norms) ** 2 < 1 / EVEN)
            self.leading = self.apply(np.eye(*columns.shape), "L", "N")

    def apply(self, matrix: Floats, side: str, transposed: str) -> Floats:
        """Multiply by Q, on the side "L" or "R". ``matrix`` is used up."""
        if not (len(self._scalars) and matrix.size):
            return matrix
        given = (side, transposed, self._reflectors, self._scalars, matrix)
        rotated: Floats = lapack.dormqr(*given, 64 * max(matrix.shape), overwrite_c=True)[0]
        return rotated
