"""Refuse work that cannot fit in memory, before the system kills the process for trying."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from fastcv.errors import MemoryLimitError

_ALWAYS_FITS = 1 << 27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _memory_limit() -> float:
    if sys.platform == "win32":  # It does not overcommit, so allocation itself fails.
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(n_values: int, what: str, advice: str) -> None:
    """Raise ``MemoryError`` if ``n_values`` float64 values, needed for ``what``, cannot fit."""
    if 8 * n_values > _ALWAYS_FITS and 8 * n_values > (limit := _memory_limit()):
        raise MemoryLimitError(
            f"{what} would need about {8 * n_values / 1e9:,.1f} GB, but this process may use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
