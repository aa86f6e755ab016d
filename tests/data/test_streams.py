import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import fastcv
from fastcv.data.chunked import source as chunked
from fastcv.data.chunked import stream
from fastcv.data.chunked.reader import merge_pairwise
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.load import load
from tests import reference
from tests.data.cases import COLUMNS, REQUESTS, X, Y, assert_same, check_request

CUTS = [0, 1, 1, 70, 73, 160, 240]


@pytest.fixture
def unjoined(monkeypatch):
    """Leave small chunks apart, so that few rows make many chunks."""
    monkeypatch.setattr(stream, "_FEW_ROWS", 0)
    monkeypatch.setattr(chunked, "_REORDERED_VALUES", 700)


def pairs(X, y, cuts=CUTS, n_rows=None):
    return fastcv.Stream(lambda: ((X[a:b], y[a:b]) for a, b in itertools.pairwise(cuts)), n_rows)


def frames(frame, convert=pd.DataFrame, cuts=CUTS):
    return fastcv.Stream(lambda: (convert(frame[a:b]) for a, b in itertools.pairwise(cuts)))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.record_batch])
@pytest.mark.parametrize("name", REQUESTS)
def test_streams_of_frames_give_the_results_of_arrays(unjoined, name, convert):
    check_request(name, lambda frame: frames(frame, convert))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.record_batch, pa.table])
def test_tiny_frames_are_joined(convert):
    check_request("groups", lambda frame: frames(frame, convert, range(0, 241, 8)))


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_chunks_of_one_row(convert):
    result = fastcv.cross_validate(pairs(convert(X), Y, range(241)))
    expected = reference.fold_scores(X, Y, result.folds)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


@pytest.mark.parametrize("options", [{}, {"model": fastcv.Ridge([1, 1e5]), "n_splits": 3}])
def test_folds_that_are_drawn_on_demand(options):
    X, y = reference.make_data(70_000, 4, n_targets=2)
    result = fastcv.cross_validate(pairs(X, y, [0, 9000, 9001, 41_000, 70_000]), **options)
    assert_same(result, fastcv.cross_validate(X, y, **options))


def test_a_lazy_polars_frame():
    check_request(
        "groups", lambda frame: fastcv.Stream(pl.from_pandas(frame).lazy().collect_batches)
    )


def test_roles_held_in_memory(unjoined):
    options = {"groups": COLUMNS["site"], "sample_weight": COLUMNS["w"], "n_splits": 3}
    expected = fastcv.cross_validate(X, Y, **options)
    assert_same(fastcv.cross_validate(pairs(X, Y), **options), expected)
    only_X = fastcv.Stream(lambda: np.array_split(X, 5))
    assert_same(fastcv.cross_validate(only_X, Y, **options), expected)
    with pytest.raises(ValueError, match="sample_weight has 241 rows, but X has 240"):
        fastcv.cross_validate(pairs(X, Y), sample_weight=np.ones(241))


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize(
    "extra",
    [
        np.arange(240) == 100,
        1e9 + 100 * np.linspace(0, 1, 240),
        X[:, 0] + 1e-7 * np.sin(np.arange(240)),
        np.random.default_rng(3).normal(size=(240, 300)),
    ],
    ids=["leverage one", "timestamps", "nearly dependent", "wide"],
)
def test_hard_data(unjoined, extra, method):
    values = np.c_[X, extra]
    result, expected = (
        fastcv.cross_validate(*data, method=method) for data in ([pairs(values, Y)], [values, Y])
    )
    assert result.score == pytest.approx(expected.score, rel=1e-7)
    assert result.rank == expected.rank


def test_leading_rows_of_no_weight():
    X, y = reference.make_data(20_000, 2)
    weights, rows = (np.arange(20_000) > 15_000) * 1e200, pairs(X, y, [0, 10_000, 20_000])
    result = fastcv.cross_validate(rows, sample_weight=weights)
    assert_same(result, fastcv.cross_validate(X, y, sample_weight=weights))
    with pytest.raises(ValueError, match="zero for every row"):
        fastcv.cross_validate(rows, sample_weight=0 * weights)


@pytest.mark.parametrize("few_rows", [0, 100])
def test_a_buffer_may_be_reused(monkeypatch, few_rows):
    monkeypatch.setattr(stream, "_FEW_ROWS", few_rows)

    def make_chunks():
        buffers = np.empty((40, 3)), np.empty(40)
        for start in range(0, 240, 40):
            buffers[0][:], buffers[1][:] = X[start : start + 40], Y[start : start + 40]
            yield buffers

    options = {"method": "stratified", **REQUESTS["function"], "return_predictions": True}
    result = fastcv.cross_validate(fastcv.Stream(make_chunks), **options)
    assert_same(result, fastcv.cross_validate(X, Y, **options))


def test_per_row_results_only_on_request():
    result = fastcv.cross_validate(pairs(X, Y), method="loo")
    assert result.fold_scores is None
    assert result.score == pytest.approx(reference.fold_scores(X, Y, result.folds).mean(), 1e-12)


def test_subsets_keep_the_order_given(unjoined):
    source = load(pairs(X, Y), Roles(None), DataRequirements([None], "numbers")).source
    rows, cells = np.array([200, 3, 3, 239, 0, 71, 200]), np.arange(240) % 3

    def listed(table, cells):
        places = table.offset + np.arange(table.n_rows)
        return [np.c_[places, cells, table.read_features(0, table.n_rows)]]

    inner = source.where(cells, np.array([True, False, True, False]))
    for part, values in [
        (source.take(rows), X[rows]),
        (source.take(np.sort(rows)), X[np.sort(rows)]),
        (source.take(rows).take(np.array([5, 0])).select([2]), X[[71, 200], 2:]),
        (inner.select([0, 2]).select([1]).take(np.array([150, 1])), X[cells != 1][[150, 1], 2:]),
    ]:
        places = np.arange(len(values))
        found = np.vstack(part.reduce(listed, list.__add__, -places))
        np.testing.assert_array_equal(found, np.c_[places, -places, values])


