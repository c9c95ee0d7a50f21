"""Conversion between dates, times, periods or durations and seconds.

A date counts from 1970-01-01 UTC, and one without a time zone is in UTC. A period is its start, and
a time of day is the duration since midnight."""

from __future__ import annotations

import contextlib
import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Array

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def array_to_seconds(values: NDArray[Any]) -> Array:
    """Converts datetime64 or timedelta64 values of any unit. NaT becomes NaN."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype(f"{values.dtype.kind}8[s]")
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return np.asarray(values / np.timedelta64(1, "s"))


def to_seconds(value: Any) -> float:
    """Converts one scalar from the standard library, NumPy or pandas."""
    value = getattr(value, "start_time", value)  # pandas.Period
    value = getattr(value, "asm8", value)  # pandas.Timestamp and Timedelta, with nanoseconds
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(array_to_seconds(np.asarray(value)))
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    if value.utcoffset() is None:
        value = value.replace(tzinfo=datetime.UTC)
    return float((value - _EPOCH).total_seconds())


def to_timedelta64(seconds: Any) -> NDArray[np.timedelta64]:
    """Inverts `array_to_seconds` for durations, to the microsecond."""
    return np.asarray(np.round(np.asarray(seconds) * 1e6)).astype("timedelta64[us]")


def to_datetime64(seconds: Any) -> NDArray[np.datetime64]:
    """Inverts `array_to_seconds` for dates, to the microsecond."""
    return np.asarray(np.datetime64(0, "us") + to_timedelta64(seconds))


def format_datetime(seconds: float) -> str:
    """Returns ISO 8601 text in UTC, without the trailing fields that are zero."""
    return str(np.datetime_as_string(to_datetime64(seconds), unit="auto"))


def format_duration(seconds: float) -> str:
    return ("-" if seconds < 0 else "") + str(datetime.timedelta(seconds=abs(seconds)))


def parse_level_name(name: str) -> float | None:
    """Returns the seconds of a level name that is a number or an ISO 8601 date, or else None."""
    with contextlib.suppress(ValueError):
        return float(name)
    with contextlib.suppress(ValueError):
        return to_seconds(datetime.datetime.fromisoformat(name))
    return None
