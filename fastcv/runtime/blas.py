"""SciPy's BLAS and LAPACK for kernels, and the hold that keeps them on one thread.

The routines take their Fortran arguments in order, scalars by value. To Fortran a row-major upper
triangle is a lower one. LAPACK routines return ``info`` in place of taking it.
"""

import os
import threading
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from fastcv.runtime.compile import intrinsic
from fastcv.runtime.memory import INT32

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
dpotrf, dsyevr, dtrtri = (_bind("lapack", name) for name in ("dpotrf", "dsyevr", "dtrtri"))


class _SingleThreadedBlas:
    """Holds BLAS to one thread. The setting is process-wide, so the last holder restores it."""

    def __init__(self) -> None:
        self._libraries: list[Any] | None = None
        self._saved: list[tuple[Any, int]] = []
        self._holders = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                from threadpoolctl import ThreadpoolController

                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if self._holders == 0:
                self._saved = [(each, each.get_num_threads()) for each in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._restore()

    def _restore(self) -> None:
        for library, count in self._saved:
            library.set_num_threads(count)
        self._saved = []

    def forget_holders(self) -> None:
        """After a fork the holding threads are gone, and would never let go."""
        self._lock, self._holders = threading.Lock(), 0
        self._restore()


single_threaded_blas = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.forget_holders)
