"""Record the machine beside the timings."""

import time
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_info

from fastcv.runtime.simd import LANES
from fastcv.runtime.threads import team_size

PACKAGES = (
    "numpy",
    "numba",
    "scipy",
    "scikit-learn",
    "cvmatrix",
    "himalaya",
    "ikpls",
    "dask",
    "glum",
    "mapie",
)


def _best_time(work):
    times = []
    for _ in range(10):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def pytest_benchmark_update_machine_info(config, machine_info):
    values, square = np.ones(50_000_000), np.ones((3000, 3000))
    loaded = [each for each in threadpool_info() if each["user_api"] == "blas"]
    names = {f"{each['internal_api']} {each['version']}" for each in loaded}  # NumPy's and SciPy's.
    machine_info["fastcv"] = {
        "versions": {name: version(name) for name in PACKAGES},
        "blas": f"{' and '.join(sorted(names))}, {loaded[0].get('architecture')} kernels",
        "threads": team_size(),
        "vector_bits": 64 * LANES,
        "bytes_per_second": values.nbytes / _best_time(lambda: values @ values),
        "flops": 2 * 3000**3 / _best_time(lambda: square @ square),
    }
