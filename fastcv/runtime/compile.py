"""The one place that decides how kernels are compiled and cached.

A kernel has exactly one signature, read from its annotations. Numba's cache can mix up two
signatures of one function when two processes compile at once.
"""

import functools
import gc
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar, cast, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

Params = ParamSpec("Params")
Result = TypeVar("Result")

# Full fastmath would delete the NaN checks.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.void}
_KERNEL = functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True)
_COMPILING = threading.RLock()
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
    """Compile ``function`` on its first call. It runs without the GIL, and kernels may call it."""
    compiled: Any = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _COMPILING:
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    overload(call, jit_options=_OPTIONS, strict=False)(lambda *_: function)
    return cast(Callable[Params, Result], call)


def inner(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Let kernels call ``function``. From Python it stays a plain function."""
    return cast(Callable[Params, Result], register_jitable(**_OPTIONS)(function))


def inner_in_order(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Like ``inner``, but the compiler may neither reorder nor fuse the arithmetic."""
    options = {**_OPTIONS, "fastmath": False}
    return cast(Callable[Params, Result], register_jitable(**options)(function))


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
    # Numba names cache files after the function, and notices changes to its own file only.
    function.__qualname__ = f"{function.__name__}{variant}_{_fingerprint()}"
    build = functools.partial(decorator, result(*arguments), **_OPTIONS)
    # Numba makes many objects that stay, and collecting among them took a third of the loading.
    collects = gc.isenabled()
    gc.disable()
    try:
        return build(cache=True)(function)
    except (RuntimeError, OSError):  # No cache folder is writable.
        return build(cache=False)(function)
    finally:
        if collects:
            gc.enable()


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return types.Tuple([_numba_type(each) for each in hint.__args__])
    return _SCALARS.get(hint) or hint.__metadata__[0]


@functools.cache
def _fingerprint() -> str:
    """A digest of all that compiled code depends on: the sources that hold any, and the CPU."""
    digest = hashlib.sha256(f"{numba.__version__} {cpu_features()}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if any(mark in source for mark in (b"@kernel", b"@inner", b"@intrinsic", b"callback(")):
            digest.update(source)
    return digest.hexdigest()[:12]


@functools.cache
def cpu_features() -> str:
    """The instruction sets that Numba compiles for, such as ``"+avx2,-avx512f"``."""
    chosen = numba.config.CPU_FEATURES
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)
