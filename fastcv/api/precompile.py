"""Fill the cache of compiled code ahead of time."""

import importlib
from pathlib import Path

from fastcv.data.tiles import compile_readers
from fastcv.runtime.compile import compile_kernels


def precompile() -> None:
    """Compile everything now, so that no later call has to.

    Otherwise each part is compiled on its first use. Call this when building a container image, or
    before saving a CI cache. The code goes to Numba's cache, which ``NUMBA_CACHE_DIR`` can move,
    and serves only CPUs of the same kind.
    """
    package = Path(__file__).parents[1]
    for path in package.rglob("*.py"):  # Some are otherwise imported on first use.
        if b"\n@kernel" in path.read_bytes():
            module = path.relative_to(package.parent).with_suffix("")
            importlib.import_module(".".join(module.parts))
    compile_readers()
    compile_kernels()
