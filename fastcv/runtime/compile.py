"""The one place that decides how kernels are compiled and cached.

A kernel has exactly one signature, read from its annotations. Numba's cache can mix up two
signatures of one function when two processes compile at once.
"""

import functools
import gc
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar, cast, get_origin, get_type_hints

import llvmlite
import numba
import numpy as np
import scipy
from llvmlite import binding
from numba import types
from numba.core import event
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from fastcv.runtime import pipeline, progress
from fastcv.runtime.fingerprint import fingerprint

Params = ParamSpec("Params")
Result = TypeVar("Result")

# Full fastmath would delete the NaN checks.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}
_KERNEL = functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True)
_NOTICE = "fastcv is compiling, which takes a few seconds. Later runs reuse the result."
_COMPILING = threading.RLock()
_KERNELS: list[Callable[[], Any]] = []  # Each compiles one.
_CALLBACKS: list[Any] = []  # Their code is freed with them.

if hasattr(os, "register_at_fork"):
    # A child forked in mid-compile would inherit Numba's locks, held for ever.
    os.register_at_fork(
        before=_COMPILING.acquire,
        after_in_parent=_COMPILING.release,
        after_in_child=_COMPILING.release,
    )


def reads(dtype: type[np.generic], ndim: int = 1) -> Any:
    """The Numba type of a row-major array that a kernel only reads."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C", readonly=True)


def writes(dtype: type[np.generic], ndim: int = 1) -> Any:
    """The Numba type of a row-major array that a kernel writes to."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Vector: TypeAlias = Annotated[Floats, reads(np.float64)]
Matrix: TypeAlias = Annotated[Floats, reads(np.float64, 2)]
Stack: TypeAlias = Annotated[Floats, reads(np.float64, 3)]
OutVector: TypeAlias = Annotated[Floats, writes(np.float64)]
OutMatrix: TypeAlias = Annotated[Floats, writes(np.float64, 2)]
OutStack: TypeAlias = Annotated[Floats, writes(np.float64, 3)]
Labels: TypeAlias = Annotated[Ints, reads(np.int32)]
OutLabels: TypeAlias = Annotated[Ints, writes(np.int32)]
Indices: TypeAlias = Annotated[Ints, reads(np.int64)]
OutIndices: TypeAlias = Annotated[Ints, writes(np.int64)]
IndexTable: TypeAlias = Annotated[Ints, reads(np.int64, 2)]
Pointer: TypeAlias = Any  # To float64 values; exists in compiled code only.


def kernel(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Compile ``function`` on its first call, which comes from Python. It runs without the GIL."""
    compiled: Any = None

    def prepare() -> Any:
        nonlocal compiled
        with _COMPILING:
            compiled = compiled or _compile(function)
        return compiled

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (compiled or prepare())(*arguments)

    _KERNELS.append(prepare)
    return cast(Callable[Params, Result], call)


def compile_kernels() -> None:
    """Compile, or load from the cache, the kernels of every module that has been imported."""
    for prepare in _KERNELS:
        prepare()


def inner(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Let kernels call ``function``, which makes no array. Python can still call it."""
    pipeline.link_into_callers(function, _OPTIONS, allocates=False)
    return function


def inner_allocating(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Like ``inner``, but it may make and return arrays, at the cost of counting references."""
    pipeline.link_into_callers(function, _OPTIONS, allocates=True)
    return function


def inner_in_order(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Like ``inner``, but the compiler may neither reorder nor fuse the arithmetic."""
    pipeline.link_into_callers(function, {**_OPTIONS, "fastmath": False}, allocates=False)
    return function


def inner_inlined(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Like ``inner``, for a long function that is called too often to bear the cost of a call."""
    pipeline.link_into_callers(function, {**_OPTIONS, "forceinline": True}, allocates=False)
    return function


def intrinsic(typing: Callable[..., Any]) -> Any:
    """An operation for kernels that is written in LLVM IR; see ``numba.extending.intrinsic``."""
    return numba.extending.intrinsic(typing)


def callback(function: Callable[..., None], variant: str = "") -> int:
    """Compile ``function`` now, for kernels to call by the address returned."""
    with _COMPILING:
        _CALLBACKS.append(_compile(function, numba.cfunc, variant))
        return int(_CALLBACKS[-1].address)


def _compile(function: Any, decorator: Any = _KERNEL, variant: str = "") -> Any:
    hints = get_type_hints(function, include_extras=True)
    *arguments, result = map(_numba_type, hints.values())
    signature = result(*arguments)
    # Numba names cache files after the function.
    key = fingerprint(function, _toolchain())
    function.__qualname__ = f"{function.__name__}{variant}_{key}"
    build = functools.partial(decorator, signature, pipeline_class=pipeline.Pipeline, **_OPTIONS)
    # Numba makes many objects that stay, and collecting among them took a third of the loading.
    collects = gc.isenabled()
    gc.disable()
    try:
        with event.install_listener("numba:compile", _CacheMiss(function)):
            return _through_cache(build, function)
    finally:
        if collects:
            gc.enable()


def _through_cache(build: Any, function: Any) -> Any:
    """Whatever is wrong with the cache costs time, and nothing else."""
    try:
        return build(cache=True)(function)
    except NumbaError:
        raise
    except Exception:  # A damaged pickle can raise nearly anything.
        with suppress(RuntimeError, OSError):  # No folder is writable, or the disk is full.
            numba.njit(cache=True)(function).recompile()  # This empties the function's index.
            return build(cache=True)(function)
        return build(cache=False)(function)


class _CacheMiss(event.Listener):  # type: ignore[misc]
    """Tells the user when a function has to be compiled after all."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self._function:
            progress.say_once(_NOTICE)

    def on_end(self, ended: Any) -> None:
        pass


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return types.Tuple([_numba_type(each) for each in hint.__args__])
    return _SCALARS.get(hint) or hint.__metadata__[0]


@functools.cache
def _toolchain() -> str:
    """A digest of what all kernels depend on: the compiler, its options and the CPU."""
    versions = [package.__version__ for package in (numba, llvmlite, np, scipy)]
    sources = [Path(path).read_bytes() for path in (__file__, pipeline.__file__)]
    return fingerprint(versions, sources, cpu_features())


@functools.cache
def cpu_features() -> str:
    """The instruction sets that Numba compiles for, such as ``"+avx2,-avx512f"``."""
    chosen = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)
