"""fastcv as a guest in another program."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from fastcv import Ridge, cross_validate, select
from fastcv.runtime import blas, limits, threads
from fastcv.summaries.accumulate import row_effort
from tests import reference
from tests.runtime.processes import SMALL_JOB, output_of, python

X, y = reference.make_data(40_000, 40)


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


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_overlapping_calls_give_blas_back():
    # In a process of its own, since the limits that a test sets would decide who controls them.
    code = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from fastcv.runtime.blas import single_threaded_blas as hold

def show():
    print(*{each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})

def show_own_limit():
    with threadpool_limits(3):
        show()

first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
show()
first.submit(hold.__enter__).result()
second.submit(hold.__enter__).result()
first.submit(hold.__exit__).result()
second.submit(show).result()
second.submit(hold.__exit__).result()
show()
with hold:
    pass
first.submit(show_own_limit).result()
"""
    before, held, after, own = output_of(python(code)).splitlines()
    assert (held, after, own) == ("1", before, "3")


def test_a_limit_that_the_program_sets_during_a_call_stays():
    with threadpool_limits(4):
        with blas.single_threaded_blas:
            threadpool_limits(3)
        assert blas_threads() == {3}


def test_a_blas_with_a_limit_for_each_thread(monkeypatch):
    class Library(threading.local):
        internal_api, count = "mkl", 8

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    library, hold = Library(), type(blas.single_threaded_blas)()
    select = ThreadpoolController.select

    def select_library(controller, user_api):
        selection = select(controller, user_api=[])
        selection.lib_controllers = [library] if user_api == "blas" else []
        return selection

    monkeypatch.setattr(ThreadpoolController, "select", select_library)
    monkeypatch.setattr(threads, "single_threaded_blas", hold)
    with ThreadPoolExecutor(1) as other:
        with hold:
            other.submit(hold.__enter__).result()
            assert threads.interruptibly(library.get_num_threads) == 1
        assert (library.count, other.submit(library.get_num_threads).result()) == (8, 1)
        other.submit(hold.__exit__).result()
        assert other.submit(library.get_num_threads).result() == 8


@pytest.fixture
def sixteen_cores(monkeypatch, tmp_path):
    """A machine whose control groups are the files in the folder returned."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(limits, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_cpu_quotas", limits._cpu_quotas.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    (tmp_path / "own").write_text("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/job/step\n")
    for controller in ("", "cpu", "memory"):
        (tmp_path / controller / "job" / "step").mkdir(parents=True)
    return tmp_path


@pytest.mark.usefixtures("sixteen_cores")
@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), ("4,2", 4), ("99", 16), ("", 16), ("0", 16), ("many", 16)]
)
def test_the_environment_limits_the_default_threads(monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    assert threads.team_size() == expected
    assert threads.with_threads(threads.count_jobs(-1), threads.team_size) == 16


@pytest.mark.usefixtures("sixteen_cores")
@pytest.mark.parametrize(("earlier", "expected"), [("", 16), ("4", 4), ("1", 1)])
def test_what_a_dask_cluster_sets_for_its_workers_is_not_a_limit(monkeypatch, earlier, expected):
    import dask
    import distributed  # noqa: F401

    monkeypatch.setattr(limits, "_OPENMP_AT_IMPORT", earlier)
    for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
        monkeypatch.setenv(name, str(value))
    assert threads.team_size() == expected
    monkeypatch.setattr(multiprocessing, "parent_process", object)  # As in a worker.
    assert threads.team_size() == 1


@pytest.mark.parametrize("shape", [(10**7, 20), (10**6, 50), (10**9, 5)])
def test_large_passes_have_a_block_for_each_of_64_threads(shape):
    n_rows, n_columns = shape
    assert len(threads.cut_rows(n_rows, row_effort(1 + n_columns, 2 + n_columns))) % 64 == 0


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_cpu_quota_limits_the_cores(sixteen_cores, files, expected):
    for name, text in files.items():
        (sixteen_cores / name).write_text(f"{text}\n")
    assert threads.team_size() == threads.count_jobs(-1) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="There, allocation itself fails.")
@pytest.mark.parametrize("name", ["job/memory.max", "memory/job/step/memory.limit_in_bytes"])
def test_a_control_group_limits_the_memory(sixteen_cores, name):
    (sixteen_cores / name).write_text("200000000\n")
    with pytest.raises(MemoryError, match=r"may use 0\.2 GB"):
        limits.require_memory(30_000_000, "This", "")


@pytest.mark.usefixtures("sixteen_cores")
@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_do_not_each_take_every_core(backend):
    sizes = joblib.Parallel(2, backend)(joblib.delayed(threads.team_size)() for _ in range(2))
    assert max(sizes) <= max(1, joblib.cpu_count() // 2)
    assert threads.team_size() == 16


def test_a_call_from_a_thread_that_outlives_the_main_one():
    code = """
import threading

def work():
    threading.main_thread().join()
    import fastcv
    from tests import reference
    print(fastcv.cross_validate(*reference.make_data(40_000, 40), n_jobs=2).score)

threading.Thread(target=work).start()
"""
    assert float(output_of(python(code))) == cross_validate(X, y).score


def test_no_room_to_start_a_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected, calls = cross_validate(X, y).score, []
    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(threads, "_pool", lambda: pool)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            assert cross_validate(X, y, n_jobs=2).score == expected
            threads.interruptibly(lambda: calls.append("refused"))
        threads.interruptibly(lambda: calls.append("started"))
    assert calls == ["refused", "started"]  # What stayed in the queue did not run again.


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
def test_ctrl_c_stops_a_call_and_the_next_one_works(n_columns, request):
    # A job that a shell starts in the background ignores this signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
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


def test_a_plain_call_loads_no_code_for_pipelines():
    code = f"{SMALL_JOB}import sys; print('fastcv.preprocessing' in sys.modules)"
    assert output_of(python(code)).endswith("False\n")


def test_a_dense_call_loads_no_code_for_sparse_matrices():
    before = "import sys, scipy.linalg; before = set(sys.modules)\n"  # Old ones load it anyway.
    code = f"{before}{SMALL_JOB}print('scipy.sparse' in set(sys.modules) - before)"
    assert output_of(python(code)).endswith("False\n")


def test_importing_loads_no_optional_library():
    heavy = "{'sklearn', 'pandas', 'matplotlib', 'dask', 'narwhals', 'duckdb', 'tqdm', 'joblib'}"
    assert output_of(python(f"{SMALL_JOB}import sys; print(set(sys.modules) & {heavy})")).endswith(
        "set()\n"
    )
