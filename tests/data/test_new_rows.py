import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastcv
from fastcv.data.checks import refuse_bad_values
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.load import load
from fastcv.data.new_rows import columns_for_estimator, map_new_rows
from fastcv.data.schema import Schema
from tests.data.cases import COLUMNS, DUMMIES, FEATURES, X

FRAME = pd.DataFrame(COLUMNS)


def schema_of(frame, y="y", columns=(None,), refits=False):
    schema = load(frame, Roles(y), DataRequirements(columns, "numbers", refits)).features
    return Schema.from_state(pickle.loads(pickle.dumps(schema.to_state())))


SCHEMA = schema_of(FRAME[["y", *FEATURES]])


def values_of(table):
    refuse_bad_values(table, str)
    return table.read_features(0, table.n_rows)


def encode(rows, schema=SCHEMA, used=None, n_features=6):
    return map_new_rows(rows, schema, n_features, used, values_of)


def halves(rows):
    return [rows[:100], rows[100:]]


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "stream": lambda frame: fastcv.Stream(lambda: halves(frame)),
    "dask": lambda frame: dd.from_pandas(frame, 3),
}
ARRAYS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "sparse": sparse.csc_array,
    "stream": lambda rows: fastcv.Stream(lambda: halves(rows)),
    "pairs": lambda rows: fastcv.Stream(lambda: [(part, part[:, 0]) for part in halves(rows)]),
    "dask": lambda rows: da.from_array(rows, (70, 2)),
}


@pytest.fixture(params=FRAMES.values(), ids=FRAMES)
def convert(request):
    return request.param


@pytest.mark.parametrize("n_rows", [240, 1, 0])
def test_frames_match_by_name_in_any_order(convert, n_rows):
    found = encode(convert(FRAME.iloc[:n_rows, ::-1]))
    np.testing.assert_array_equal(found, DUMMIES[:n_rows], strict=True)


@pytest.mark.parametrize("used", [(), (1,), (0, 2, 3, 4, 5), (2, 4)])
def test_only_the_columns_in_use_are_required(convert, used):
    needed = {FEATURES[min(feature, 3)] for feature in used}
    found = encode(convert(FRAME[["w", *sorted(needed)]]), used=used)
    np.testing.assert_array_equal(found, DUMMIES[:, list(used)], strict=True)


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_arrays_match_by_position(make, schema):
    np.testing.assert_array_equal(encode(make(DUMMIES), schema), DUMMIES)
    np.testing.assert_array_equal(encode(make(DUMMIES), schema, (1, 4)), DUMMIES[:, [1, 4]])
    assert encode(make(DUMMIES[:0]), schema).shape == (0, 6)
    with pytest.raises(ValueError, match="X has 3 columns, but the model was fitted on 6"):
        encode(make(X), schema)


def test_a_frame_is_matched_to_a_fitted_array_by_position(convert):
    np.testing.assert_array_equal(encode(convert(FRAME[["a", "b", "c"]]), None, None, 3), X)


@pytest.mark.parametrize("name", ["a", 7])
@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
def test_one_unnamed_column(make, name):
    schema = schema_of(pd.DataFrame({name: X[:, 0], "y": X[:, 1]}))
    np.testing.assert_array_equal(encode(make(X[:, 0]), schema, None, 1), X[:, :1])


def test_a_flat_row_is_told_to_nest():
    with pytest.raises(ValueError, match=r"for one row, pass \[row\]"):
        encode(DUMMIES[0])


def test_an_unseen_level_has_no_dummy(convert):
    found = encode(convert(FRAME[:2].assign(colour=["pink", "green"])))
    assert found[:, 3:].tolist() == [[0, 0, 0], [0, 1, 0]]


def test_numbers_match_their_categories(convert):
    schema = schema_of(pd.DataFrame({"n": pd.Categorical([3, 5, 3]), "y": [1, 2, 3]}))
    found = encode(convert(pd.DataFrame({"n": [5.0, 4.0, 3.0]})), schema, None, 2)
    assert found.tolist() == [[0, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(columns=["b", "colour"]), "X lacks the columns 'b', 'colour'"),
        (FRAME.assign(colour=FRAME.colour.drop(170)), "'colour' has no value in row 170"),
        (FRAME.assign(b=FRAME.b.drop(170)), "NaN in row 170, column 1"),
        (FRAME.assign(colour=7), "'colour' holds numbers, such as 7 in row .*, but was fitted"),
        (FRAME.assign(a="high"), "'a' holds text where numbers are needed"),
    ],
)
def test_bad_new_rows(convert, frame, message):
    with pytest.raises(ValueError, match=message):
        encode(convert(frame))


def test_a_dask_frame_is_computed_once():
    seen = []

    def note(part):
        seen.append(len(part))
        return part

    encode(dd.from_pandas(FRAME, 2).map_partitions(note, meta=FRAME[:0]))
    assert seen == [120, 120]


def test_an_array_is_read_in_place():
    assert map_new_rows(X, None, 3, None, lambda table: table.features[0]) is X


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_an_outside_estimator_gets_the_columns_that_it_saw(make):
    schema = schema_of(make(FRAME[["b", "y", "colour"]]), columns=(), refits=True)
    assert schema.names == ["b", "colour"]
    assert columns_for_estimator(make(FRAME), schema).equals(make(FRAME[["b", "colour"]]))
    assert columns_for_estimator(X, schema) is X
    with pytest.raises(ValueError, match="X lacks the column 'colour'"):
        columns_for_estimator(make(FRAME[["b"]]), schema)
