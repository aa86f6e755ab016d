"""A summary holds its rows' cross-products, at every width and however it was merged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.folds import CellRound
from fastcv.summaries.accumulate import summarise
from fastcv.summaries.merge import MergeTree
from tests import reference

pytestmark = pytest.mark.parametrize("factored", [False, True], ids=["cross-products", "factors"])


def summarised(n_columns, n_targets, n_cells, factored):
    """The summaries by cell, the cells, and the rows of ``[1, X, y]`` that they stand for."""
    X, Y = reference.make_data(700, n_columns, n_targets)
    random = np.random.default_rng(1)
    weights, cells = random.uniform(1, 2, len(X)), random.integers(n_cells, size=len(X))
    table = Table([X], Y, weights)
    origin = Origin(table, table.n_rows)
    rows = np.c_[np.ones(len(X)), X - origin.feature_shift, Y - origin.target_shift]
    return summarise(origin, n_cells, factored, table, cells), cells, rows * weights[:, None] ** 0.5


def assert_summarises(summaries, rows):
    (matrix,), n_terms, expected = summaries.matrices, summaries.origin.n_terms, rows.T @ rows
    products, squares = np.triu(matrix[:-1, : len(expected)]), matrix[-1, n_terms : len(expected)]
    if summaries.factored:
        whole = products.T @ products
        products, squares = np.triu(whole[:n_terms]), squares + whole.diagonal()[n_terms:]
    assert_allclose(products, np.triu(expected[:n_terms]), atol=1e-13 * expected.max(), rtol=0)
    assert_allclose(squares, expected.diagonal()[n_terms:], rtol=1e-12)


@pytest.mark.parametrize("n_targets", [1, 2, 11, 65])
def test_each_shape_of_block(n_targets, factored):
    for n_columns in range(1, 50):
        summaries, cells, rows = summarised(n_columns, n_targets, 2, factored)
        assert_summarises(summaries[1:], rows[cells == 1])


@pytest.mark.parametrize("n_cells", [2, 5, 16, 37])
def test_merged_sets(n_cells, factored):
    summaries, cells, rows = summarised(9, 2, n_cells, factored)
    tree = MergeTree(summaries)
    train, test = tree.split(CellRound.partition(cells, n_cells).ranges)
    assert_summarises(tree.total(), rows)
    for cell in range(n_cells):
        assert_summarises(train[cell : cell + 1], rows[cells != cell])
        assert_summarises(test[cell : cell + 1], rows[cells == cell])
