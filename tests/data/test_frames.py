import datetime
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastcv
from tests import reference
from tests.data.cases import COLOUR, COLUMNS, DUMMIES, REQUESTS, X, Y, assert_same, check_request


def arrow_in_pieces(columns):
    return pa.Table.from_batches(pa.table(columns).to_batches(50))


def polars_in_pieces(columns):
    return pl.concat(pl.DataFrame(columns).iter_slices(50), rechunk=False)


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table, arrow_in_pieces, polars_in_pieces])
def make(request):
    return request.param


def pick(*names, **others):
    return {name: COLUMNS[name] for name in names} | others


def refits(features, result, y=Y):
    return reference.fold_scores(features, y, result.folds)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.record_batch, arrow_in_pieces]
)
@pytest.mark.parametrize("name", REQUESTS)
def test_frames_give_the_results_of_arrays(name, convert):
    check_request(name, convert)


def test_text_becomes_named_dummies_whose_rank_is_not_flagged(make):
    result = fastcv.cross_validate(make(pick("a", "y", "b", "c", "colour")), "y")
    assert result.feature_names == ["a", "b", "c", "colour=blue", "colour=green", "colour=red"]
    np.testing.assert_allclose(result.fold_scores, refits(DUMMIES, result), rtol=1e-10)
    assert result.rank == 5
    assert result.to_dict()["notes"] == []


def test_renaming_a_level_changes_nothing(make):
    renamed = np.where(COLOUR == "blue", "zinc", COLOUR).tolist()
    one, other = (
        fastcv.cross_validate(make(pick("a", colour=each)), Y, fastcv.Ridge(5)).score
        for each in (COLUMNS["colour"], renamed)
    )
    assert one == pytest.approx(other, rel=1e-12)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(COLOUR, dtype=object),
        pd.Series(pd.Categorical(COLOUR, ["unused", "red", "green", "blue"])),
        pd.Series(COLOUR, dtype=pd.ArrowDtype(pa.string())),
        pl.Series(COLOUR, dtype=pl.Categorical),
        pl.Series(COLOUR, dtype=pl.Enum(["red", "unused", "green", "blue"])),
        pa.array(COLOUR).dictionary_encode(),
        pa.array(COLOUR.tolist(), pa.string_view()),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in np.split(COLOUR, 4)]),
    ],
)
def test_every_type_of_label_gives_sorted_levels_that_occur(column):
    result = fastcv.cross_validate(column, Y)
    assert result.feature_names == ["x0=blue", "x0=green", "x0=red"]
    np.testing.assert_allclose(result.fold_scores, refits(DUMMIES[:, 3:], result), rtol=1e-10)


WHOLE = np.arange(len(Y)) % 5
NUMBER_TYPES = {
    "Int64": lambda v: pd.Series(v, dtype="Int64"),
    "boolean": lambda v: pd.Series(v, dtype="boolean"),
    "arrow in pandas": lambda v: pd.Series(v, dtype="int32[pyarrow]"),
    "sparse": lambda v: pd.Series(v, dtype=float).astype("Sparse[float]"),
    "object": lambda v: pd.Series(v, dtype=object),
    "decimals": lambda v: pd.Series([each if each is None else Decimal(each) for each in v]),
    "polars bool": lambda v: pl.Series(v).cast(pl.Boolean),
    "polars 128": lambda v: pl.Series(v, dtype=pl.Int128),
    "polars decimal": lambda v: pl.Series(v).cast(pl.Decimal(10, 2)),
    "arrow bool": lambda v: pa.array(v).cast(pa.bool_()),
    "arrow uint8": lambda v: pa.array(v, pa.uint8()),
    "arrow decimal": lambda v: pa.array(v, pa.decimal128(10, 2)),
}


