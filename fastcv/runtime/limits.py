"""How much memory and how many cores this process may use."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastcv.errors import MemoryLimitError

_ALWAYS_FITS = 1 << 27
_CONTROL_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _group_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for each Linux control group that holds this process.

    ``controller`` is empty for version 2. Groups that set no limit are left out.
    """
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            own = Path(group.lstrip("/"))
            for folder in (_CONTROL_GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):
                    words = " ".join((folder / name).read_text() for name in names).split()
                    if words and int(words[0]) > 0:
                        yield [int(word) for word in words]


@functools.cache
def _cpu_quotas() -> list[int]:
    shares = [
        *_group_limits("", "cpu.max"),
        *_group_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return [math.ceil(quota / period) for quota, period in shares]


def count_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_cpu_quotas()])


def _openmp_setting(earlier: str) -> str:
    """``OMP_NUM_THREADS``, or its ``earlier`` value if a local Dask cluster has overwritten it.

    Dask sets it to 1 in the process that starts the workers, for them to inherit, and leaves it so.
    """
    setting = os.environ.get("OMP_NUM_THREADS", "")
    is_from_dask = (
        setting == "1"
        and "distributed.nanny" in sys.modules
        and "MALLOC_TRIM_THRESHOLD_" in os.environ  # It sets this at the same time.
        and sys.modules["multiprocessing"].parent_process() is None
    )
    return earlier if is_from_dask else setting


_OPENMP_AT_IMPORT = _openmp_setting("")


def default_threads() -> int:
    """All cores, unless the environment asks numerical libraries to use fewer."""
    variables = os.environ.get("NUMBA_NUM_THREADS", ""), _openmp_setting(_OPENMP_AT_IMPORT)
    settings = [variable.partition(",")[0].strip() for variable in variables]
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting) > 0]
    # joblib's default workers are told their share in those variables. Its others are not.
    joblib: Any = sys.modules.get("joblib.parallel")
    if not limits and hasattr(joblib, "get_active_backend"):
        limits = [1] if joblib.get_active_backend()[0].nesting_level else []
    return min([count_cores(), *limits])


def _memory_limit() -> float:
    if sys.platform == "win32":  # It does not overcommit, so allocation itself fails.
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += [size for (size,) in _group_limits("", "memory.max")]
    limits += [size for (size,) in _group_limits("memory", "memory.limit_in_bytes")]
    return min(limit for limit in limits if limit > 0)


def require_memory(n_values: int, what: str, advice: str) -> None:
    """Refuse ``what`` if its float64 values cannot fit, before the system kills the process."""
    if 8 * n_values > _ALWAYS_FITS and 8 * n_values > (limit := _memory_limit()):
        raise MemoryLimitError(
            f"{what} would need about {8 * n_values / 1e9:,.1f} GB, but this process may use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
