"""A progress bar for long work, which short calls never pay for."""

import contextvars
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_DELAY_SECONDS = 1.0
wanted: contextvars.ContextVar[bool] = contextvars.ContextVar("progress", default=True)
_tracking = contextvars.ContextVar("tracking", default=False)


def _has_audience() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or bool(getattr(sys.stderr, "isatty", bool)())


def tracked(items: Iterable[Item], total: int | None, unit: str) -> Iterator[Item]:
    """Yield ``items``. Once that has taken a second, show a bar, unless an outer loop has one."""
    if total == 1 or _tracking.get() or not wanted.get():
        yield from items
        return
    deadline, bar = time.monotonic() + _DELAY_SECONDS, None
    _tracking.set(True)
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is not None:
                bar.update()
            elif time.monotonic() > deadline and _has_audience():
                from tqdm.auto import tqdm

                bar = tqdm(total=total, initial=done, unit=unit, desc="fastcv", leave=False)
    finally:
        _tracking.set(False)
        if bar is not None:
            bar.close()