@pytest.mark.parametrize("convert", NUMBER_TYPES.values(), ids=NUMBER_TYPES)
def test_every_type_of_number_is_read_and_its_nulls_are_found(convert):
    bits = (Y > 2).astype(int).tolist()
    result = fastcv.cross_validate(convert(bits), Y)
    np.testing.assert_allclose(result.fold_scores, refits(np.c_[bits], result), rtol=1e-10)
    bits[17] = bits[90] = None
    with pytest.raises(ValueError, match="NaN in row 17, column 'x0', the first of 2 missing"):
        fastcv.cross_validate(convert(bits), Y)
    with pytest.raises(ValueError, match="y has NaN in row 17, the first of 2 missing"):
        fastcv.cross_validate(X, convert(bits))


def test_a_null_among_dictionary_numbers_is_not_taken_for_a_level():
    y = pa.chunked_array([pa.array([1.0, 2.0, None, 4.0]).dictionary_encode()])
    with pytest.raises(ValueError, match="y has NaN in row 2"):
        fastcv.cross_validate(X[:4], y, n_splits=2)


def test_numbers_declared_categorical_become_dummies():
    result = fastcv.cross_validate(pd.DataFrame({"n": pd.Categorical(WHOLE)}), Y)
    assert result.feature_names == [f"n={level}" for level in range(5)]


def with_cells(values, cells):
    return [cells.get(row, value) for row, value in enumerate(values)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            with_cells(map(str, WHOLE), {32: "?"}),
            r"mixes numbers with text, such as '\?' in row 32",
        ),
        ([f"{each},5" for each in WHOLE], "holds numbers written as text, such as '0,5' in row 0"),
        ([f"${each}" for each in WHOLE], "holds numbers written as text"),
        ([f"car {row // 3 * 2 + row % 2}" for row in range(240)], "looks like a name or an id"),
        ([datetime.date(2024, 1, 1 + each) for each in WHOLE], "holds dates.*2024.* in row 0"),
        (COLUMNS["day"], "holds dates"),
        ([f"0{each + 1}/02/2024" for each in WHOLE], "holds dates, such as '01/02/2024' in row 0"),
        (
            with_cells(COLUMNS["colour"], {5: None, 70: None}),
            "has no value in row 5, the first of 2",
        ),
        ([[1, 2]] * 240, "holds (collections|values of type)"),
    ],
)
def test_ambiguous_columns_are_refused_only_if_used(make, values, message):
    frame = make(pick("a", "y", odd=values))
    with pytest.raises(ValueError, match=f"Column 'odd' {message}"):
        fastcv.cross_validate(frame, "y")
    result = fastcv.cross_validate(frame, "y", fastcv.OLS(columns=["a"]))
    np.testing.assert_allclose(result.fold_scores, refits(X[:, :1], result), rtol=1e-10)


def test_a_missing_target_is_placed(make):
    with pytest.raises(ValueError, match="y has NaN in row 7, column 'y'"):
        fastcv.cross_validate(make(pick("a", y=with_cells(Y.tolist(), {7: None}))), "y")


def test_a_text_target_names_the_odd_cell(make):
    frame = make(pick("a", y=with_cells(map(str, WHOLE), {32: "?"})))
    with pytest.raises(ValueError, match=r"Column 'y' mixes numbers with text, such as '\?'"):
        fastcv.cross_validate(frame, "y")


def test_a_role_is_a_feature_only_where_columns_names_it(make):
    frame = make(pick("y", "w", "a", "b"))
    models = [
        fastcv.OLS(),
        fastcv.OLS(columns=["b", "w"]),
        fastcv.OLS(columns=[0]),
        fastcv.OLS(columns=[]),
    ]
    chosen = fastcv.select(frame, "y", models, sample_weight="w")
    used = [X[:, :2], np.c_[X[:, 1], COLUMNS["w"]], X[:, :1], X[:, :0]]
    expected = [reference.fold_scores(each, Y, chosen.folds, COLUMNS["w"]) for each in used]
    np.testing.assert_allclose(chosen.fold_scores, expected, rtol=1e-10)


