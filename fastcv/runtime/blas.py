"""SciPy's BLAS and LAPACK for kernels, and the hold that keeps them on one thread.

The routines take their Fortran arguments in order, scalars by value. To Fortran a row-major upper
triangle is a lower one. LAPACK routines return ``info`` in place of taking it.
"""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from fastcv.runtime.compile import intrinsic
from fastcv.runtime.memory import INT32

Result = TypeVar("Result")

LEFT = LOWER = np.uint8(ord("L"))
NO = np.uint8(ord("N"))
YES = np.uint8(ord("T"))
VECTORS = np.uint8(ord("V"))
INDICES = np.uint8(ord("I"))
UNSHARED_WIDTH = 32  # BLAS starts no threads for a solve on matrices up to this size.


def _bind(library: str, name: str) -> Any:
    # A named symbol, unlike an address, can be cached.
    symbol = f"fastcv_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def routine(typing: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            pointers = []
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True):
                if kind == types.int64:
                    value = builder.trunc(value, INT32)
                if not isinstance(kind, types.CPointer):
                    value = cgutils.alloca_once_value(builder, value)
                pointers.append(builder.bitcast(value, cgutils.voidptr_t))
            info = cgutils.alloca_once_value(builder, INT32(0))
            if library == "lapack":
                pointers.append(builder.bitcast(info, cgutils.voidptr_t))
            shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
            return builder.load(info)

        return types.int32(types.StarArgTuple.from_types(kinds)), generate

    return routine


dgemm, dgemv, dsyrk, dtrmm, dtrsm = (
    _bind("blas", name) for name in ("dgemm", "dgemv", "dsyrk", "dtrmm", "dtrsm")
)
dormtr, dpotrf, dpstrf, dptsv, dsyevr, dsytrd, dtrtri = (
    _bind("lapack", name)
    for name in ("dormtr", "dpotrf", "dpstrf", "dptsv", "dsyevr", "dsytrd", "dtrtri")
)


_Counts = list[tuple[Any, int]]  # Libraries, each with a number of threads.


class _SingleThreadedBlas:
    """Holds BLAS to one thread.

    Most libraries have one limit for the process, which the last holder restores. MKL, and OpenBLAS
    on OpenMP, have one for each thread, which that thread must set and restore.
    """

    def __init__(self) -> None:
        self._empty_block: Any = None
        self._shared: list[Any] = []
        self._per_thread: list[Any] = []
        self._saved: _Counts = []
        self._saved_by_thread: dict[int, list[_Counts]] = {}  # One for each hold that is open.
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._empty_block is None:
                self._find_libraries()
            if not self._saved_by_thread:
                self._saved = self._limit(self._shared)
            holds = self._saved_by_thread.setdefault(threading.get_ident(), [])
            holds.append(self._limit(self._per_thread))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            holds = self._saved_by_thread[threading.get_ident()]
            self._restore(holds.pop())
            if not holds:
                del self._saved_by_thread[threading.get_ident()]
            if not self._saved_by_thread:
                self._restore(self._saved)

    def in_worker(self, work: Callable[[], Result]) -> Result:
        """Run ``work`` on a thread that does not inherit a holder's own limits."""
        saved = self._limit(self._per_thread)
        try:
            return work()
        finally:
            self._restore(saved)

    def forget_holders(self) -> None:
        """After a fork the other threads are gone, and would never let go."""
        own = threading.get_ident()
        holds = self._saved_by_thread.get(own)
        self._lock, self._saved_by_thread = threading.Lock(), {own: holds} if holds else {}
        if not holds:
            self._restore(self._saved)

    def _find_libraries(self) -> None:
        from threadpoolctl import ThreadpoolController

        controller = ThreadpoolController()
        # The thread that sets OpenBLAS's limit locks all others out of it, until it leaves its
        # outermost ``limit`` block. So limits are set inside one that does nothing else.
        self._empty_block = controller.select(user_api=[]).limit()
        for library in controller.select(user_api="blas").lib_controllers:
            name, layer = library.internal_api, getattr(library, "threading_layer", None)
            is_per_thread = name == "mkl" or (name, layer) == ("openblas", "openmp")
            (self._per_thread if is_per_thread else self._shared).append(library)

    def _limit(self, libraries: list[Any]) -> _Counts:
        """Set libraries to one thread. Returns those that this changed, and what they had."""
        if not libraries:
            return []
        saved = []
        with self._empty_block:
            for library in libraries:
                if (count := library.get_num_threads()) != 1:
                    library.set_num_threads(1)
                    if library.get_num_threads() == 1:
                        saved.append((library, count))
        return saved

    def _restore(self, saved: _Counts) -> None:
        """A limit that the program has set meanwhile stays."""
        if not saved:
            return
        with self._empty_block:
            for library, count in saved:
                if library.get_num_threads() == 1:
                    library.set_num_threads(count)
        saved.clear()


single_threaded_blas = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.forget_holders)
