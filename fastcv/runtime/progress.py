"""A progress bar for long work, which short calls never pay for, and notices of a wait."""

import contextvars
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

_DELAY_SECONDS = 1.0
wanted: contextvars.ContextVar[bool] = contextvars.ContextVar("progress", default=True)
# While a loop is tracked, a list that holds its bar once it has one.
_bars: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("bars", default=None)
_said: set[str] = set()


def _has_audience() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or bool(getattr(sys.stderr, "isatty", bool)())


def say_once(notice: str) -> None:
    """Show ``notice`` where a bar would be shown, unless this process has done so already."""
    if notice not in _said and wanted.get() and _has_audience():
        _said.add(notice)
        print(notice, file=sys.stderr, flush=True)


def tracked(items: Iterable[Item], total: int | None, unit: str) -> Iterator[Item]:
    """Yield ``items``. Once that has taken a second, show a bar, unless an outer loop has one."""
    if total == 1 or _bars.get() is not None or not wanted.get():
        yield from items
        return
    deadline, bars = time.monotonic() + _DELAY_SECONDS, list[Any]()
    _bars.set(bars)
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bars:
                bars[0].update()
            elif time.monotonic() > deadline and _has_audience():
                from tqdm.auto import tqdm

                bars.append(tqdm(total=total, initial=done, unit=unit, desc="fastcv", leave=False))
    finally:
        if _bars.get() is bars:
            clear()


def clear() -> None:
    """Remove the bar. After an error, a traceback may keep its loop from ever doing so."""
    for bar in _bars.get() or ():
        bar.close()
    _bars.set(None)
