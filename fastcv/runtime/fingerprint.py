"""A digest of everything that a function's compiled code can depend on.

Numba freezes global values into the code, but notices changes to the function's own file only. So
follow each name in the function to its value, and do the same for the package's functions, classes
and modules that this reaches. An edit then recompiles only the kernels that it can affect.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite.ir
import numba
import numpy as np

_VERSIONED = {"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}
_PLAIN = (type(None), bool, int, float, str, bytes, range, numba.types.Type, llvmlite.ir.Type)


def fingerprint(*values: Any) -> str:
    """Twelve hexadecimal digits, the same in every process that would compile the same code."""
    parts = "\0".join(_describe(values, set()))
    return hashlib.sha256(parts.encode()).hexdigest()[:12]


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, Enum):
        yield from _describe((value.name, value.value), seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype} {value.shape} {value.strides} {value.tobytes().hex()}"
    elif isinstance(value, tuple | list):
        yield f"{len(value)} items {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, dict):
        yield from _describe(list(value.items()), seen)
    elif isinstance(value, set | frozenset):
        yield from _describe(sorted(value), seen)
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif hasattr(value, "__qualname__"):
        yield f"{getattr(value, '__module__', '')} {value.__name__}"
        if _is_ours(definition := inspect.unwrap(value)) and definition not in seen:
            seen.add(definition)
            yield from _describe(_contents(definition), seen)
    else:
        yield pickle.dumps(value).hex()


def _is_ours(value: Any) -> bool:
    """Whether to look inside. Python and the libraries are covered by their versions."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return module is not None and module.partition(".")[0] not in _VERSIONED


def _contents(definition: Any) -> Any:
    if not isinstance(definition, FunctionType):  # A named tuple, an enumeration or the like.
        return {
            name: value
            for name, value in vars(definition).items()
            if not name.startswith("_") or name in ("_fields", "_field_defaults")
            if not inspect.isdatadescriptor(value)
        }
    names = sorted(set(_names_in(definition.__code__)))
    enclosed = [cell.cell_contents for cell in definition.__closure__ or ()]
    named = _look_up(names, definition.__globals__, ())
    return definition.__code__, definition.__defaults__, vars(definition), enclosed, named


def _names_in(code: CodeType) -> Iterator[str]:
    """Those of globals and of attributes, which bytecode lists together."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _look_up(names: list[str], scope: dict[str, Any], outer: tuple[Any, ...]) -> dict[str, Any]:
    """The values of ``names`` in a scope, and in the package's modules that are among them."""
    found = {name: scope[name] for name in names if name in scope}
    for name, value in found.items():
        if isinstance(value, ModuleType) and _is_ours(value) and value not in outer:
            found[name] = _look_up(names, vars(value), (*outer, value))
    return found
