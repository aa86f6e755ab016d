"""Measure memory, and add it to the page of figures: ``python -m benchmarks.memory``."""

import resource
import sys
import tempfile
import time
import tracemalloc

import numpy as np

import fastcv
from benchmarks.case import regression
from benchmarks.pages import DOCS, fill, table

CHUNK_SHAPE, CHUNKS_IN_FILE, N_READS = (100_000, 21), 10, 50


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def stream_row():
    """First, while the process's peak is still its own."""
    random, buffer = np.random.default_rng(0), np.empty(CHUNK_SHAPE)
    with tempfile.TemporaryFile() as file:
        for _ in range(CHUNKS_IN_FILE):
            file.write(random.standard_normal(out=buffer))

        def make_chunks():
            for _ in range(N_READS):
                file.seek(0)
                while file.readinto(buffer):
                    yield buffer[:, :-1], buffer[:, -1]

        stream = fastcv.Stream(make_chunks, len(buffer) * CHUNKS_IN_FILE * N_READS)
        call = min(seconds(lambda: fastcv.cross_validate(stream)) for _ in range(2))
        reading = seconds(lambda: sum(1 for _ in make_chunks()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    name = f"10-fold on a `Stream` of 50M × 20: a cached file of 1M rows, read {N_READS} times"
    return [
        name,
        f"{peak / 1e6:.0f} MB for the whole process",
        f"{call:.2f} s, of which reading {reading:.2f} s",
    ]


def array_row(name, method):
    X, y = regression(10**6, 50)
    fastcv.cross_validate(X, y, method=method)
    tracemalloc.start()
    fastcv.cross_validate(X, y, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{name}, 1M × 50", f"{peak / 1e6:.0f} MB allocated, {peak / X.nbytes:.1%} of X", ""]


if __name__ == "__main__":
    rows = [stream_row(), array_row("10-fold", "kfold"), array_row("LOO", "loo")]
    fill(DOCS / "benchmarks.md", "memory", table(["case", "peak memory", "time"], rows))