def test_several_targets_by_name_or_as_a_frame(make):
    expected = fastcv.cross_validate(X[:, :2], np.c_[Y, X[:, 2]])
    assert_same(fastcv.cross_validate(make(pick("a", "c", "b", "y")), ["y", "c"]), expected)
    assert_same(fastcv.cross_validate(X[:, :2], make(pick("y", "c"))), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "Y"}, "y names 'Y', which is not a column. Did you mean 'y'"),
        ({"groups": "ward"}, "groups names 'ward'.* The columns are 'a', 'y'"),
        ({"model": fastcv.OLS(columns=["z"])}, "columns names 'z'"),
        ({"model": fastcv.OLS(columns=[1])}, "columns has 1, but X has 1 feature columns"),
        ({"model": fastcv.OLS(columns=["a", 0])}, "has a column twice"),
    ],
)
def test_wrong_names(make, options, message):
    with pytest.raises(ValueError, match=message):
        fastcv.cross_validate(make(pick("a", "y")), **{"y": "y"} | options)


def test_names_that_could_mean_two_columns():
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        fastcv.cross_validate(pd.DataFrame(X, columns=["a", "b", "a"]), Y)
    with pytest.raises(ValueError, match="name of one column and the position of another"):
        fastcv.cross_validate(pd.DataFrame(X, columns=[2, 0, 1]), Y, fastcv.OLS(columns=[0]))


def test_pandas_indexes_must_agree():
    frame, y = pd.DataFrame(X), pd.Series(Y)
    with pytest.raises(ValueError, match="index of y has 239 where that of X has 0"):
        fastcv.cross_validate(frame, y[::-1])
    with pytest.raises(ValueError, match="index of groups has 239 where that of y has 0"):
        fastcv.cross_validate(X, y, groups=pd.Series(WHOLE)[::-1], n_splits=2)
    assert_same(
        fastcv.cross_validate(frame[::-1], y[::-1]), fastcv.cross_validate(X[::-1], Y[::-1])
    )


def test_outside_estimators_get_the_frame_without_its_roles():
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    models = [make_pipeline(encoder, LinearRegression()), fastcv.OLS()]
    frame = pd.DataFrame(pick("a", "y", "b", "c", "colour", "site"))
    chosen = fastcv.select(frame, "y", models, groups="site", n_splits=3)
    np.testing.assert_allclose(chosen.fold_scores, [refits(DUMMIES, chosen)] * 2, rtol=1e-9)


def test_no_dummies_are_made_for_an_estimator_that_could_not_make_them(make):
    with pytest.raises(TypeError, match="Column 'colour' holds text or categories"):
        fastcv.cross_validate(make(pick("a", "y", "colour")), "y", LinearRegression())


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda values: pd.DataFrame(values, copy=False),
        lambda values: pd.DataFrame(dict(enumerate(values.T.copy())), copy=False),
        pl.DataFrame,
        lambda values: pa.table({f"x{i}": column for i, column in enumerate(values.T)}),
    ],
)
def test_numeric_frames_are_not_copied(convert):
    values, y = reference.make_data(100_000, 20)
    frame = convert(values)
    assert_same(fastcv.cross_validate(frame, y), fastcv.cross_validate(values, y))
    tracemalloc.start()
    fastcv.cross_validate(frame, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < values.nbytes / 5


def test_a_lazy_frame_is_refused_with_the_ways_out():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        fastcv.cross_validate(pl.LazyFrame(pick("a", "y")), "y")


def test_importing_fastcv_imports_no_optional_library():
    heavy = {"narwhals", "pandas", "polars", "pyarrow", "dask", "typer"}
    code = f"import sys, fastcv; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("options", [{"metric": "mae"}, {"method": "loo"}], ids=str)
def test_long_buffers_are_read_in_place(options):
    X, y = reference.make_data(100_000, 40)
    whole = pa.table({f"x{i}": column for i, column in enumerate(X.T)})
    table = pa.Table.from_batches(whole.to_batches(17_001))
    expected = fastcv.cross_validate(X, y, **options).fold_scores
    tracemalloc.start()
    found = fastcv.cross_validate(table, y, n_jobs=1, **options).fold_scores
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    assert peak < X.nbytes / 8
