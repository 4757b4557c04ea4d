"""Times as the package holds them: UTC, without a zone attached."""

import datetime as dt
import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from npm.support.errors import InputError

TimeLike: TypeAlias = str | dt.date | np.datetime64 | pd.Timestamp

HOUR = pd.Timedelta(hours=1)
TOLERANCE = pd.Timedelta(minutes=10)  # two stamps this close are the same time


def parse_time(value: TimeLike) -> pd.Timestamp:
    """An ISO 8601 time, in UTC unless it names an offset. 01/02/2024 is ambiguous, so refused."""
    try:
        if isinstance(value, str):
            text = re.sub(r"\s*(UTC|GMT|Z)$", "Z", value.strip().upper())
            value = dt.datetime.fromisoformat(text)
        if not isinstance(value, dt.date | np.datetime64) or pd.isna(value):
            raise ValueError
        time = pd.Timestamp(value)
        return (time.tz_convert(None) if time.tzinfo else time).as_unit("ns")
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


def match_times(stamps: pd.Index, wanted: pd.Index) -> np.ndarray:
    """For each wanted time, the index of the nearest of the sorted `stamps` within 10 minutes, or -1."""
    return (
        pd.DatetimeIndex(stamps)
        .as_unit("ns")
        .get_indexer(pd.DatetimeIndex(wanted).as_unit("ns"), method="nearest", tolerance=TOLERANCE)
    )
