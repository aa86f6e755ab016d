"""Measure what threads cannot share, and add it to the page: ``python -m benchmarks.threads``.

Only a kernel that runs within a task of a parallel pass counts as shared. All other CPU time counts
as serial, whether it holds the GIL, holds a lock or just has no thread beside it. So the share is
an upper bound: it includes NumPy's loops, the waking of threads and these timers.
"""

import math
import threading
import time
from dataclasses import dataclass, field

import fastcv
from benchmarks.case import regression, size
from benchmarks.pages import DOCS, fill, table
from fastcv.runtime import compile as compiler
from fastcv.runtime import threads

SHAPES = [(10**7, 20), (10**6, 50), (10**6, 20)]
METHODS = {"10-fold": "kfold", "LOO": "loo"}
N_THREADS, N_RUNS = (16, 64), 7
DISPATCH_SECONDS = 2e-6  # Numba holds the GIL while it reads a kernel's arguments.


@dataclass
class Pass:
    n_tasks: int
    kernel_seconds: list[float] = field(default_factory=list)


passes: list[Pass] = []
current = threading.local()


def install_timers():
    """Before the first call, while no kernel has been loaded."""
    compile_kernel, parallel_each = compiler._compile, threads.parallel_each

    def compile_timed(function, *of_callback):
        compiled = compile_kernel(function, *of_callback)

        def timed(*arguments):
            start = time.thread_time()
            result = compiled(*arguments)
            if own := getattr(current, "task_of", None):
                own.kernel_seconds.append(max(0, time.thread_time() - start - DISPATCH_SECONDS))
            return result

        return compiled if of_callback else timed

    def each_timed(work, tasks, collect):
        passes.append(own := Pass(len(tasks)))

        def timed(task):
            outer = getattr(current, "task_of", None)
            current.task_of = outer or own
            result = work(task)
            current.task_of = outer
            return result

        parallel_each(timed, tasks, collect)

    compiler._compile, threads.parallel_each = compile_timed, each_timed


def measure(X, y, method, n_jobs):
    """The serial seconds, and each pass's shared seconds and tasks, in the least disturbed run."""
    runs = []
    for _ in range(N_RUNS):
        passes.clear()
        start = time.process_time()
        result = fastcv.cross_validate(X, y, method=method, n_jobs=n_jobs)
        total = time.process_time() - start
        del result  # Freeing it is no part of the call.
        shared = [(sum(each.kernel_seconds), each.n_tasks) for each in passes]
        runs.append((total - sum(seconds for seconds, _ in shared), shared))
    return min(runs)


def row(name, shape):
    X, y = regression(*shape)
    serial, shared = measure(X, y, METHODS[name], 1)
    alone = serial + sum(seconds for seconds, _ in shared)
    shares, speed_ups = [serial / alone], []
    for count in N_THREADS:
        serial, _ = measure(X, y, METHODS[name], count)
        longest = sum(seconds * math.ceil(n_tasks / count) / n_tasks for seconds, n_tasks in shared)
        shares.append(serial / alone)
        speed_ups.append(alone / (serial + longest))
    return [
        f"{name}, {size(*shape)}",
        f"{1e3 * alone:.0f} ms",
        max(shared)[1],
        "; ".join(f"{share:.1%}" for share in shares),
        "; ".join(f"{speed_up:.0f}×" for speed_up in speed_ups),
    ]


if __name__ == "__main__":
    install_timers()
    counts = " and ".join(map(str, N_THREADS))
    header = ["case", "one thread", "blocks", f"serial share with 1, {counts} threads"]
    header.append(f"estimated speed-up on {counts} cores")
    rows = [row(name, shape) for shape in SHAPES for name in METHODS]
    fill(DOCS / "benchmarks.md", "threads", table(header, rows))
