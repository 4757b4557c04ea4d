"""The years and the periods that a user types."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from npm.support.errors import InputError
from npm.support.times import TimeLike, parse_time

Years = str | int | Iterable[int]
PeriodLike = TimeLike | tuple[TimeLike, TimeLike]
Period = tuple[dt.date, dt.date]  # the first and the last day

FIRST_YEAR, LAST_YEAR = 1970, 2200
_THROUGH = r"\s*(?:\.\.|[-\u2013]|\bto\b)\s*"


def parse_years(years: Years) -> list[int]:
    """From 2023, "2022-2024", "2019,2021-2022" or a list of years."""
    text = (
        str(years) if isinstance(years, str) or not isinstance(years, Iterable) else ",".join(map(str, years))
    )
    found: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(rf"(\d{{4}})(?:{_THROUGH}(\d{{4}}))?", part.strip())
        if not match or not FIRST_YEAR <= int(match[1]) <= int(match[2] or match[1]) <= LAST_YEAR:
            raise InputError(f"Cannot read {text[:80]!r} as years. Write 2023, 2022-2024 or 2019,2021-2022.")
        found.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(found)


def parse_periods(periods: PeriodLike | Sequence[PeriodLike]) -> list[Period]:
    """Each is a day, "FIRST..LAST" or a tuple of the two. One may be given without a list."""
    alone = isinstance(periods, TimeLike) or _is_one_pair(periods)
    return sorted(map(_period, [periods] if alone else periods))  # type: ignore[arg-type, list-item]


def _is_one_pair(given: object) -> bool:
    if not isinstance(given, tuple) or len(given) != 2:
        return False
    return all(isinstance(end, TimeLike) and ".." not in str(end) for end in given)


def _period(given: PeriodLike) -> Period:
    ends: Sequence[TimeLike] = given if isinstance(given, tuple | list) else [given]
    if isinstance(given, str):
        ends = given.split("..")
    try:
        days = [parse_time(end).date() for end in ends]
    except InputError:
        days = []
    if len(days) not in (1, 2) or days[-1] < days[0]:
        raise InputError(
            f"Cannot read {given!r} as days to leave out. Write one day, 2024-07-26, or the first and the "
            "last, 2024-07-19..2024-08-04."
        )
    return days[0], days[-1]


def dates_in(period: Period) -> list[dt.date]:
    return list(pd.date_range(*period).date)


def format_period(period: Period) -> str:
    first, last = period
    return str(first) if first == last else f"{first}..{last}"
