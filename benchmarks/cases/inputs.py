"""Sparse matrices, files, streams, Dask and whole processes."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse

import fastcv
from benchmarks import peers
from benchmarks.case import Case, regression, size

SCRATCH = tempfile.TemporaryDirectory()
_SMALL = "import numpy as np; X = np.sin(np.arange(500.0) ** 2).reshape(100, 5); y = X[:, 0] ** 3\n"
FASTCV_SCRIPT = _SMALL + (
    "import fastcv\nprint(fastcv.cross_validate(X, y, cv=fastcv.KFold(10)).score)"
)
_SKLEARN_IMPORTS = (
    "from sklearn.linear_model import LinearRegression, RidgeCV\n"
    "from sklearn.model_selection import cross_val_score\n"
)


def output_of(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, text=True, **options).stdout


def new_process():
    compileall.compile_dir(Path(fastcv.__file__).parent, quiet=1)  # As an install would.
    score = (
        "mse = 'neg_mean_squared_error'\n"
        "print(-cross_val_score(LinearRegression(), X, y, cv=10, scoring=mse).mean())"
    )
    scripts = (FASTCV_SCRIPT, _SMALL + _SKLEARN_IMPORTS + score)
    return [lambda script=script: float(output_of("-c", script)) for script in scripts]


def command_line(n_rows):
    (X, y), path = regression(n_rows, 13), Path(SCRATCH.name, "rows.csv")
    pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y.round(5)).to_csv(path, index=False)
    options = ("--target", "y", "--model", "ridge", "--alpha", "1", "--method", "loo", "--json")
    script = _SKLEARN_IMPORTS + (
        "import sys, pandas; X = pandas.read_csv(sys.argv[1], engine='pyarrow'); y = X.pop('y')\n"
        "print(-RidgeCV([1.0]).fit(X, y).best_score_)"
    )
    return [
        lambda: json.loads(output_of("-m", "fastcv", path, *options))["score"],
        lambda: float(output_of("-c", script, path)),
    ]


def wide_file(n_columns):
    def command(width):
        (X, y), path = regression(60, width), Path(SCRATCH.name, f"columns_{width}.csv")
        pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y.round(5)).to_csv(path, index=False)
        return partial(output_of, "-m", "fastcv", path, "--target", "y")

    return [command(n_columns), command(5)]


def sparse_matrix(n_columns, density):
    X = sparse.random_array((200_000, n_columns), density=density, format="csr", rng=0)
    y = X @ np.arange(n_columns) / n_columns + regression(200_000, 1)[1]
    tests = peers.tests_of(fastcv.make_folds(len(y)))

    def scipy_products():
        rows = sparse.hstack([np.ones((len(y), 1)), X, y[:, None]], format="csr")
        return peers.leave_cells_out(np.array([(rows[t].T @ rows[t]).toarray() for t in tests]))

    return [lambda: fastcv.cross_validate(X, y).fold_scores, scipy_products]


def out_of_core(as_stream):
    X, y = regression(10**7, 7)
    np.save(path := Path(SCRATCH.name, "rows.npy"), X)
    X, folds = np.load(path, mmap_mode="r"), fastcv.make_folds(len(y))
    spans, labels = [slice(at, at + 100_000) for at in range(0, len(y), 100_000)], folds.labels[0]
    stream = fastcv.Stream(lambda: ((X[rows], y[rows]) for rows in spans), len(y))

    def numpy_chunks():
        def products(rows):
            cells = (np.flatnonzero(labels[rows] == fold) for fold in range(10))
            return np.array(list(peers.cell_products(X[rows], y[rows], cells, np.zeros(9))))

        return peers.leave_cells_out(sum(map(products, spans)))

    data = (stream,) if as_stream else (X, y)
    return [lambda: fastcv.cross_validate(*data).fold_scores, numpy_chunks]


@cache
def _cluster():
    from distributed import Client

    with mock.patch.dict(os.environ):  # What it sets would hold later cases' peers to one thread.
        return Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")


def dask_arrays():
    import dask
    import dask.array as da

    _cluster()
    X, y = regression(2 * 10**6, 20)
    labels = fastcv.make_folds(len(y)).labels[0]
    chunked = (da.from_array(each, chunks=(250_000, -1)[: each.ndim]) for each in (X, y, labels))
    with warnings.catch_warnings(action="ignore"):  # About the size of this one upload.
        X, y, labels = dask.persist(*chunked)

    def least_squares_per_fold():
        design, scores = da.concatenate([da.ones_like(y)[:, None], X], axis=1).rechunk({1: -1}), []
        for fold in range(10):
            is_train = labels != fold  # Zeroed rows keep the chunks' sizes known, as lstsq needs.
            coef = da.linalg.lstsq(design * is_train[:, None], y * is_train)[0]
            scores.append(((y - design @ coef)[~is_train] ** 2).mean())
        return dask.compute(*scores)

    def cross_products():
        blocks = zip(*(each.to_delayed().ravel() for each in (X, y, labels)), strict=True)
        parts = [dask.delayed(_block_products)(*block) for block in blocks]
        return peers.leave_cells_out(sum(dask.compute(*parts)))

    return [lambda: fastcv.cross_validate(X, y).fold_scores, least_squares_per_fold, cross_products]


def _block_products(X, y, labels):
    cells = (np.flatnonzero(labels == fold) for fold in range(10))
    return np.array(list(peers.cell_products(X, y, cells, np.zeros(X.shape[1] + 2))))


def _case(name, build, peer, target=None, **others):
    return Case("Inputs and entry points", name, build, (peer,), target, **others)


CASES = [
    _case("a new process imports and answers", new_process, "scikit-learn", 2),
    *(
        _case(
            f"command line, LOO, CSV of {size(n, 14)}",
            partial(command_line, n),
            "pandas and RidgeCV",
        )
        for n in (1000, 10**6)
    ),
    *(
        _case(f"command line, CSV of {size(60, p)}", partial(wide_file, p), "60 × 5", 2, cost=True)
        for p in (1500, 5000)
    ),
    _case("sparse, 200k × 97, 10% filled", partial(sparse_matrix, 97, 0.1), "SciPy"),
    _case("sparse, 200k × 1,000, 0.5% filled", partial(sparse_matrix, 1000, 0.005), "SciPy"),
    _case("`np.memmap`, 10M × 7", partial(out_of_core, False), "NumPy", shape=(10**7, 7, 1)),
    _case("`Stream`, 10M × 7", partial(out_of_core, True), "NumPy", shape=(10**7, 7, 1)),
    Case(
        "Inputs and entry points",
        "Dask cluster, 2M × 20",
        dask_arrays,
        ("dask.array.linalg.lstsq", "NumPy on each block"),
        10,
        ("dask.array.linalg.lstsq",),
    ),
]
