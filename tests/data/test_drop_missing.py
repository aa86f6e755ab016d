"""`drop_missing` gives the results of the complete rows alone, in the places of the input's."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import model_selection
from sklearn.neighbors import KNeighborsRegressor

import fastcv
from tests import reference
from tests.data.cases import COLUMNS, FEATURES, N_ROWS, REQUESTS

# Rows 40 to 79 are two whole chunks.
GAPS = {"a": [0, 9], "y": [9, 239], "b": list(range(40, 80)), "colour": [100], "site": [5],
        "day": [6], "w": [8], "kind": [11]}  # fmt: skip
FRAME = pd.DataFrame(COLUMNS)
FRAME.loc[0, "colour"] = "only in a dropped row"
for _name, _rows in GAPS.items():
    FRAME.loc[_rows, _name] = None
NUMBERS = FRAME[["a", "b", "c", "y"]]
X, Y = NUMBERS[["a", "b", "c"]].to_numpy(), NUMBERS["y"].to_numpy()
IS_KEPT = NUMBERS.notna().all(axis=1).to_numpy()


def in_chunks(frame, convert=lambda chunk: chunk):
    return fastcv.Stream(lambda: (convert(frame[at : at + 20]) for at in range(0, N_ROWS, 20)))


def check(result, expected, is_kept):
    np.testing.assert_array_equal(result.dropped_rows, np.flatnonzero(~is_kept))
    assert result.score == pytest.approx(expected.score, rel=1e-9)
    np.testing.assert_allclose(result.coef, expected.coef, atol=1e-9)
    axis = int(expected.folds.n_repeats > 1)
    assert pd.isna(result.predictions.compress(~is_kept, axis)).all()
    kept = result.predictions.compress(is_kept, axis)
    if expected.classes is None:
        np.testing.assert_allclose(kept, expected.predictions, rtol=1e-8)
    else:
        np.testing.assert_array_equal(kept, expected.predictions)
    numbers = np.flatnonzero(is_kept)
    for ours, theirs in zip(result.folds, expected.folds, strict=True):
        assert [side.tolist() for side in ours] == [numbers[side].tolist() for side in theirs]


def check_frame(name, convert):
    options = {"y": "y", **REQUESTS[name], "return_predictions": True}
    roles = [options.get(role) for role in ("y", "groups", "times", "sample_weight")]
    frame = FRAME[[*FEATURES, *filter(None, roles)]]
    result = fastcv.cross_validate(convert(frame), drop_missing=True, **options)
    expected = fastcv.cross_validate(frame.dropna(), **options)
    assert result.feature_names == expected.feature_names
    check(result, expected, frame.notna().all(axis=1).to_numpy())


@pytest.mark.parametrize("name", [name for name in REQUESTS if "bootstrap" not in name])
def test_every_method(name):
    check_frame(name, lambda frame: frame)


SOURCES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "polars with NaN": lambda frame: pl.from_pandas(frame, nan_to_null=False),
    "arrow": pa.table,
    "stream": in_chunks,
    "arrow stream": lambda frame: in_chunks(frame, pa.table),
    "dask": lambda frame: dd.from_pandas(frame, chunksize=40),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["times", "weights", "splitter"])
def test_every_kind_of_frame(source, name):
    check_frame(name, SOURCES[source])


ARRAYS = {
    "array": lambda: (X, Y),
    "lists": lambda: (np.where(np.isnan(X), None, X).tolist(), Y.tolist()),
    "objects": lambda: (np.where(np.isnan(X), pd.NA, X), pl.Series(Y)),
    "masked": lambda: (np.ma.masked_equal(np.nan_to_num(X, nan=-9), -9), pa.array(Y)),
    "sparse": lambda: (sparse.csc_array(X), Y),
    "pairs": lambda: (fastcv.Stream(lambda: [(X[:50], Y[:50]), (X[50:], Y[50:])]), None),
    "stream and y": lambda: (fastcv.Stream(lambda: [X[:50], X[50:]], N_ROWS), Y),
    "dask": lambda: (da.from_array(X, (40, 2)), da.from_array(Y, 70)),
}


@pytest.mark.parametrize("source", ARRAYS)
def test_every_kind_of_array(source):
    groups = [np.nan if row == 3 else f"g{row % 9}" for row in range(N_ROWS)]
    is_kept = IS_KEPT & (np.arange(N_ROWS) != 3)
    result = fastcv.cross_validate(*ARRAYS[source](), groups=groups, cv=3, drop_missing=True)
    assert all(is_kept[np.concatenate(pair)].sum() == is_kept.sum() for pair in result.folds)
    assert result.folds.test_sizes.sum() == is_kept.sum()
    np.testing.assert_allclose(result.fold_scores, reference.fold_scores(X, Y, result.folds))


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X), NUMBERS[["a", "b", "c"]]], ids=type)
def test_only_the_columns_that_some_model_needs_count(rows):
    def dropped(model):
        return fastcv.cross_validate(rows, Y, model, drop_missing=True).dropped_rows.tolist()

    assert dropped(fastcv.OLS(columns=[-1])) == [9, 239]
    assert dropped(fastcv.OLS(columns=[[0], [2]])) == [0, 9, 239]
    assert dropped(KNeighborsRegressor()) == np.flatnonzero(~IS_KEPT).tolist()
    if not sparse.issparse(rows):
        assert dropped(fastcv.OLS(impute="mean")) == [9, 239]
        assert dropped([fastcv.OLS(impute="mean"), fastcv.OLS(columns=[0])]) == [0, 9, 239]


def given_splits():
    random, rows = np.random.default_rng(0), np.arange(N_ROWS)
    return {
        "folds": fastcv.make_folds(N_ROWS, n_splits=4, n_repeats=2),
        "in time": fastcv.make_folds(N_ROWS, "timeseries", n_splits=3, gap=2),
        "unsorted": list(model_selection.ShuffleSplit(2, random_state=0).split(rows)),
        "bootstrap": [(random.integers(200, size=300), rows[200:])],
        "loo": fastcv.make_folds(N_ROWS, "loo"),
        "groups left out": fastcv.make_folds(N_ROWS, "loo", groups=rows // 20),
    }


@pytest.mark.parametrize(("name", "cv"), given_splits().items(), ids=given_splits())
def test_given_splits_number_the_rows_of_the_input(name, cv):
    pairs = [(train[IS_KEPT[train]], test[IS_KEPT[test]]) for train, test in cv]
    pairs = [pair for pair in pairs if len(pair[1])]
    result = fastcv.cross_validate(X, Y, cv=cv, drop_missing=True)
    scores = result.fold_scores[IS_KEPT] if name == "loo" else result.fold_scores
    np.testing.assert_allclose(scores, reference.fold_scores(X, Y, pairs))
    for ours, theirs in zip(result.folds, pairs, strict=True):
        assert all(map(np.array_equal, ours, theirs))
    again = fastcv.cross_validate(X, Y, cv=result.folds, drop_missing=True)
    np.testing.assert_array_equal(again.fold_scores, result.fold_scores)


def test_the_other_verbs():
    whole = (X[IS_KEPT], Y[IS_KEPT])
    for verb, field, options in [
        (fastcv.select, "scores", {"model": fastcv.Ridge([1, 10])}),
        (fastcv.learning_curve, "scores", {}),
        (fastcv.permutation_test, "null_scores", {"n_permutations": 9}),
    ]:
        for rows in ((X, Y), (in_chunks(NUMBERS), "y")):
            result = verb(*rows, drop_missing=True, **options)
            expected = getattr(verb(*whole, **options), field)
            np.testing.assert_allclose(getattr(result, field), expected, rtol=1e-9)
            assert "43 of 240 rows, for missing values in " in str(result)
            assert (result.folds.labels[0] >= 0).tolist() == IS_KEPT.tolist()


def test_the_result_counts_them_and_keeps_them_in_a_pickle():
    options = {"n_repeats": 2, "return_predictions": True, "drop_missing": True}
    made = fastcv.cross_validate(FRAME[["a", "c", "kind"]], "kind", fastcv.LDA(), **options)
    result = pickle.loads(pickle.dumps(made))
    assert "dropped  3 of 240 rows, for missing values in 'a' (2), 'kind' (1)" in str(result)
    assert result.to_dict()["folds"]["n_dropped"] == 3
    assert result.probabilities.shape == (2, N_ROWS, 3)
    assert np.flatnonzero(np.isnan(result.probabilities[1, :, 0])).tolist() == [0, 9, 11]


def test_nothing_to_drop():
    result = fastcv.cross_validate(X[IS_KEPT], Y[IS_KEPT], drop_missing=True)
    assert str(result) == str(fastcv.cross_validate(X[IS_KEPT], Y[IS_KEPT]))
    assert result.dropped_rows.tolist() == []


def test_errors():
    def refuses(message, *data, **options):
        with pytest.raises(fastcv.errors.RefusalError, match=message):
            fastcv.cross_validate(*data, **{"drop_missing": True, **options})

    refuses("drop_missing=True.*impute=", X, Y, drop_missing=False)
    refuses("must be True or False", X, Y, drop_missing="y")
    refuses(r"leaves 0 of 240 rows.* 'c' \(240\), 'b' \(40\)", NUMBERS.assign(c=np.nan), "y")
    refuses("y has 239 rows, but X has 240", X, Y[1:])
    refuses("Every test row of split 1", X, Y, cv=fastcv.Folds.from_labels(np.arange(240) // 40))
    refuses("cv splits 197 rows, but the data has 240", X, Y, cv=fastcv.make_folds(197))
    refuses("n_rows=9, but make_chunks gave 240", fastcv.Stream(lambda: [(X, Y)], 9))
    shrinking = iter([[(X, Y)], *[[(X[:-1], Y[:-1])]] * 9])
    refuses("changed between passes", fastcv.Stream(shrinking.__next__))
    refuses("its row 158 is row 200 of the input", X, np.where(np.arange(240) == 200, np.inf, Y))
    with pytest.raises(ValueError, match="Drop those rows, or fit the model with impute"):
        fastcv.cross_validate(X, Y, drop_missing=True).predict(X)


def test_folds_that_were_made_from_times_still_ask_for_them():
    folds = fastcv.make_folds(N_ROWS, "timeseries", times=np.arange(N_ROWS) % 30)
    with pytest.raises(ValueError, match="cv was made from times"):
        fastcv.cross_validate(X, Y, fastcv.Ridge([1, 2]), cv=folds, drop_missing=True)
