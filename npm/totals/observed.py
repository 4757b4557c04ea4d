"""What fell: observed rain (mm/h) summed over windows (mm). A gap gives NaN."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import MIN_COVERAGE, regrid_values
from npm.totals.clock import RainClock
from npm.totals.footprints import Footprints, Place


def accumulate(
    clock: RainClock,
    frame: Callable[[int], np.ndarray],
    shape: tuple[int, ...],
    start: pd.Timestamp,
    ends: pd.DatetimeIndex,
) -> np.ndarray:
    """Totals (end, *shape) from `start`. `frame(i)` is the rate in the clock's frame i, and is read as needed."""
    totals = np.full((len(ends), *shape), np.nan, "f4")
    running = np.zeros(shape)
    reached = start
    for index in np.argsort(ends):
        weights = clock.weights(reached, ends[index])
        if weights is None:
            continue  # a later window may yet be whole, if it closes where a long period does
        for position, hours in weights.items():
            running += hours * frame(position)
        totals[index] = running
        reached = ends[index]
    return totals


def totals_on_grid(observed: xr.DataArray, grid: Grid, issued: pd.Timestamp, leads: pd.Index) -> np.ndarray:
    """mm (lead, y, x) on `grid` since `issued`, from every frame of `observed` (time, y, x)."""

    @lru_cache(2)  # a window opens on the frames that closed the last
    def frame(index: int) -> np.ndarray:
        return regrid_values(observed.isel(time=index), grid)

    return accumulate(RainClock.of(observed), frame, grid.shape, issued, issued + leads)


def observed_totals(observed: xr.DataArray, forecast: xr.Dataset) -> xr.DataArray:
    """What fell between a forecast's issue time and each of its leads.

    Parameters
    ----------
    observed
        Rain (time, y, x) in mm/h, such as `scene["imerg/rain"]`. Frames with a coordinate `period` are
        means over that long from their stamps, and are summed as such. Instants are joined by straight lines.
    forecast
        Gives the issue time, the leads and the grid.

    Returns
    -------
    mm (lead, y, x) on the forecast's grid. NaN where a frame of the window is missing.

    Examples
    --------
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T05:00", "gpi")
    >>> error = forecast["total"] - npm.totals.observed_totals(scene["imerg/rain"], forecast)
    >>> error.dims
    ('lead', 'y', 'x')
    """
    issued = pd.Timestamp(forecast["init_time"].values[()])
    leads = pd.TimedeltaIndex(np.atleast_1d(forecast["lead"]))
    totals = totals_on_grid(observed, Grid.of(forecast), issued, leads)
    like = forecast["rain"].transpose(..., "y", "x")
    attrs = {"units": "mm", "long_name": "Rain since the issue time"}
    return xr.DataArray(totals.reshape(like.shape), like.coords, like.dims, "total", attrs)


class ObservedAtPlaces:
    """The rain that fell on places, from the cells of `rain` (time, y, x) itself. Each frame is read once."""

    def __init__(self, rain: xr.DataArray, places: Sequence[Place]) -> None:
        self._rain = rain
        self._clock = RainClock.of(rain)
        self._footprints = Footprints.of(places, Grid.of(rain))
        self._rates: dict[int, np.ndarray] = {}

    def totals(self, start: pd.Timestamp, ends: pd.DatetimeIndex) -> np.ndarray:
        """mm (end, place) since `start`. NaN from a frame that is missing, or that knows under half of the place."""
        return accumulate(self._clock, self._rate, (len(self._footprints),), start, ends)

    def _rate(self, index: int) -> np.ndarray:
        if index not in self._rates:
            mean, coverage = self._footprints.mean(self._rain.isel(time=index).to_numpy())
            self._rates[index] = np.where(coverage >= MIN_COVERAGE, mean, np.nan)
        return self._rates[index]
