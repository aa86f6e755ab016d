"""Compiled code is cached, never stale, and survives whatever happens to the cache."""

import ast
import ctypes
import itertools
import mmap
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.errors import TypingError

import fastcv
from fastcv.runtime.compile import OutVector, Vector, inner, kernel
from fastcv.runtime.fingerprint import fingerprint
from tests import reference
from tests.runtime.processes import SMALL_JOB, output_of, python

PACKAGE = Path(fastcv.__file__).parent
# Modules to add to a copy of the package: one kernel and one callback, which compile quickly.
PROBE = {
    "values.py": "BY_NAME = 1\nBY_MODULE = 20\nIN_CALLEE = 300\nUNUSED = 0\n",
    "callee.py": """
from fastcv.runtime.compile import inner
from fastcv.runtime.simd import LANES, add, lane_sum, splat
from fastcv.values import IN_CALLEE

@inner
def callee():
    return lane_sum(add(splat(4000.0 + IN_CALLEE), splat(50000.0))) / LANES
""",
    "probe.py": """
from fastcv import values
from fastcv.callee import callee
from fastcv.data.tiles import _converter
from fastcv.runtime.compile import kernel
from fastcv.values import BY_NAME

@kernel
def probe() -> float:
    return BY_NAME + values.BY_MODULE + callee()

print(round(probe()))
_converter("<i8")
""",
}


def small_answer():
    X, y = np.arange(24.0).reshape(12, 2) ** [1, 2], np.arange(12) % 5
    return pytest.approx(reference.fold_scores(X, y, fastcv.make_folds(12, n_splits=3)).mean())


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, with the probe in it and nothing compiled."""
    shutil.copytree(PACKAGE, tmp_path / "fastcv", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in PROBE.items():
        (tmp_path / "fastcv" / name).write_text(source)
    return tmp_path / "fastcv"


def run_probe(copy, before=""):
    """The probe's value, and how many functions were compiled and saved."""
    env = {
        "NUMBA_CACHE_DIR": str(copy.parent / "cache"),
        "NUMBA_DEBUG_CACHE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    output = output_of(python(f"{before}\nimport fastcv.probe", copy.parent, env))
    return int(re.search(r"^-?\d+$", output, re.MULTILINE)[0]), output.count("data saved")


def replace(path, old, new):
    source = path.read_text("utf-8")
    assert old in source
    path.write_text(source.replace(old, new), "utf-8")


def test_an_edit_recompiles_the_kernels_that_it_affects_and_no_others(copy):
    assert run_probe(copy) == (54321, 2)
    replace(copy / "values.py", "UNUSED = 0", "UNUSED = 1")
    assert run_probe(copy) == (54321, 0)
    for name, old, new, expected in [
        ("values.py", "BY_NAME = 1", "BY_NAME = 9", 54329),
        ("values.py", "BY_MODULE = 20", "BY_MODULE = 90", 54399),
        ("values.py", "IN_CALLEE = 300", "IN_CALLEE = 900", 54999),
        ("callee.py", "4000.0", "9000.0", 59999),
        ("runtime/simd.py", '("fadd", "fsub"', '("fsub", "fsub"', 99 + 9900 - 50000),
    ]:
        replace(copy / name, old, new)
        assert run_probe(copy) == (expected, 1), name


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("T = np.zeros(5000); T[2500] = 1\ndef f(): return T", "= 1", "= 2"),
        ("T = np.uint8(1)\ndef f(): return T", "uint8", "int8"),
        ("T = (1, (2, 0.0))\ndef f(): return T", "0.0", "-0.0"),
        ("T = np.dtype('i4')\ndef f(): return T", "i4", "u4"),
        ("class T(NamedTuple): a: int; b: int\ndef f(): return T", "a: int; b", "b: int; a"),
        ("class T(Enum): A = 1\ndef f(): return T.A.value", "1", "2"),
        ("def g(a=1): return g(a)\ndef f(): return g()", "1", "2"),
        ("f = (lambda a: lambda: a)(1)", "1", "2"),
        ("T = 1\ndef f(): return lambda: T", "1", "2"),
        ("from math import sin as g\ndef f(): return g(1)", "sin", "cos"),
        ("@inner\ndef g(): return 1\ndef f(): return g()", "inner", "inner_in_order"),
    ],
)
def test_the_fingerprint_covers_each_kind_of_value(source, old, new):
    imports = """
from enum import Enum
from typing import NamedTuple
import numpy as np
from fastcv.runtime.compile import inner, inner_in_order
"""

    def of(text):
        scope = {"__name__": "example"}
        exec(imports + text, scope)
        return fingerprint(scope["f"])

    assert of(source) == of(f"\n# Moved down.\n{source}") != of(source.replace(old, new))


def test_min_and_max_in_kernels_are_pythons():
    @kernel
    def extremes(a: float, b: float, n: int, out: OutVector) -> None:
        out[0], out[1], out[2] = min(a, b), max(a, n, b), min(np.int32(n), 1 << 40)

    out = np.empty(3)
    for a, b, n in itertools.product([-1.5, np.inf, np.nan], [2.5, np.nan], [-7, 7]):
        extremes(a, b, n, out)
        np.testing.assert_equal(out, [min(a, b), max(a, n, b), n])


