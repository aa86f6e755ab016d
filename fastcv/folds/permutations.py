"""Random permutations of the rows that keep each one within its block."""

import numpy as np

from fastcv.folds.cells import running_total
from fastcv.folds.generator import derive_seed, random_below, stream_key
from fastcv.runtime.compile import Floats, Indices, Ints, Matrix, OutStack, kernel
from fastcv.runtime.memory import at
from fastcv.runtime.threads import cut_rows, parallel_map

_STEP_EFFORT = 60  # What placing one value costs, in multiply-adds.


class Permutations:
    """A seed's series of permutations. ``blocks`` is None, or has a code for each row."""

    def __init__(self, n_rows: int, blocks: Ints | None, seed: int) -> None:
        self._seed, self._n_drawn = derive_seed(seed, "permutations"), 0
        self._members = None if blocks is None else np.argsort(blocks, kind="stable")
        self._bounds = running_total(np.array([n_rows]) if blocks is None else np.bincount(blocks))

    def __call__(self, values: Floats, count: int) -> Floats:
        """The next ``count`` permutations of ``values`` (series, rows), alike in each series."""
        members, first = self._members, self._n_drawn
        values = np.ascontiguousarray(values if members is None else values[:, members], float)
        out = np.empty((count, *values.shape))

        def fill(span: tuple[int, int]) -> None:
            _shuffle(values, self._bounds, self._seed, first + span[0], out[slice(*span)])

        parallel_map(fill, cut_rows(count, _STEP_EFFORT * values.size))
        self._n_drawn += count
        return out if members is None else out.take(np.argsort(members), axis=2)


@kernel
def _shuffle(values: Matrix, bounds: Indices, seed: int, first: int, out: OutStack) -> None:
    """Fisher and Yates's shuffle, from the inside out, within each run between ``bounds``."""
    count, n_series, n_rows = out.shape
    for number in range(count):
        key = stream_key(seed, first + number)
        for series in range(n_series):
            given = at(values, series * n_rows)
            shuffled = at(out, (number * n_series + series) * n_rows)
            for block in range(len(bounds) - 1):
                start = bounds[block]
                for row in range(start, bounds[block + 1]):
                    other = start + random_below(key, row, row - start + 1)
                    shuffled[row] = shuffled[other]
                    shuffled[other] = given[row]
