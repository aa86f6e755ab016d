"""`Folds` behaves as an immutable value."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from fastcv.folds import Folds, given_folds, make_folds
from fastcv.folds.roles import thinned_roles

ROWS = np.arange(24)
DESCRIBED = {
    "shuffled 10-fold, repeated 3 times": {"n_repeats": 3},
    "random hold-out": {"method": "holdout"},
    "stratified grouped 2-fold": {"n_splits": 2, "stratify": ROWS % 2, "groups": ROWS // 3},
    "leave-one-out": {"method": "loo"},
    "leave-one-group-out": {"method": "loo", "groups": ROWS // 3},
    "5 time-series splits": {"method": "timeseries", "max_train_size": 2},
}


@pytest.mark.parametrize("description", DESCRIBED)
def test_folds_are_values(description):
    folds = make_folds(24, **DESCRIBED[description])
    copy = pickle.loads(pickle.dumps(folds))
    assert copy.describe() == description
    assert len({folds, copy, given_folds(list(folds), 24)}) == 1
    assert folds != make_folds(24, n_repeats=3, random_state=1)
    with pytest.raises(AttributeError):
        folds.n_rows = 3
    for array in (copy.labels, copy.train_sizes, copy.test_sizes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("description", DESCRIBED)
def test_the_picture_shows_the_splits(description):
    folds = make_folds(24, **DESCRIBED[description])
    expected = [np.isin(ROWS, train) + 2 * np.isin(ROWS, test) for train, test in folds]
    np.testing.assert_array_equal(thinned_roles(folds.rounds, 24)[0], expected)


def test_a_large_picture_is_thinned():
    roles, splits, rows = thinned_roles(make_folds(10**9, "loo").rounds, 10**9)
    assert (roles.shape, roles.dtype) == ((50, 2000), np.int8)
    np.testing.assert_array_equal(rows[roles.argmax(axis=1)], splits)


@pytest.mark.parametrize(
    ("n_splits", "dtype"), [(128, np.int8), (129, np.int16), (40_000, np.int32)]
)
def test_labels_have_the_smallest_type(n_splits, dtype):
    labels = make_folds(40_000, n_splits=n_splits, n_repeats=2).labels
    assert (labels.shape, labels.dtype, labels.max()) == ((2, 40_000), dtype, n_splits - 1)


@pytest.mark.parametrize("method", ["kfold", "repeated", "holdout", "loo"])
def test_labels_give_the_folds_back(method):
    folds = make_folds(24, method)
    assert Folds.from_labels(folds.labels) == folds


def test_folds_do_not_share_the_callers_arrays():
    labels, mask = (ROWS % 3).astype(np.int32), ROWS < 5
    from_labels, from_mask = Folds.from_labels(labels), Folds.from_test_mask(mask)
    labels[:], mask[:] = 0, False
    assert from_labels.labels.tolist() == [[0, 1, 2] * 8]
    assert [test.tolist() for _, test in from_mask] == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("make", "values", "message"),
    [
        (Folds.from_labels, [1, 1], "at least 2 distinct values"),
        (Folds.from_labels, [], "at least 2 distinct values"),
        (Folds.from_labels, [1, None], "labels is missing at row 1"),
        (Folds.from_test_mask, [0, 1], "one boolean per row"),
        (Folds.from_test_mask, [True, True], "False for some"),
    ],
)
def test_unusable_labels_and_masks_are_refused(make, values, message):
    with pytest.raises(ValueError, match=message):
        make(values)


@pytest.mark.parametrize("routing", [False, True])
def test_folds_work_as_scikit_learns_cv(routing):
    X, y, folds = ROWS[:, None], np.sin(ROWS), make_folds(24, n_splits=3)
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(Ridge(), X, y, cv=folds)
    np.testing.assert_array_equal(scores, cross_val_score(Ridge(), X, y, cv=list(folds)))
