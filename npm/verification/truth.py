"""What forecasts are scored against, and on which cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.cells import cells_at
from npm.geo.grid import Grid
from npm.geo.regrid import frames_at, regrid_values
from npm.support.times import HOUR, match_times
from npm.totals.clock import LONGEST_PERIOD, RainClock
from npm.totals.observed import accumulate
from npm.verification.files import GAUGES

FRAMES_HELD, CELLS_HELD = 200, 50_000_000  # of the truth, in one job


class Truth(Protocol):
    """Observed rain. Its arrays end in two axes: those of `grid`, or one row with a column for each gauge."""

    @property
    def name(self) -> str: ...

    @property
    def grid(self) -> Grid:
        """The cells that every model's forecast is brought to."""

    @property
    def stamps(self) -> pd.DatetimeIndex: ...

    @property
    def last_time(self) -> pd.Timestamp:
        """The latest time that it can score."""

    def pick(self, values: np.ndarray) -> np.ndarray:
        """From (..., y, x) on `grid`, the cells that are scored."""

    def can_score(self, issue_times: pd.DatetimeIndex, leads: pd.TimedeltaIndex) -> np.ndarray:
        """(lead, issue time): whether it has anything to score a forecast by. `leads` are evenly spaced."""

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        """This truth, with only the frames that are needed from `first` to `last`."""

    def rates(self, times: pd.DatetimeIndex) -> np.ndarray:
        """mm/h (time, ...), NaN where it is not known."""

    def totals(self, issued: pd.Timestamp, leads: pd.TimedeltaIndex) -> np.ndarray:
        """mm (lead, ...) since `issued`, NaN where it is not known."""


def observed_rates(truth: Truth, issued: pd.Timestamp, leads: pd.TimedeltaIndex, means: bool) -> np.ndarray:
    """mm/h (lead, ...) at each lead or, with `means`, since the lead before."""
    if not means:
        return truth.rates(issued + leads)
    steps = pairwise([pd.Timedelta(0), *leads])
    return np.array(
        [
            truth.totals(issued + start, pd.TimedeltaIndex([end - start]))[0] / ((end - start) / HOUR)
            for start, end in steps
        ]
    )


def _has_a_rate(rain: xr.DataArray, issue_times: pd.DatetimeIndex, leads: pd.TimedeltaIndex) -> np.ndarray:
    return np.array([frames_at(rain, issue_times + lead, leads[0]) >= 0 for lead in leads])


@dataclass(frozen=True)
class GriddedTruth:
    """IMERG, radar or another field, on the coarsest grid among it and the models."""

    name: str
    grid: Grid
    rain: xr.DataArray

    @property
    def stamps(self) -> pd.DatetimeIndex:
        return self.rain.indexes["time"]

    @property
    def last_time(self) -> pd.Timestamp:
        return self.stamps[-1]

    def pick(self, values: np.ndarray) -> np.ndarray:
        return values

    def can_score(self, issue_times: pd.DatetimeIndex, leads: pd.TimedeltaIndex) -> np.ndarray:
        return _has_a_rate(self.rain, issue_times, leads)

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        return replace(self, rain=self.rain.sel(time=slice(first - LONGEST_PERIOD, last)))

    def rates(self, times: pd.DatetimeIndex) -> np.ndarray:
        unknown = np.full(self.grid.shape, np.nan, "f4")
        return np.array(
            [self._frame(index) if index >= 0 else unknown for index in frames_at(self.rain, times)]
        )

    def totals(self, issued: pd.Timestamp, leads: pd.TimedeltaIndex) -> np.ndarray:
        return accumulate(RainClock.of(self.rain), self._frame, self.grid.shape, issued, issued + leads)

    @cached_property
    def _frame(self) -> Callable[[int], np.ndarray]:
        """A frame on `grid`, by its index. The next issue time shares most of them."""
        held = min(FRAMES_HELD, CELLS_HELD // (self.grid.nx * self.grid.ny))
        return lru_cache(held)(lambda index: regrid_values(self.rain.isel(time=index), self.grid))


@dataclass(frozen=True)
class GaugeTruth:
    """Gauges, each against the cell that holds it. Amounts over more than an hour score only the totals."""

    grid: Grid
    rain: xr.DataArray  # (time, station), as `read_gauge_rain` gives it; NaN for a station off the grid
    rows: np.ndarray
    columns: np.ndarray
    name: str = GAUGES

    @classmethod
    def on(cls, grid: Grid, rain: xr.DataArray) -> Self:
        rows, columns, inside = cells_at(grid, rain["longitude"].values, rain["latitude"].values)
        rain = rain.transpose("time", "station")
        return cls(
            grid,
            rain.copy(data=np.where(inside, rain.values, np.nan)),
            np.where(inside, rows, 0).astype(int),
            np.where(inside, columns, 0).astype(int),
        )

    @property
    def readings(self) -> list[np.ndarray]:
        """Every amount and its time, for the identity of a run."""
        return [self.rain.values, self.rain["time"].values, self.rain["period"].values]

    @property
    def period(self) -> pd.Timedelta:
        return RainClock.of(self.rain).periods.max()

    @property
    def stamps(self) -> pd.DatetimeIndex:
        return self.rain.indexes["time"]

    @property
    def last_time(self) -> pd.Timestamp:
        return self.stamps[-1] + self.period if self.period > LONGEST_PERIOD else self.stamps[-1]

    def pick(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.rows[None], self.columns[None]]

    def can_score(self, issue_times: pd.DatetimeIndex, leads: pd.TimedeltaIndex) -> np.ndarray:
        if self.period > LONGEST_PERIOD:  # a total starts at the issue time, so a period must too
            return np.tile(match_times(self.stamps, issue_times, HOUR) >= 0, (len(leads), 1))
        return _has_a_rate(self.rain, issue_times, leads)

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        return replace(self, rain=self.rain.sel(time=slice(first - LONGEST_PERIOD, last)))

    def rates(self, times: pd.DatetimeIndex) -> np.ndarray:
        rates = np.full((len(times), 1, len(self.rows)), np.nan, "f4")
        if self.period <= LONGEST_PERIOD:
            found = frames_at(self.rain, times)
            rates[found >= 0, 0] = self.rain.values[found[found >= 0]]
        return rates

    def totals(self, issued: pd.Timestamp, leads: pd.TimedeltaIndex) -> np.ndarray:
        rates = self.rain.values
        shape = (1, len(self.rows))
        return accumulate(RainClock.of(self.rain), lambda index: rates[index], shape, issued, issued + leads)
