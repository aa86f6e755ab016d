import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastcv
from tests import reference
from tests.data.cases import COLUMNS, REQUESTS, X, Y, assert_same, check_request


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client):
        yield


def partitioned(frame):
    return dd.from_pandas(frame, npartitions=3)


@pytest.mark.parametrize("name", REQUESTS)
def test_frames_give_the_results_of_arrays(name):
    check_request(name, partitioned)


@pytest.mark.parametrize(
    "name", ["function", "loo", "times", "weights", "nested", "bootstrap", "auc"]
)
def test_frames_on_worker_processes(on_cluster, name):
    check_request(name, partitioned)


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_the_stable_route_on_worker_processes(on_cluster, method):
    values = np.c_[X, X[:, 0] + 1e-7 * np.sin(np.arange(240)), np.arange(240) == 100]
    result = fastcv.cross_validate(da.from_array(values, (50, 2)), Y, method=method)
    assert result.score == pytest.approx(
        fastcv.cross_validate(values, Y, method=method).score, 1e-7
    )


def test_dummies_keep_the_fast_route_on_worker_processes(on_cluster):
    frame = partitioned(pd.DataFrame(COLUMNS)[["a", "colour", "y"]])
    assert "stable" not in repr(fastcv.cross_validate(frame, "y", method="repeated", n_repeats=2))


@pytest.mark.parametrize(
    "options", [{}, {"method": "loo"}, {"model": fastcv.Ridge([1, 1e5]), "n_splits": 2}]
)
def test_only_summaries_travel(client, options):
    random = da.random.default_rng(0)
    lazy_X = random.normal(size=(400_000, 4), chunks=(100_000, 4))
    lazy_y = lazy_X.sum(axis=1) + random.normal(size=400_000, chunks=100_000)
    received = []

    def scheduler(graph, keys, **options):
        received.append(client.get(graph, keys, **options))
        return received[-1]

    with dask.config.set(scheduler=scheduler):
        result = fastcv.cross_validate(lazy_X, lazy_y, **options)
    assert 0 < max(len(pickle.dumps(each)) for each in received) < 10_000
    expected = fastcv.cross_validate(lazy_X.compute(), lazy_y.compute(), **options)
    assert result.score == pytest.approx(expected.score, rel=1e-12)


def test_the_scheduler_changes_no_digit(client):
    lazy = da.from_array(X, 17), da.from_array(Y, 17)
    scores = []
    for scheduler in ("sync", "threads", client):
        with dask.config.set(scheduler=scheduler):
            scores.append(fastcv.cross_validate(*lazy).fold_scores.tolist())
    assert scores[0] == scores[1] == scores[2]


def test_roles_are_aligned_with_the_blocks_of_X():
    groups, weights = np.arange(240) % 11, COLUMNS["w"]
    result = fastcv.cross_validate(
        da.from_array(X, ((0, 100, 1, 139), 2)),
        da.from_array(Y, 77),
        groups=da.from_array(groups, 13),
        sample_weight=weights,
    )
    assert result.folds == fastcv.make_folds(240, groups=groups)
    expected = reference.fold_scores(X, Y, result.folds, weights)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-10)


def test_blocks_of_unknown_size(tmp_path):
    partitioned(pd.DataFrame(COLUMNS)).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame, kept = frame[frame["a"] > X[0, 0]], X[:, 0] > X[0, 0]
    expected = fastcv.cross_validate(X[kept], Y[kept])
    features, y = frame[["a", "b", "c"]], frame["y"]
    assert_same(fastcv.cross_validate(features, y), expected)
    assert_same(fastcv.cross_validate(features.to_dask_array(), y.to_dask_array()), expected)
    assert_same(fastcv.cross_validate(frame[["a", "b", "c", "y"]], "y"), expected)


def test_mismatched_collections():
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="y has 239 rows, but X has 240"):
        fastcv.cross_validate(da.from_array(X, 50), da.from_array(Y[1:], 50))
    with pytest.raises(ValueError, match="y has 2 partitions, but X has 3"):
        fastcv.cross_validate(partitioned(frame), dd.from_pandas(pd.Series(Y), npartitions=2))
    with pytest.raises(ValueError, match="index of y has 1 where that of X has 0"):
        fastcv.cross_validate(partitioned(frame), partitioned(pd.Series(Y, np.arange(1, 241))))
    with pytest.raises(TypeError, match="one or two dimensions"):
        fastcv.cross_validate(da.ones((240, 2, 2)), Y)


def test_errors_from_workers_keep_their_words(on_cluster):
    frame = pd.DataFrame({"y": Y, "a": np.where(np.arange(240) % 100 == 90, np.nan, X[:, 0])})
    with pytest.raises(ValueError, match="NaN in row 90, column 'a', the first of 2"):
        fastcv.cross_validate(partitioned(frame), "y")
    with pytest.raises(ValueError, match="Column 'day' holds dates"):
        fastcv.cross_validate(partitioned(frame.assign(day=COLUMNS["day"])), "y")


def test_blocks_that_change_are_an_error():
    unseeded = da.from_array(X, 80).map_blocks(lambda b: np.random.default_rng().permutation(b))
    with pytest.raises(ValueError, match="changed between passes"):
        fastcv.cross_validate(unseeded, Y)