def test_merges_form_a_balanced_tree():
    assert merge_pairwise("abcdefg", lambda a, b: f"({a}{b})") == "(((ab)(cd))((ef)g))"


def test_one_pass_is_enough_when_the_rows_are_counted():
    X, y = reference.make_data(50_000, 2)
    starts = []

    def make_chunks():
        for start in range(0, 50_000, 10_000):
            starts.append(start)
            yield X[start : start + 10_000], y[start : start + 10_000]

    fastcv.cross_validate(fastcv.Stream(make_chunks, 50_000))
    assert [start for start in starts if start] == [10_000, 20_000, 30_000, 40_000]


def test_memory_does_not_grow_with_the_rows():
    X, y = reference.make_data(20_000, 5)
    rows = fastcv.Stream(lambda: itertools.repeat((X, y), 200), 4_000_000)
    fastcv.cross_validate(pairs(X, y, [0, 20_000]), method="loo")
    for method in ("kfold", "loo"):
        fastcv.cross_validate(rows, method=method)
        tracemalloc.start()
        fastcv.cross_validate(rows, method=method)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 4_000_000  # A byte per row.


def test_memory_maps_are_read_in_place(tmp_path):
    X, y = reference.make_data(100_000, 20)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(fastcv.cross_validate(mapped, y), fastcv.cross_validate(X, y))
    assert np.shares_memory(
        load(mapped, Roles(y), DataRequirements([None], "numbers")).source.features[0], mapped
    )


def one_value_changed(X):
    X = X.copy()
    X[200, 1] = np.nextafter(X[200, 1], 9)
    return X


@pytest.mark.parametrize(
    "change",
    [one_value_changed, lambda X: X[:200], lambda X: X[np.r_[:238, 239, 238]], np.negative],
)
def test_a_source_that_changes_is_an_error(unjoined, change):
    calls = itertools.count()

    def make_chunks():
        values = X if next(calls) < 2 else change(X)
        return [(values[:100], np.ones(100)), (values[100:], np.ones(len(values) - 100))]

    with pytest.raises(ValueError, match="changed between passes"):
        fastcv.cross_validate(fastcv.Stream(make_chunks))


def test_a_spent_iterator_is_an_error(unjoined):
    chunks = iter([(X[:120], Y[:120]), (X[120:], Y[120:])])
    with pytest.raises(ValueError, match="changed between passes"):
        fastcv.cross_validate(fastcv.Stream(lambda: chunks))


def test_passes_may_cut_the_same_rows_differently(unjoined):
    counts = itertools.count(2)

    def make_chunks():
        return ((X[rows], Y[rows]) for rows in np.array_split(np.arange(240), next(counts)))

    result = fastcv.cross_validate(fastcv.Stream(make_chunks), metric="mae")
    assert_same(result, fastcv.cross_validate(X, Y, metric="mae"))


@pytest.mark.parametrize("n_rows", [160, 239, 241])
@pytest.mark.parametrize("n_columns", [3, 300])
def test_a_wrong_count_is_an_error(unjoined, n_rows, n_columns):
    X, y = reference.make_data(240, n_columns)
    with pytest.raises(ValueError, match=f"n_rows={n_rows}, but make_chunks gave"):
        fastcv.cross_validate(pairs(X, y, n_rows=n_rows))


def frame_of(**columns):
    return pd.DataFrame({"y": [1.0, 2.0, 4.0], **columns})


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "X has 0 rows"),
        ([(X, Y), (X[:, :2], Y)], "row 240 of the data: X has 2 columns"),
        ([(X[:9], Y[:8]), (X[9:], Y[8:])], "y has 8 rows, but X has 9"),
        ([(X, Y), (X, np.where(np.arange(240) % 100 == 5, np.nan, Y))], "row 245, the first of 3"),
        ([(X, Y, Y)], r"a chunk is an \(X, y\) pair or a frame"),
        ([X], "y is missing"),
        ([frame_of(a=1), frame_of(b=1)], "same columns"),
        ([frame_of(a=1), frame_of(a=["1", "?", "2"])], r"'a' mixes.*'\?' in row 4"),
        ([frame_of(a="u"), frame_of(a=np.nan)], "'a' has no value in row 3, the first of 3"),
        ([frame_of(a=list("uvw")), frame_of(a=list("xyz"))], "'a' looks like a name or an id"),
    ],
)
def test_bad_chunks(chunks, message):
    y = "y" if chunks and isinstance(chunks[0], pd.DataFrame) else None
    with pytest.raises((ValueError, TypeError), match=message):
        fastcv.cross_validate(fastcv.Stream(lambda: chunks), y, n_splits=2)


def test_requests_that_a_stream_cannot_serve():
    with pytest.raises(TypeError, match="must be a function"):
        fastcv.Stream(iter([]))
    with pytest.raises(TypeError, match="need X in memory"):
        fastcv.cross_validate(pairs(X, Y), model=DecisionTreeRegressor())
    with pytest.raises(ValueError, match="Leave y out"):
        fastcv.cross_validate(pairs(X, Y), Y)
    with pytest.raises(TypeError, match="X is not a data frame"):
        fastcv.cross_validate(pairs(X, Y), groups="site")
