"""Times as the package holds them: UTC, without a zone attached."""

import datetime as dt
import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from npm.support.errors import InputError

TimeLike: TypeAlias = str | dt.date | np.datetime64 | pd.Timestamp

STAMP = "%Y-%m-%dT%H:%MZ"  # how tables write a time
MINUTE = pd.Timedelta(minutes=1)
HOUR = pd.Timedelta(hours=1)
TOLERANCE = pd.Timedelta(minutes=10)  # two stamps this close are the same time, in a slow series
LEAST_TOLERANCE = pd.Timedelta(minutes=2)  # and this close, however quick the series is


def parse_time(value: TimeLike) -> pd.Timestamp:
    """A time with its year first, in UTC unless it names an offset. 01/02/2024 is ambiguous, so refused."""
    try:
        if isinstance(value, str):
            text = re.sub(r"\s*(UTC|GMT|Z)$", "Z", value.strip().upper())
            if year_first := re.match(r"(\d{4})([/.-])(\d\d?)\2(\d\d?)(?!\d)", text):
                year, _, month, day = year_first.groups()
                text = f"{year}-{month:0>2}-{day:0>2}{text[year_first.end() :]}"
            value = dt.datetime.fromisoformat(re.sub(r"\s+(\d):", r" 0\1:", text))
        if not isinstance(value, dt.date | np.datetime64) or pd.isna(value):
            raise ValueError
        time = pd.Timestamp(value)
        if not 1678 <= time.year <= 2261:
            raise pd.errors.OutOfBoundsDatetime
        return (time.tz_convert(None) if time.tzinfo else time).as_unit("ns")
    except pd.errors.OutOfBoundsDatetime:
        raise InputError(f"The time {value} lies outside the years 1678 to 2261.") from None
    except ValueError:
        raise InputError(
            f"Cannot read {value!r} as a time. Write it as 2016-08-04T17:00 for UTC, "
            "or with its offset, as 2016-08-05T02:00+09:00."
        ) from None


def parse_end(value: TimeLike) -> pd.Timestamp:
    """The inclusive end of a period: a bare date means the whole of that day."""
    bare = type(value) is dt.date or (isinstance(value, str) and len(value.strip()) <= len("2016-08-04"))
    return parse_time(value) + pd.Timedelta(seconds=86_399 if bare else 0)


def format_time(time: pd.Timestamp | np.datetime64) -> str:
    return f"{pd.Timestamp(time):%Y-%m-%d %H:%M} UTC"


def iso_time(time: pd.Timestamp) -> str:
    """For other programs to read."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def format_duration(duration: pd.Timedelta) -> str:
    minutes = duration / pd.Timedelta(minutes=1)
    return f"{minutes:g} minutes" if minutes < 120 else f"{minutes / 60:g} hours"


def shortest_step(times: pd.Index) -> pd.Timedelta | None:
    """The least gap between `times`, or None if there is none. Stamps under a minute apart are one slot."""
    gaps = np.diff(np.sort(times.to_numpy()))
    gaps = gaps[gaps >= np.timedelta64(1, "m")]
    return pd.Timedelta(gaps.min()) if len(gaps) else None


def match_times(stamps: pd.Index, wanted: pd.Index, step: pd.Timedelta | None = None) -> np.ndarray:
    """For each wanted time, the index of the nearest of the sorted `stamps`, or -1 if none is near.

    Near is within 10 minutes, and less where either series is quicker, so that a missing frame is
    never replaced by its neighbour. `step` is that of the series which `wanted` is taken from; by
    default, the least gap in `wanted`.
    """
    stamps = pd.DatetimeIndex(stamps).as_unit("ns")
    wanted = pd.DatetimeIndex(wanted).as_unit("ns")
    tolerance = TOLERANCE
    if own_step := shortest_step(stamps):
        tolerance = min(tolerance, max(own_step / 2, LEAST_TOLERANCE))
    if step := step or shortest_step(wanted):
        tolerance = min(tolerance, step / 2 - pd.Timedelta(seconds=1))  # no frame serves two times
    return stamps.get_indexer(wanted, method="nearest", tolerance=tolerance)
