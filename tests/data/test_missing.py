"""Missing features reach a model that imputes, in the same form from every source."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcv
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.load import load
from fastcv.data.new_rows import map_new_rows

NAN = np.nan
IMPUTES = DataRequirements([None], "numbers", imputes=True)
COLUMNS = {
    "real": [1.5, None, 2.5, 3.5, None, None],
    "whole": [None, None, 3, 4, 5, None],
    "flag": [True, None, False, True, None, None],
    "text": [None, None, "b", "None", None, "b"],
    "full": ["u", "v", "u", "v", "u", "v"],
    "y": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
}
NAMES = ["real", "whole", "flag", "text=None", "text=b", "text is missing", "full=u", "full=v"]
EXPECTED = np.array(
    [
        [1.5, NAN, 1, 0, 0, 1, 1, 0],
        [NAN, NAN, NAN, 0, 0, 1, 0, 1],
        [2.5, 3, 0, 0, 1, 0, 1, 0],
        [3.5, 4, 1, 1, 0, 0, 0, 1],
        [NAN, 5, NAN, 0, 0, 1, 1, 0],
        [NAN, NAN, NAN, 0, 1, 0, 0, 1],
    ]
)


def in_pairs(make_frame):
    """Each chunk guesses its own types, and some have a column with no values."""
    pairs = [{name: each[at : at + 2] for name, each in COLUMNS.items()} for at in (0, 2, 4)]
    return fastcv.Stream(lambda: map(make_frame, pairs))


def from_text():
    text = pd.DataFrame(COLUMNS).to_csv(index=False)
    return pd.read_csv(io.StringIO(text), chunksize=2, keep_default_na=False, na_values=[""])


SOURCES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object).fillna(pd.NA),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow types": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda: pd.DataFrame(COLUMNS).astype({"text": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "pandas stream": lambda: in_pairs(pd.DataFrame),
    "polars stream": lambda: in_pairs(pl.DataFrame),
    "arrow stream": lambda: in_pairs(pa.table),
    "text stream": lambda: fastcv.Stream(from_text),
    "dask": lambda: dd.from_pandas(pd.DataFrame(COLUMNS).convert_dtypes(), npartitions=3),
}


def features_of(table):
    return table.read_features(0, table.n_rows)


def loaded(data):
    return features_of(data.source.gather(np.arange(data.source.n_rows)))


@pytest.mark.parametrize("source", SOURCES)
def test_missing_numbers_are_nan_and_missing_text_is_the_last_level(source):
    data = load(SOURCES[source](), Roles("y"), IMPUTES)
    assert data.features.names == NAMES
    assert data.features.missing_levels == [5]
    np.testing.assert_array_equal(loaded(data), EXPECTED)
    new = map_new_rows(SOURCES[source](), data.features, 8, None, features_of, imputes=True)
    np.testing.assert_array_equal(new, EXPECTED)


@pytest.mark.parametrize(
    "X",
    [
        [[1, None], [pd.NA, 4]],
        np.array([[1, NAN], [NAN, 4]], np.float32),
        np.ma.masked_array([[1, 2], [3, 4]], [[0, 1], [1, 0]]),
    ],
)
def test_missing_numbers_in_arrays_are_nan(X):
    expected, stream = [[1, NAN], [NAN, 4]], fastcv.Stream(lambda: [(X, [1, 2])])
    np.testing.assert_array_equal(loaded(load(X, Roles([1, 2]), IMPUTES)), expected)
    np.testing.assert_array_equal(loaded(load(stream, Roles(None), IMPUTES)), expected)
    np.testing.assert_array_equal(map_new_rows(X, None, 2, None, features_of, True), expected)


def test_floats_are_not_copied():
    assert load(EXPECTED, Roles(COLUMNS["y"]), IMPUTES).source.features[0] is EXPECTED


def test_missing_text_in_a_column_that_had_none_has_no_level():
    schema = load(pd.DataFrame(COLUMNS), Roles("y"), IMPUTES).features
    new = pd.DataFrame({"full": ["v", None]})
    found = map_new_rows(new, schema, 8, (6, 7), features_of, imputes=True)
    np.testing.assert_array_equal(found, [[0, 1], [0, 0]])
    with pytest.raises(ValueError, match="'full' has no value in row 1"):
        map_new_rows(new, schema, 8, (6, 7), features_of)


@pytest.mark.parametrize("source", ["pandas", "polars stream"])
def test_a_model_that_does_not_impute_refuses_missing_text_in_its_own_columns(source):
    def beside(columns):
        required = IMPUTES._replace(columns=[None, columns], complete=[columns])
        return load(SOURCES[source](), Roles("y"), required)

    assert beside(["full"]).features.names == NAMES
    with pytest.raises(ValueError, match=r"^Column 'text' has no value in row 0"):
        beside(["text"])
