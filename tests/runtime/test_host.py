"""fastcv as a guest in another program."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastcv
from fastcv import Ridge, cross_validate, select
from fastcv.runtime import threads
from tests import reference

X, y = reference.make_data(40_000, 40)
SMALL_JOB = """
import numpy as np, fastcv
X = np.arange(24.0).reshape(12, 2) ** [1, 2]
print(fastcv.cross_validate(X, np.arange(12) % 5, n_splits=3).score)
"""


def python(code, **options):
    environment = {**os.environ, **options.pop("env", {})}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **options)


def output_of(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0
    return output


def small_answer():
    X, y = np.arange(24.0).reshape(12, 2) ** [1, 2], np.arange(12) % 5
    return pytest.approx(reference.fold_scores(X, y, fastcv.make_folds(12, n_splits=3)).mean())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200_000, 20), {}),
        ((200_000, 20), {"method": "loo"}),
        ((200_000, 20), {"method": "stratified", "metric": "mae"}),
        ((200_000, 20), {"n_splits": 500}),
        ((200_000, 20), {"n_splits": 20_000}),
        ((3_000, 300), {}),
        ((3_000, 300), {"method": "loo"}),
        ((200, 30_000), {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_hard", [False, True])
def test_any_number_of_threads_gives_the_same_bits(shape, options, is_hard):
    X, y = reference.make_data(*shape)
    if is_hard:
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]

    def outcome(n_jobs):
        result = cross_validate(X, y, n_jobs=n_jobs, **options)
        path = select(X, y, Ridge([0.1, 1e3]), n_jobs=n_jobs, **options)
        arrays = (result.fold_scores, result.coef, path.scores, path.std_errors)
        return result.score, result.std_error, *(each.tobytes() for each in arrays)

    assert outcome(1) == outcome(2) == outcome(7)


def test_eight_threads_at_once():
    def work(seed):
        method = ("kfold", "loo")[seed % 2]
        return cross_validate(X, y + seed * X[:, 0] ** 2, method=method, random_state=seed).score

    before = threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == list(map(work, range(32)))
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_child_processes(start):
    expected = cross_validate(X, y).score
    with multiprocessing.get_context(start).Pool(2) as pool:
        results = pool.starmap_async(cross_validate, [(X, y)] * 2).get(timeout=600)
    assert [result.score for result in results] == [expected] * 2


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_inside_joblib(backend):
    results = joblib.Parallel(2, backend)(joblib.delayed(cross_validate)(X, y) for _ in range(3))
    assert {result.score for result in results} == {cross_validate(X, y).score}


def test_global_settings_are_left_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with threadpool_limits(3):
        before = threadpool_info()
        cross_validate(X, y, random_state=None)
        with pytest.raises(ValueError, match="NaN"):
            cross_validate(X, y * np.nan)
        assert threadpool_info() == before
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("n_columns", [60, 900])
def test_ctrl_c_stops_a_call_and_the_next_one_works(n_columns):
    expected, before = cross_validate(X, y).score, threadpool_info()
    rows = np.lib.stride_tricks.sliding_window_view(np.resize(X, 20_000_000), n_columns)
    main = threading.main_thread().ident
    timer = threading.Timer(0.5, signal.pthread_kill, (main, signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):  # Left alone, this would take many minutes.
        cross_validate(rows, rows[:, 0], n_repeats=500)
    assert threadpool_info() == before
    assert cross_validate(X, y).score == expected


def test_the_first_failing_task_is_the_one_reported():
    def work(task):
        if task >= 3:
            raise ValueError(f"task {task}")

    with pytest.raises(ValueError, match="task 3"):
        threads.with_threads(8, lambda: threads.parallel_map(work, range(100)))


@pytest.fixture
def package_copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastcv.__file__).parent, tmp_path / "fastcv", ignore=ignore)
    return tmp_path


def test_no_writable_cache(package_copy):
    # Files in the folders' places block root too.
    for folder in [path.parent for path in package_copy.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = str(package_copy / "fastcv" / "__pycache__" / "below")
    env = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert float(output_of(python(SMALL_JOB, cwd=package_copy, env=env))) == small_answer()
    assert not list(package_copy.rglob("*.nbi"))


def test_a_cold_cache_in_several_processes_and_then_a_changed_callee(package_copy):
    options = {"cwd": package_copy, "env": {"NUMBA_CACHE_DIR": str(package_copy / "cache")}}
    for process in [python(SMALL_JOB, **options) for _ in range(3)]:
        assert float(output_of(process)) == small_answer()
    assert float(output_of(python(SMALL_JOB, **options))) == small_answer()

    # The kernels that use this intrinsic are in other files.
    source = package_copy / "fastcv" / "runtime" / "simd.py"
    source.write_text(source.read_text().replace('("fadd", "fsub"', '("fsub", "fsub"'))
    stale_check = python(SMALL_JOB, stderr=subprocess.DEVNULL, **options)
    output = stale_check.communicate(timeout=600)[0]
    assert output == "" or float(output) != small_answer()


def test_a_cpu_without_wide_vectors(tmp_path):
    env = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = "tests/engines/test_against_refits.py"
    code = (
        f"import pytest; raise SystemExit(pytest.main(['-q', '{tests}', '-k', 'widths or small']))"
    )
    assert " passed" in output_of(python(code, env=env, cwd=Path(__file__).parents[2]))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_under_a_memory_cap():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
import numpy as np, fastcv
X = np.random.default_rng(0).integers(9, size=(9000, 8000), dtype=np.int8)
try:
    fastcv.cross_validate(X, X[:, 0])
except MemoryError as error:
    print(error)
print(fastcv.cross_validate(X[:, :50], X[:, 50]).rank)
"""
    refusal, rank = output_of(python(code, env={"OPENBLAS_NUM_THREADS": "1"})).splitlines()
    assert "Summaries of 8,000 columns" in refusal
    assert rank == "50"


def test_importing_loads_no_optional_library():
    heavy = "{'sklearn', 'pandas', 'matplotlib', 'dask', 'narwhals', 'duckdb', 'tqdm', 'joblib'}"
    assert output_of(python(f"{SMALL_JOB}import sys; print(set(sys.modules) & {heavy})")).endswith(
        "set()\n"
    )
