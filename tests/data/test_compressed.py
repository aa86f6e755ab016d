import numpy as np
import pytest
from scipy import sparse

from fastcv.data.arrays import Dummies, Sparse
from fastcv.data.compressed import compress, filled_per_row
from fastcv.data.table import Table

RANDOM = np.random.default_rng(0)
MATRIX = sparse.random_array((40, 9), density=0.2, format="csr", rng=0)
CODES = RANDOM.integers(-1, 5, size=40).astype(np.int32)
NUMBERS = RANDOM.normal(size=(40, 2)).astype(np.float32)
TABLE = Table([Sparse(MATRIX), NUMBERS, Dummies(CODES, 5)], np.zeros((40, 1)))
DENSE = np.hstack([MATRIX.toarray(), NUMBERS, CODES[:, None] == np.arange(5)])


@pytest.mark.parametrize("shift", [None, np.arange(16.0) % 3])
def test_mixed_panels_are_compressed_side_by_side(shift):
    expected = DENSE if shift is None else DENSE - shift
    np.testing.assert_array_equal(compress(TABLE, shift=shift).toarray(), expected)
    rows = np.array([30, 2, 2, 17, 5])
    part = compress(TABLE.take(rows), (1, 4), shift)
    np.testing.assert_array_equal(part.toarray(), expected[rows[1:4]])
    assert part.has_canonical_format


def test_some_columns_stay_sparse():
    columns = [0, 4, 10, 12, 15]
    some = TABLE.select(columns)
    np.testing.assert_array_equal(compress(some).toarray(), DENSE[:, columns])
    assert filled_per_row(some) == MATRIX[:, [0, 4]].nnz / 40 + 2


def test_the_input_is_not_shared():
    alone = Table([Sparse(MATRIX)], np.zeros((40, 1)))
    assert not np.shares_memory(compress(alone).data, MATRIX.data)