def test_a_function_that_borrows_arrays_cannot_return_one():
    @inner
    def same(values):
        return values

    @kernel
    def second(values: Vector) -> float:
        return same(values)[1]

    with pytest.raises(TypingError, match=r"same returns an array.*inner_allocating"):
        second(np.ones(2))


def test_damaged_cache_files_are_replaced(copy):
    run_probe(copy)
    for pattern, kept in [("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0), ("*.nbc", 0.5)]:
        for path in copy.parent.rglob(pattern):
            path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        assert run_probe(copy) == (54321, 2), (pattern, kept)
    assert run_probe(copy) == (54321, 0)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no limit on the size of files.")
def test_a_full_disk(copy):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert run_probe(copy, no_room) == (54321, 0)
    assert run_probe(copy) == (54321, 2)


def test_no_writable_cache(copy):
    # Files in the folders' places block root too.
    for folder in [path.parent for path in copy.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = str(copy / "__pycache__" / "below")
    env = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert output_of(python("import fastcv.probe", copy.parent, env)) == "54321\n"
    assert not list(copy.rglob("*.nbi"))


def test_a_cold_cache_in_several_processes(tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    for process in [python(SMALL_JOB, env=env) for _ in range(3)]:
        assert float(output_of(process)) == small_answer()
    assert float(output_of(python(SMALL_JOB, env=env))) == small_answer()


def test_compiling_is_announced_once_and_only_to_an_audience(tmp_path):
    code = """
import io, sys
from fastcv.folds.shuffle import shuffled_cells, shuffled_folds
from fastcv.runtime import progress

class Terminal(io.StringIO):
    def isatty(self):
        return True

def notices(stream, wanted, work):
    sys.stderr = stream()
    progress.wanted.set(wanted)
    work()
    print(sys.stderr.getvalue().count("compiling"), end=" ")

notices(io.StringIO, True, lambda: shuffled_folds(9, 3, 0))
notices(Terminal, False, lambda: shuffled_cells([4, 5], 0))
notices(Terminal, True, lambda: shuffled_folds(50_000, 3, 0))
notices(Terminal, True, lambda: shuffled_folds(50_000, 3, 0)[:])
"""
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert output_of(python(code, env=env)) == "0 0 1 0 "
    assert output_of(python(code, env=env)) == "0 0 0 0 "


def test_precompile_leaves_nothing_to_compile():
    # With the suite's own cache, so that nothing is compiled twice.
    log = output_of(python("import fastcv; fastcv.precompile()", env={"NUMBA_DEBUG_CACHE": "1"}))
    cached = re.findall(r"data (?:saved to|loaded from) .*?(\w+\.\w+)_[0-9a-f]{12}-", log)
    kernels = [
        f"{path.stem}.{node.name}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ()))
    ]
    wide_types = ["i2", "i4", "i8", "u2", "u4", "u8", "f4", "f8"]
    codes = ["b1", "i1", "u1", *(order + code for order in ("le", "be") for code in wide_types)]
    readers = ["tiles.fill_tile", *(f"tiles.convert{code}" for code in codes)]
    assert sorted(cached) == sorted(kernels + readers)
    again = output_of(python("import fastcv; fastcv.precompile()", env={"NUMBA_DEBUG_CACHE": "1"}))
    assert "saved" not in again


def test_a_cpu_without_wide_vectors(tmp_path):
    env = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = "tests/engines/test_against_refits.py"
    code = (
        f"import pytest; raise SystemExit(pytest.main(['-q', '{tests}', '-k', 'widths or small']))"
    )
    assert " passed" in output_of(python(code, env=env))


def test_a_masked_load_that_llvm_does_not_know_is_an_error(copy):
    replace(copy / "runtime" / "simd.py", "mask, PACKED(None)]", "PACKED(None), mask]")
    code = """
from fastcv.data.tiles import compile_readers
try:
    compile_readers()
except RuntimeError as error:
    print(error)
"""
    env = {"NUMBA_CACHE_DIR": str(copy.parent / "cache")}
    assert "llvm.masked.load" in output_of(python(code, copy.parent, env))


@pytest.mark.skipif(sys.platform == "win32", reason="It has no mprotect.")
@pytest.mark.parametrize("order", "CF")
def test_masked_loads_read_nothing_beside_the_array(order):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page))
    for fence in (0, 2 * page):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    readable = memory[page // 8 : 2 * page // 8]
    for n_columns in range(1, 10):
        X, y = reference.make_data(45, n_columns)
        expected = reference.fold_scores(X, y, fastcv.make_folds(45))
        for place in (readable[: X.size], readable[-X.size :]):
            readable[:] = np.nan
            fenced = place.reshape(X.shape, order=order)
            fenced[:] = X
            scores = fastcv.cross_validate(fenced, y).fold_scores
            assert scores == pytest.approx(expected, rel=1e-10)
