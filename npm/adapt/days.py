"""Drawing the sample: as many days from each calendar month, shared evenly among the years."""

import calendar
import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from npm.networks.system import Architecture
from npm.support.errors import InputError, ModelError

Role = Literal["training", "calibration", "test"]

ROLES: tuple[Role, ...] = ("training", "calibration", "test")
# Each month's days take these roles in turn. So a larger sample holds a smaller one, and reuses its downloads.
TURNS: tuple[Role, ...] = (
    *("training", "test", "calibration", "training"),
    *("training", "test", "training", "training"),
)
FEWEST_DAYS, MOST_DAYS = 3, 200  # from each calendar month
CLEAR_DAYS = 2  # between a test day and any that the model learns from, since weather lasts
MONTHS = range(1, 13)

ONE_DAY = dt.timedelta(days=1)
HALF_A_DAY = pd.Timedelta(hours=12)


class Day(NamedTuple):
    """The issue times from noon UTC on `date` until the next noon.

    Every hour of the day is then an issue time once, and their inputs and targets stay within two dates.
    """

    date: dt.date
    role: Role

    @property
    def dates(self) -> tuple[dt.date, dt.date]:
        return self.date, self.date + ONE_DAY


def frame_times(date: dt.date, architecture: Architecture) -> pd.DatetimeIndex:
    """From the first input frame of a day to its last target."""
    step = pd.Timedelta(minutes=architecture.step_minutes)
    if max(architecture.past - 1, architecture.leads) * step > HALF_A_DAY:
        raise ModelError("Only a model whose inputs and leads each span 12 hours or less can be adapted.")
    noon = pd.Timestamp(date) + HALF_A_DAY
    first = noon - (architecture.past - 1) * step
    last = noon + ONE_DAY + (architecture.leads - 1) * step
    return pd.date_range(first, last, freq=step, unit="ns")


def candidates(years: Iterable[int]) -> list[dt.date]:
    """Every other date, so that no two days share a frame. None runs into the next month."""
    return [
        dt.date(year, month, day)
        for year in years
        for month in MONTHS
        for day in range(1, calendar.monthrange(year, month)[1], 2)
    ]


def _fits(day: Day, drawn: Sequence[Day]) -> bool:
    for other in drawn:
        clear_dates = abs((day.date - other.date).days) - 2
        one_is_held_back = (day.role == "test") != (other.role == "test")
        if clear_dates < (CLEAR_DAYS if one_is_held_back else 0):
            return False
    return True


def _from_least_used_year(
    options: Sequence[Day], in_month: Sequence[Day], random: np.random.Generator
) -> Day:
    in_role = Counter(day.date.year for day in in_month if day.role == options[0].role)
    in_all = Counter(day.date.year for day in in_month)
    use = [(in_role[day.date.year], in_all[day.date.year]) for day in options]
    least = min(use)
    return options[random.choice([index for index, used in enumerate(use) if used == least])]


def draw_days(
    dates: Sequence[dt.date], per_month: int, may_serve: Callable[[Day], bool], seed: int
) -> list[Day]:
    """Equations 3 and 4 of the paper, applied to what is downloaded. A month with too little room gives fewer.

    Parameters
    ----------
    dates
        Those of `candidates` for which there is data.
    per_month
        How many days to draw from each calendar month, over all the years.
    may_serve
        Whether a date may take a role.
    """
    if not (isinstance(per_month, int) and FEWEST_DAYS <= per_month <= MOST_DAYS):
        raise InputError(
            f"The days from each month must be from {FEWEST_DAYS} to {MOST_DAYS}, not {per_month}."
        )
    by_month: dict[int, list[Day]] = {month: [] for month in MONTHS}
    for turn in range(per_month):
        for month, in_month in by_month.items():
            neighbours = [by_month[(month + shift - 1) % 12 + 1] for shift in (-1, 0, 1)]
            nearby = [day for days in neighbours for day in days]
            offered = (Day(date, TURNS[turn % len(TURNS)]) for date in dates if date.month == month)
            if options := [day for day in offered if _fits(day, nearby) and may_serve(day)]:
                in_month.append(
                    _from_least_used_year(options, in_month, np.random.default_rng([seed, turn, month]))
                )
    return sorted(day for days in by_month.values() for day in days)


def with_role(days: Iterable[Day], role: Role) -> list[Day]:
    return [day for day in days if day.role == role]


def lacking_roles(days: Sequence[Day]) -> list[Role]:
    return [role for role in ROLES if not with_role(days, role)]


def count_roles(days: Sequence[Day]) -> str:
    """Such as "60 for training, 12 for calibration and 24 held back"."""
    training, calibration, test = (len(with_role(days, role)) for role in ROLES)
    return f"{training} for training, {calibration} for calibration and {test} held back"


def months_without_training(days: Sequence[Day]) -> list[str]:
    trained = {day.date.month for day in with_role(days, "training")}
    return [calendar.month_abbr[month] for month in MONTHS if month not in trained]
