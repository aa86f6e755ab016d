"""Share work among threads, safely inside any host program.

Numba's own ``parallel=True`` dies after ``fork`` or under concurrent callers, so kernels release
the GIL and run on this pool. Results always come back in the order of the tasks, so that the
number of threads never changes a sum.
"""

import concurrent.futures
import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

from fastcv.errors import InputError
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.limits import count_cores, default_threads

Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_THREADS = 256
SPLIT_WORK = 12_000_000  # Less than about 0.2 ms is quicker done than shared.
_BLOCK_WORK, _LONG_BLOCK_WORK = 30_000_000, 240_000_000
_ENOUGH_BLOCKS = 64  # Each holds the GIL for a moment, so past this many they grow instead.


@dataclass(slots=True)
class _Team:
    """The threads that one piece of work may use, and whether it has been given up."""

    size: int
    parent: "_Team | None" = None
    abandoned: bool = field(default=False)


class _Abandoned(BaseException):
    """Unwinds a worker whose result nobody waits for."""


_team: contextvars.ContextVar[_Team | None] = contextvars.ContextVar("team", default=None)


@functools.cache
def _pool() -> concurrent.futures.Executor:
    # Even importing the class fails once the main thread has ended.
    return concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="fastcv")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def count_jobs(n_jobs: int) -> int:
    """The number of workers that ``n_jobs`` asks for; -1 is all cores, -2 all but one."""
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise InputError(f"n_jobs={n_jobs!r} must be a positive integer, or -1 for all cores.")
    return max(1, count_cores() + 1 + n_jobs) if n_jobs < 0 else min(n_jobs, _MAX_THREADS)


def team_size() -> int:
    """How many threads the current work may use."""
    team = _team.get()
    return default_threads() if team is None else team.size


def with_threads(size: int, work: Callable[[], Result]) -> Result:
    """Run ``work`` with at most ``size`` threads."""
    token = _team.set(_Team(size, _team.get()))
    try:
        return work()
    finally:
        _team.reset(token)


def checkpoint() -> None:
    """Stop here if the caller has gone, after an error or Ctrl-C."""
    team = _team.get()
    while team is not None:
        if team.abandoned:
            raise _Abandoned
        team = team.parent


def _submit(team: _Team, work: Callable[[], Result]) -> Future[Result]:
    """Start ``work`` on the pool. If no thread can be had, the future comes back cancelled."""
    context = contextvars.copy_context()
    context.run(_team.set, team)
    future: Future[Result] = Future()
    pending = [work]

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(single_threaded_blas.in_worker, pending.pop()))
            except BaseException as error:
                future.set_exception(error)

    try:
        _pool().submit(run)
    except RuntimeError:  # The main thread has ended, or the system has no room for another.
        if future.cancel():  # The pool may have queued it all the same.
            pending.clear()
    return future


def interruptibly(work: Callable[[], Result]) -> Result:
    """Run ``work`` on another thread, so that Ctrl-C need not wait for a long LAPACK call."""
    team = _Team(team_size(), _team.get())
    try:
        future = _submit(team, work)
        return work() if future.cancelled() else future.result()
    finally:
        team.abandoned = True


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """``[work(task) for task in tasks]``, on all of the team's threads."""
    if len(tasks) == 1:
        checkpoint()
        return [work(tasks[0])]
    results: list[Result] = []
    parallel_each(work, tasks, results.append)
    return results


def parallel_each(
    work: Callable[[Task], Result], tasks: Sequence[Task], collect: Callable[[Result], Any]
) -> None:
    """Hand each task's result to ``collect``, one at a time and in order, as soon as possible."""
    size = 1 if len(tasks) < 2 else min(team_size(), len(tasks))
    if size == 1:
        for task in tasks:
            checkpoint()
            collect(work(task))
        return

    team = _Team(max(1, team_size() // size), _team.get())
    tickets = itertools.count()
    waiting: dict[int, Result] = {}
    collected = 0
    lock = threading.Lock()
    errors: dict[int, Exception] = {}

    def take_tasks() -> None:
        nonlocal collected
        while not errors and (ticket := next(tickets)) < len(tasks):
            checkpoint()
            try:
                result = work(tasks[ticket])
            except Exception as error:
                errors[ticket] = error
                return
            with lock:
                waiting[ticket] = result
                while collected in waiting:
                    collect(waiting.pop(collected))
                    collected += 1

    token = _team.set(team)
    try:
        helpers = [_submit(team, take_tasks) for _ in range(size - 1)]
        take_tasks()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        team.abandoned = True
        _team.reset(token)
    if errors:
        raise errors[min(errors)]  # The same error as with one thread.


def cut_rows(n_rows: int, work_per_row: int, at_least: int = 1) -> list[tuple[int, int]]:
    """Equal blocks of rows, each worth a hand-off. ``work_per_row`` counts multiply-adds.

    Unless they are single rows, their number is a power of two, which common thread counts divide.
    It depends on nothing but the arguments.
    """
    work = n_rows * work_per_row
    if work < SPLIT_WORK:
        return [(0, n_rows)]
    wanted = max(2, min(work // _BLOCK_WORK, _ENOUGH_BLOCKS), work // _LONG_BLOCK_WORK)
    wanted = min(wanted, max(1, n_rows // at_least))
    n_blocks = n_rows if wanted == n_rows else 1 << (wanted.bit_length() - 1)
    return list(itertools.pairwise(n_rows * i // n_blocks for i in range(n_blocks + 1)))


def parallel_reduce(
    work: Callable[[Task], Result], tasks: Sequence[Task], merge: Callable[[Result, Result], Result]
) -> Result:
    """Merge the tasks' results from left to right."""
    if len(tasks) == 1:
        return work(tasks[0])
    total: list[Result] = []

    def collect(result: Result) -> None:
        total.append(merge(total.pop(), result) if total else result)

    parallel_each(work, tasks, collect)
    return total[0]
