"""What harder data, other layouts and more folds cost, against a baseline."""

import os
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastcv
from benchmarks.case import Case, integers, regression
from benchmarks.cases.inputs import FASTCV_SCRIPT, output_of

N = 10**6
TOUR_SCRIPT = f"""{FASTCV_SCRIPT}
import pandas as pd
fastcv.cross_validate(X, y, method="loo")
fastcv.cross_validate(np.tile(X, (2000, 1)), np.tile(y, 2000))
fastcv.cross_validate(X, y, fastcv.Lasso(0.01))
fastcv.cross_validate(X, y > 0, fastcv.LDA())
table = pd.DataFrame(X).add_prefix("x").assign(y=y, n=np.arange(100) % 7, kind=list("abcd") * 25)
fastcv.cross_validate(table, "y")
"""


def _with_dummies(X):
    return np.c_[X[:, :-5], np.eye(5)[integers(5, len(X))]]


def _columns(X):
    return {f"x{i}": np.ascontiguousarray(column) for i, column in enumerate(X.T)}


CHANGES = {
    "correlation 0.95": (
        lambda X: 0.05**0.5 * X + 0.95**0.5 * X.sum(1, keepdims=True) / 20**0.5,
        1.5,
    ),
    "offsets of 1e9": (lambda X: X + 1e9, 1.5),
    "a full set of dummies": (_with_dummies, 1.5),
    "the stable route": (lambda X: np.c_[X[:, 1:], X[:, 1] + 1e-9 * X[:, 0]], 5),
    "float32": (np.float32, 1.5),
    "int64": (lambda X: (100 * X).astype(np.int64), 1.5),
    "bool": (lambda X: X > 0, 1.5),
    "byte-swapped": (lambda X: X.astype(">f8"), 1.5),
    "column-major": (np.asfortranarray, 1.5),
    "every other row": (lambda X: np.repeat(X, 2, axis=0)[::2], 1.5),
    "every other column": (lambda X: np.repeat(X, 2, axis=1)[:, ::2], 1.5),
    "pandas": (lambda X: pd.DataFrame(_columns(X)), 1.5),
    "Polars": (lambda X: pl.DataFrame(_columns(X)), 1.5),
    "Arrow in 8 batches": (
        lambda X: pa.Table.from_batches(pa.table(_columns(X)).to_batches(1 << 17)),
        1.5,
    ),
    "Arrow": (lambda X: pa.table(_columns(X)), 1.5),
}


def score(*arguments, **options):
    return lambda: fastcv.cross_validate(*arguments, **options).score


def changed(change, method):
    X, y = regression(N, 20)
    return [score(change(X), y, method=method), score(X, y, method=method)]


def against(baseline, **options):
    X, y = regression(N, 20)
    baselines = {
        "X.T @ X": lambda: X.T @ X,
        "LOO": score(X, y, method="loo"),
        "10-fold": score(X, y),
    }
    return [score(X, y, **options), baselines[baseline]]


def threads():
    X, y = regression(N, 50)
    return [score(X, y, n_jobs=2), score(X, y, n_jobs=1)]


def ten_times_the_rows():
    X, y = regression(10 * N, 20)
    return [score(X, y), score(X[:N], y[:N])]


def with_empty_cache(script):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            return output_of("-c", script, env={**os.environ, "NUMBA_CACHE_DIR": empty})

    return [run]


def _cases():
    def case(name, build, baseline, most, **others):
        return Case("Costs", name, build, (baseline,), most, cost=True, **others)

    for method, label in (("kfold", "10-fold"), ("loo", "LOO")):
        for name, (change, most) in CHANGES.items():
            build = partial(changed, change, method)
            yield case(f"{label}, {name}", build, "Gaussian float64", most, quick=most == 5)
    for name, baseline, most, options in [
        ("10-fold", "X.T @ X", 1, {}),
        ("each of 100,000 groups out", "LOO", 5, {"method": "loo", "groups": integers(100_000, N)}),
        ("100,000-fold", "LOO", 5, {"n_splits": 100_000}),
        ("1,000 forecast origins", "10-fold", None, {"method": "timeseries", "n_splits": 1000}),
    ]:
        yield case(name, partial(against, baseline, **options), baseline, most)
    yield case("10M rows", ten_times_the_rows, "1M rows", 12)
    yield case("two threads, 1M × 50", threads, "one thread", 1 / 1.7)
    for name, script in [
        ("the first call ever, 100 × 5", FASTCV_SCRIPT),
        ("that, then LOO, 200k rows, a lasso, LDA and a frame", TOUR_SCRIPT),
        ("precompile()", "import fastcv; fastcv.precompile()"),
    ]:
        build = partial(with_empty_cache, script)
        yield Case("Costs", name, build, (), slow=("fastcv",), cost=True)


CASES = list(_cases())
