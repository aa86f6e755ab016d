"""Every dtype and memory layout gives the result of its row-major float64 copy."""

import tracemalloc

import numpy as np
import pytest

from fastcv import Ridge, cross_validate
from tests import reference

DTYPES = ["f4", "f2", "g", ">f8", ">f4", "i8", ">i4", "i2", "i1", "u1", "u8", "?", "O"]


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[:] = array
    return memory


LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "every other column": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "unaligned": unaligned,
}


def outcomes(X, y, weights):
    pairs = [(np.arange(len(X))[:3:-1], np.arange(4))]
    for options in ({"metric": "mae"}, {"method": "loo"}, {"cv": pairs}):
        result = cross_validate(X, y, Ridge(1.0), sample_weight=weights, **options)
        yield result.fold_scores.tolist(), result.coef.tolist()


@pytest.mark.parametrize("dtype", ["f8", *DTYPES])
@pytest.mark.parametrize("n_columns", [1, 7, 19])
def test_results_are_bit_identical(dtype, n_columns):
    X, y = reference.make_data(531, n_columns)
    given = [
        abs(3 * each).round(0 if dtype[-2:-1] != "f" else 3).astype(dtype) for each in (X, y, y + 9)
    ]
    expected = list(outcomes(*(each.astype(float) for each in given)))
    for name, arrange in LAYOUTS.items():
        if (dtype, name) != ("O", "unaligned"):
            arranged = [arrange(each.copy()) for each in given]
            for each in arranged:
                each.setflags(write=False)
            assert list(outcomes(*arranged)) == expected, name
            assert all(map(np.array_equal, arranged, given))


def test_lists_and_one_dimension():
    X, y = reference.make_data(30, 1)
    expected = cross_validate(X, y).score
    assert cross_validate(X.tolist(), y.tolist()).score == expected
    assert cross_validate(X[:, 0], tuple(y)).score == expected
    assert cross_validate(np.ma.masked_array(X), y).score == expected


@pytest.mark.parametrize(
    "arrange", [np.asarray, np.asfortranarray, np.float32], ids=["C", "F", "f4"]
)
@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
def test_x_is_not_copied(method, arrange):
    X, y = reference.make_data(300_000, 50)
    X = arrange(X)
    cross_validate(X[:40_000], y[:40_000], method=method)
    tracemalloc.start()
    cross_validate(X, y, method=method, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.size * 8
