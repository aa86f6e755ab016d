"""Lengths along a series: a count of its distinct times, or a duration on the calendar."""

import re
from datetime import UTC, date, timedelta
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import InputError
from fastcv.runtime.compile import Ints

Size: TypeAlias = int | str | timedelta | np.timedelta64 | None

# NumPy's code for each unit, longest first.
_UNITS = {"year": "Y", "month": "M", "week": "W", "day": "D", "hour": "h", "minute": "m",
          "second": "s", "millisecond": "ms", "microsecond": "us", "nanosecond": "ns"}  # fmt: skip
_CALENDAR_UNITS = {"year": 12, "month": 1}  # In months.
# "m" and "ms" are left out, since they could be months too.
_SHORT = {"y": "year", "mo": "month", "w": "week", "d": "day", "h": "hour", "min": "minute",
          "s": "second"}  # fmt: skip
_WRITTEN = re.compile(r"\s*(\d+)\s*([a-z]+)\s*")


def in_words(size: Any, name: str) -> Any:
    """A duration as text such as "3 days", or None if it is zero. Anything else stays as it is."""
    if not isinstance(size, str | timedelta | np.timedelta64):
        return size
    count, unit = _parse(size, name)
    if count == 0 and name != "gap":
        raise InputError(f"{name}={size!r} is no time at all. Give a longer duration.")
    return f"{count} {unit}{'s' * (count > 1)}" if count else None


def _parse(duration: Any, name: str) -> tuple[int, str]:
    if isinstance(duration, str):
        if written := _WRITTEN.fullmatch(duration.lower()):
            unit = _SHORT.get(written[2], written[2].removesuffix("s"))
            if unit in _UNITS:
                return int(written[1]), unit
    elif (length := np.timedelta64(getattr(duration, "asm8", duration))).astype(np.int64) >= 0:
        code = np.datetime_data(length.dtype)[0]
        for unit in _CALENDAR_UNITS if code in ("Y", "M") else list(_UNITS)[3:]:
            whole = length.astype(f"m8[{_UNITS[unit]}]")
            if whole == length and code != "generic" and (unit, code) != ("year", "M"):
                return int(whole.astype(np.int64)), unit
    raise InputError(
        f"{name}={duration!r} is not a duration. Give a timedelta that is not negative, or a whole "
        'number of years, months, weeks, days, hours, minutes or seconds, as in "30 days".'
    )


class Length(NamedTuple):
    """``steps`` along a ``line``, on which each of ``n_times`` has its position, in order.

    With no line, the times are one step apart. Months and years differ in length, so for those the
    line only counts them, and distances are measured from the ``dates``.
    """

    steps: int
    n_times: int
    line: Ints | None = None
    dates: NDArray[np.datetime64] | None = None
    months_per_step: int = 0

    @classmethod
    def of(cls, size: int | str, name: str, times: Any) -> "Length":
        """``size`` is a count or comes from `in_words`. ``times`` are distinct, and in order."""
        if not isinstance(size, str):
            return cls(min(size, len(times)), len(times))
        (count, unit), dates = _parse(size, name), _as_dates(times, f"{name}={size!r}")
        code = _UNITS[unit]
        if unit not in _CALENDAR_UNITS:
            finest = np.promote_types(dates.dtype, f"M8[{code}]")
            code = np.datetime_data(np.promote_types(finest, "M8[D]"))[0]
            count *= int(np.array(1, f"m8[{_UNITS[unit]}]") // np.array(1, f"m8[{code}]"))
        line = dates.astype(f"M8[{code}]").astype(np.int64)
        steps = min(count, int(line[-1] - line[0]) + 1)
        return cls(steps, len(line), line - line[0], dates, _CALENDAR_UNITS.get(unit, 0))

    def find(self, places: Ints, direction: int, side: Literal["left", "right"]) -> Ints:
        """Where a point this far from each of some times would be sorted among all of them."""
        if self.line is None:
            return np.clip(places + direction * self.steps + (side == "right"), 0, self.n_times)
        if self.dates is not None and self.months_per_step:
            n_months = direction * self.steps * self.months_per_step
            found: Ints = self.dates.searchsorted(_months_later(self.dates[places], n_months), side)
            return found
        return self.line.searchsorted(self.line[places] + direction * self.steps, side)

    def last_blocks(self, n_blocks: int) -> Ints:
        """Where blocks of this length start, counted back from the end. Empty ones are skipped."""
        if self.line is None:
            return np.arange(self.n_times - self.steps, -1, -self.steps)[:n_blocks][::-1]
        blocks = (self.line[-1] - self.line) // self.steps
        return np.flatnonzero(np.diff(blocks, prepend=-1))[-n_blocks:]


def _months_later(dates: Any, n_months: int) -> Any:
    """The same day of the month, or the last day of a month that is too short for it."""
    months, days = dates.astype("M8[M]"), dates.astype("M8[D]")
    last_days = (months + (n_months + 1)).astype("M8[D]") - 1
    return np.minimum(months + n_months + (days - months), last_days) + (dates - days)


def _as_dates(times: Any, asked: str) -> NDArray[np.datetime64]:
    if isinstance(times, np.ndarray):
        if times.dtype.kind == "O":
            times = np.array([_as_date(time) for time in times])
        if times.dtype.kind == "M" and (times[1:] >= times[:-1]).all():
            return times  # type: ignore[no-any-return]
    raise InputError(
        f"{asked} is a duration, which needs dates as times. Pass them, or give a count."
    )


def _as_date(time: Any) -> Any:
    time = getattr(time, "start_time", time)  # A pandas period.
    if getattr(time, "tzinfo", None) is not None:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(getattr(time, "asm8", time)) if isinstance(time, date) else time
