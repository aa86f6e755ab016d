import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastcv
from tests import reference
from tests.data.cases import assert_same

X, Y = reference.make_data(120, 6)
X = np.where(np.abs(X) > 1, X, 0)
FORMATS = [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.lil_array,
           sparse.dok_array, sparse.bsr_array, sparse.csr_matrix, sparse.csc_matrix]  # fmt: skip


@pytest.mark.parametrize("convert", FORMATS)
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "mae"},
        {"method": "loo"},
        {"model": fastcv.Ridge([0.1, 10], columns=[[0, 2], [1, 2, 5]]), "n_splits": 3},
    ],
)
def test_sparse_equals_dense(convert, options):
    result = fastcv.cross_validate(convert(X), Y, **options)
    assert_same(result, fastcv.cross_validate(X, Y, **options))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.longdouble])
def test_other_types(dtype):
    values = X.astype(dtype)
    result = fastcv.cross_validate(sparse.csr_array(values), Y)
    expected = reference.fold_scores(values.astype(float), Y, result.folds)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


def test_more_columns_than_rows():
    wide = sparse.random_array((30, 500), density=0.1, rng=0)
    result = fastcv.cross_validate(wide, Y[:30], fastcv.Ridge(1))
    expected = reference.fold_scores(wide.toarray(), Y[:30], result.folds, alpha=1)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


def test_repeated_entries_add_up_and_the_input_is_left_alone():
    matrix = sparse.csr_array((np.repeat(X[:, 0] / 2, 2), np.zeros(240, int), np.arange(0, 241, 2)))
    assert_same(fastcv.cross_validate(matrix, Y), fastcv.cross_validate(X[:, 0], Y))
    assert matrix.nnz == 240


def test_bad_values_are_placed():
    values = X.copy()
    values[40, 3] = np.nan
    with pytest.raises(ValueError, match="NaN in row 40, column 3"):
        fastcv.cross_validate(sparse.csc_array(values), Y)
    with pytest.raises(TypeError, match="complex"):
        fastcv.cross_validate(sparse.csr_array(X * 1j), Y)


@pytest.mark.parametrize(
    ("shape", "method"),
    [((600_000, 60), "kfold"), ((600_000, 60), "loo"), ((100, 400_000), "kfold")],
)
def test_never_dense_as_a_whole(shape, method):
    matrix = sparse.random_array(shape, density=0.005, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=shape[0])
    tracemalloc.start()
    fastcv.cross_validate(matrix, y, fastcv.Ridge(1), method=method, n_jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * shape[0] * shape[1] / 2


@pytest.mark.parametrize("n_columns", [150, 300])
@pytest.mark.parametrize(
    "options", [{}, {"method": "timeseries", "gap": 9, "n_splits": 2}], ids=str
)
def test_rows_with_few_entries_are_summed_as_they_are(n_columns, options, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, n_columns)) * (random.uniform(size=(4000, n_columns)) < 0.03)
    X[:, 5] = 1e9 * (np.arange(4000) % 50 > 0) + random.integers(2, size=4000)
    X[:, -1] = np.arange(4000) % 7 > 0
    y, weights = random.normal(size=(4000, 2)) + X[:, :2], random.uniform(size=4000)
    tidy = sparse.csr_array(X)
    halves = (np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr)
    expected = fastcv.cross_validate(X, y, sample_weight=weights, **options)
    monkeypatch.setattr(fastcv.summaries.accumulate, "add_grams", None)
    for matrix in (tidy, sparse.csr_array(halves, X.shape)):
        n_stored = matrix.nnz
        result = fastcv.cross_validate(matrix, y, sample_weight=weights, **options)
        np.testing.assert_allclose(result.fold_scores, expected.fold_scores, rtol=1e-11)
        assert matrix.nnz == n_stored
