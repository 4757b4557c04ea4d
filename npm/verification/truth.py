"""What forecasts are scored against, and on which cells."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import frames_at, sample_frames
from npm.totals.clock import LONGEST_PERIOD
from npm.totals.observed import totals_on_grid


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

    def covers(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Whether it has anything to score at each of `times`."""

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        """The same, with only what is needed from `first` to `last`."""

    def rates(self, times: pd.DatetimeIndex) -> np.ndarray:
        """mm/h (time, ...), NaN where it is not known."""

    def totals(self, issued: pd.Timestamp, leads: pd.TimedeltaIndex) -> np.ndarray:
        """mm (lead, ...) since `issued`, NaN where it is not known."""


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

    def covers(self, times: pd.DatetimeIndex) -> np.ndarray:
        return frames_at(self.rain, times, LONGEST_PERIOD) >= 0

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        return replace(self, rain=self.rain.sel(time=slice(first - LONGEST_PERIOD, last)))

    def rates(self, times: pd.DatetimeIndex) -> np.ndarray:
        return sample_frames(self.rain, times, self.grid)

    def totals(self, issued: pd.Timestamp, leads: pd.TimedeltaIndex) -> np.ndarray:
        return totals_on_grid(self.rain, self.grid, issued, leads)
