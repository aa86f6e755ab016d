"""Hand-written parts against the library calls that they replace, on one thread.

A part stays only while it wins by a quarter.
"""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from benchmarks.case import Case, integers, regression, size
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.folds.factorize import factorize
from fastcv.runtime.blas import LEFT, LOWER, NO, dgemm, dtrmm, single_threaded_blas
from fastcv.runtime.compile import Matrix, OutMatrix, kernel
from fastcv.runtime.memory import at
from fastcv.runtime.products import multiply_tile
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import with_threads
from fastcv.summaries import accumulate

WORTH_KEEPING = 1.25
N_LABELS = 10**6
IN_REGISTERS, BY_GEMM, BY_TRMM = range(3)


def alone(work):
    def run():
        with single_threaded_blas:
            return with_threads(1, work)

    return run


def summary_of(n_rows, n_columns, factored):
    """A call for the sizes of a summary's diagonal, and the table and origin that it reads."""
    X, y = regression(n_rows, n_columns)
    table = Table([X], y[:, None])
    origin = Origin(table, n_rows)

    def diagonal():
        (matrix,) = accumulate.summarise(origin, 1, factored, table, None).matrices
        return abs(matrix.diagonal()[: origin.n_terms])

    return diagonal, table, origin


def householder(n_rows, n_columns):
    """LAPACK gets its rows already shifted, in column-major tiles that fit in cache."""
    ours, table, origin = summary_of(n_rows, n_columns, factored=True)
    width = origin.n_terms + 1
    rows = read_shifted(table, origin.shift)[:, :width]
    tiles = [np.asfortranarray(tile) for tile in np.array_split(rows, n_rows // 1000)]

    def by_tpqrt():
        factor = np.zeros((width, width), order="F")
        for tile in tiles:
            factor = lapack.dtpqrt(0, min(width, 4 if width < 64 else 16), factor, tile)[0]
        return abs(factor.diagonal()[:-1])

    def by_geqrf():
        factors = [np.triu(lapack.dgeqrf(tile, 32 * width)[0][:width]) for tile in tiles]
        return abs(lapack.dgeqrf(np.vstack(factors), 32 * width)[0].diagonal()[:-1])

    return [alone(each) for each in (ours, by_tpqrt, by_geqrf)]


def cross_products(n_rows, n_columns):
    """The same pass over the rows, with each tile multiplied in registers or handed to BLAS."""
    ours = summary_of(n_rows, n_columns, factored=False)[0]

    def by_syrk():
        with mock.patch.object(accumulate, "NARROW", 0):
            return ours()

    return [alone(ours), alone(by_syrk)]


@kernel
def _multiply(tile: Matrix, triangle: Matrix, way: int, times: int, out: OutMatrix) -> None:
    n_rows, width = tile.shape
    rows, right, product = at(tile, 0), at(triangle, 0), at(out, 0)
    for _ in range(times):
        if way == IN_REGISTERS:
            multiply_tile(product, rows, n_rows, width, right, width, width, True, 0, 0)
        elif way == BY_GEMM:
            dgemm(NO, NO, width, n_rows, width, 1.0, right, width, rows, width, 0.0, product, width)
        else:
            for i in range(n_rows * width):
                product[i] = rows[i]
            dtrmm(LEFT, LOWER, NO, NO, width, n_rows, 1.0, right, width, product, width)


def on_cache_lines(values):
    """A copy that is aligned as tiles are."""
    memory = np.empty(values.size + 8)
    copy = memory[-memory.ctypes.data % 64 // 8 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


def triangle_products(width):
    """A tile of rows times a triangle, as for leverages."""
    random = np.random.default_rng(0)
    tile = on_cache_lines(random.uniform(size=(max(32, padded(1024 // width)), width)))
    triangle, out = np.triu(random.uniform(size=(width, width))), on_cache_lines(tile)

    def multiply(way):
        _multiply(tile, triangle, way, 10**8 // (tile.size * width), out)
        return out.copy()

    return [alone(partial(multiply, way)) for way in (IN_REGISTERS, BY_GEMM, BY_TRMM)]


LABELS = {
    "small integers": lambda: integers(1000, N_LABELS),
    "scattered integers": lambda: integers(1000, N_LABELS) * 10**9,
    "distinct floats": lambda: np.random.default_rng(0).normal(size=N_LABELS),
    "text": lambda: integers(1000, N_LABELS).astype("U8"),
    "Python strings": lambda: integers(1000, N_LABELS).astype("U8").astype(object),
}


def codes(make_labels):
    labels = make_labels()
    return [
        alone(lambda: factorize(labels)[0]),
        lambda: np.unique(labels, return_inverse=True)[1],
        lambda: pd.factorize(labels, sort=True)[0],
    ]


def _cases():
    def case(name, build, *peers):
        return Case("Parts", name, build, peers, WORTH_KEEPING)

    for shape in [(10**6, 5), (200_000, 20), (50_000, 100), (10_000, 400)]:
        yield case(f"Householder, {size(*shape)}", partial(householder, *shape), "tpqrt", "geqrf")
        yield case(f"cross-products, {size(*shape)}", partial(cross_products, *shape), "syrk")
    for width in (8, 24, 104, 400):
        build = partial(triangle_products, width)
        yield case(f"rows times a triangle of {width}", build, "gemm", "trmm")
    for name, make in LABELS.items():
        title = f"factorize, {size(N_LABELS)} {name}"
        yield case(title, partial(codes, make), "np.unique", "pd.factorize")


CASES = list(_cases())
