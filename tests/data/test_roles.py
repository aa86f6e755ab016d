"""Which columns are features, and what the names of roles may stand for."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

import fastcv
from fastcv.folds.given import follows_row_order
from tests.data.cases import COLUMNS, N_ROWS, X, Y, assert_same

ROWS = np.arange(N_ROWS)
DAYS = pd.date_range("2024-01-01", periods=N_ROWS, name="day")
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})


def streamed(frame):
    return fastcv.Stream(lambda: [frame[:100], frame[100:]])


@pytest.fixture(params=[pd.DataFrame, streamed, lambda frame: dd.from_pandas(frame, 2, sort=False)])
def place(request):
    return request.param


def through_parquet(frame):
    return pl.read_parquet(io.BytesIO(frame.to_parquet()))


@pytest.mark.parametrize("model", [fastcv.OLS(), KNeighborsRegressor()])
@pytest.mark.parametrize(
    ("convert", "name"),
    [(pa.table, None), (pa.table, "id"), (pa.record_batch, "id"), (through_parquet, None)],
)
def test_a_stored_index_is_not_a_feature(convert, name, model):
    frame = FRAME.set_axis(pd.Index(Y.argsort().argsort(), name=name))
    result = fastcv.cross_validate(convert(frame), "y", model)
    assert result.feature_names == ["a", "b"]
    assert result.score == pytest.approx(fastcv.cross_validate(X[:, :2], Y, model).score, rel=1e-12)


def test_a_stored_index_in_chunks_can_be_named():
    table = pa.table(FRAME.set_axis(pd.Index(ROWS % 7, name="site")))
    stream = fastcv.Stream(lambda: table.to_batches(50))
    assert fastcv.cross_validate(stream, "y").feature_names == ["a", "b"]
    assert fastcv.cross_validate(stream, "y", fastcv.OLS(columns=["site"])).feature_names == [
        "site"
    ]
    assert len(fastcv.cross_validate(stream, "y", groups="site", method="loo").folds) == 7


@pytest.mark.parametrize("name", ["Unnamed: 0", "Unnamed: 0.1", ""])
def test_a_column_with_no_name_is_used_only_if_asked_for(place, name):
    frame = place(FRAME.assign(**{name: ROWS}))
    with pytest.raises(ValueError, match=f"Column '{name}' has no name of its own"):
        fastcv.cross_validate(frame, "y")
    assert fastcv.cross_validate(frame, "y", fastcv.OLS(columns=[name])).feature_names == [name]
    by_time = fastcv.cross_validate(frame, "y", method="timeseries", times=name)
    assert by_time.feature_names == ["a", "b"]


@pytest.mark.parametrize(
    "names", [[3, 0, 1, 2], pd.MultiIndex.from_product([["p", "q"], [1, 2]])], ids=["int", "tuple"]
)
@pytest.mark.parametrize("place", [pd.DataFrame, streamed])
def test_integers_and_tuples_name_roles(place, names):
    frame = place(pd.DataFrame(np.c_[X[:, 0], Y, ROWS % 12, X[:, 1] ** 2], columns=names))
    _, y, groups, weights = names
    assert_same(
        fastcv.cross_validate(frame, y, groups=groups, sample_weight=weights),
        fastcv.cross_validate(X[:, 0], Y, groups=ROWS % 12, sample_weight=X[:, 1] ** 2),
    )
    assert_same(
        fastcv.cross_validate(frame, [y, weights]),
        fastcv.cross_validate(np.c_[X[:, 0], ROWS % 12], np.c_[Y, X[:, 1] ** 2]),
    )


def test_a_value_per_row_is_not_a_list_of_names():
    wide, y = pd.DataFrame(X[:5].T), [2, 0, 1]
    assert_same(
        fastcv.cross_validate(wide, y, n_splits=3), fastcv.cross_validate(X[:5].T, y, n_splits=3)
    )


def test_a_misspelt_name_in_a_list_is_pointed_out(place):
    with pytest.raises(ValueError, match=r"y names 'B', which is not a column. Did you mean 'b'"):
        fastcv.cross_validate(place(FRAME), ["y", "B"])


@pytest.mark.parametrize(("typed", "meant"), [("sale", "sales"), ("Sale", "Sales")])
def test_the_suggestion_minds_letter_case_where_it_matters(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        fastcv.cross_validate(FRAME.set_axis(["sales", "Sales", "y"], axis=1), typed)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.table,
        streamed,
        lambda frame: dd.from_pandas(frame, 2),
        lambda frame: frame.set_index("firm"),
    ],
)
def test_groups_from_two_columns(convert):
    frame = convert(FRAME.assign(firm=np.array(["u", "v"])[ROWS % 2], year=ROWS % 3))
    options = {"model": fastcv.Ridge([1, 100]), "method": "loo", "inner": "loo"}
    assert_same(
        fastcv.cross_validate(frame, "y", groups=["firm", "year"], **options),
        fastcv.cross_validate(X[:, :2], Y, groups=ROWS % 2 * 3 + ROWS % 3, **options),
    )


FALLING = {
    "dates": DAYS[::-1],
    "zoned": DAYS.tz_localize("Asia/Tokyo")[::-1],
    "periods": DAYS.to_period()[::-1],
    "only between chunks": DAYS[np.roll(ROWS, 100)],
    "a panel": pd.MultiIndex.from_product([["u", "v"], DAYS[:120]], names=["firm", "day"]),
}


@pytest.mark.parametrize("index", FALLING.values(), ids=FALLING)
@pytest.mark.parametrize("place", [pd.DataFrame, streamed])
def test_an_index_of_times_that_falls_must_be_named(place, index):
    frame = place(FRAME.set_axis(index))
    with pytest.raises(ValueError, match=r"would train on the future.* times='day'"):
        fastcv.cross_validate(frame, "y", method="timeseries")
    ranks = pd.factorize(index.get_level_values("day"), sort=True)[0]
    assert_same(
        fastcv.cross_validate(frame, "y", method="timeseries", times="day"),
        fastcv.cross_validate(X[:, :2], Y, method="timeseries", times=ranks),
    )


@pytest.mark.parametrize(
    "data",
    [
        (pa.table(FRAME.set_axis(DAYS[::-1])), "y"),
        (dd.from_pandas(FRAME.set_axis(DAYS[::-1]), 2, sort=False), "y"),
        (X, pd.Series(Y, DAYS[::-1])),
    ],
)
def test_other_holders_of_an_index_that_falls(data):
    with pytest.raises(ValueError, match=r"2024-08-26.* in row 1, after 2024-08-27"):
        fastcv.cross_validate(*data, method="timeseries")


def test_an_index_of_times_may_rise_or_stand_still(place):
    assert_same(
        fastcv.cross_validate(place(FRAME.set_axis(DAYS[ROWS // 2])), "y", method="timeseries"),
        fastcv.cross_validate(X[:, :2], Y, method="timeseries"),
    )


@pytest.mark.parametrize("library", [fastcv, model_selection])
def test_which_splitters_take_row_order_as_time(library):
    assert follows_row_order(library.TimeSeriesSplit())
    assert not follows_row_order(library.KFold())


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["blue", "green", "red"])])
def test_text_that_polars_exports_to_arrow(kind):
    frame = FRAME.assign(colour=COLUMNS["colour"])
    table = pa.table(pl.from_pandas(frame).cast({"colour": kind}))
    for options in ({}, {"groups": "colour", "method": "loo", "model": fastcv.Ridge([1, 9])}):
        expected = fastcv.cross_validate(frame, "y", **options)
        for rows in (table, fastcv.Stream(lambda: table.to_batches(50))):
            assert_same(fastcv.cross_validate(rows, "y", **options), expected)


def test_an_array_that_could_be_lazy_but_is_not_is_read_in_memory():
    class LikeXarray(np.ndarray):
        def __dask_graph__(self):
            return None

    assert_same(fastcv.cross_validate(X.view(LikeXarray), Y), fastcv.cross_validate(X, Y))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_keeps_its_rows_when_every_column_has_a_role(make):
    score = fastcv.cross_validate(make({"y": Y}), "y", DummyRegressor()).score
    assert score == pytest.approx(fastcv.cross_validate(X, Y, fastcv.OLS(columns=[])).score)
