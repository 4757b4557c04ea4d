"""Rates (mm/h) to totals (mm), by the trapezoid rule. A window with a missing frame is NaN."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values
from npm.support.times import HOUR, TOLERANCE

TOTAL_ATTRS = {"units": "mm", "long_name": "Rain since the issue time"}


def longest_gap(stamps: pd.DatetimeIndex) -> pd.Timedelta:
    """Frames further apart than this have one missing between them."""
    usual = pd.Series(stamps).diff().median() if len(stamps) > 1 else HOUR
    return 1.5 * min(usual, HOUR)


def trapezoid_weights(
    stamps: pd.DatetimeIndex, start: pd.Timestamp, end: pd.Timestamp, gap: pd.Timedelta
) -> dict[int, float] | None:
    """The hours that each frame counts for between `start` and `end`, or None if a frame is missing.

    Rain changes linearly between frames. The frame next to an end of the window is held up to that
    end if it is less than a step, and at most 10 minutes, away.
    """
    first = max(int(stamps.searchsorted(start, "right")) - 1, 0)
    last = min(int(stamps.searchsorted(end, "left")), len(stamps) - 1)
    if first < last and stamps[first + 1] - stamps[first] > gap and stamps[first] < start:
        first += 1
    if first < last and stamps[last] - stamps[last - 1] > gap and stamps[last] > end:
        last -= 1
    held = max(stamps[first] - start, end - stamps[last])
    hours = np.asarray((stamps[first : last + 1] - start) / HOUR)
    if held > min(TOLERANCE, gap / 2) or (np.diff(hours) > gap / HOUR).any():
        return None
    span = (end - start) / HOUR
    nodes = np.unique([0, *hours.clip(0, span), span])
    shares = (np.trapezoid(np.interp(nodes, hours, alone), nodes) for alone in np.eye(len(hours)))
    return {index: float(share) for index, share in enumerate(shares, first) if share > 0}


def accumulate(
    stamps: pd.DatetimeIndex,
    frame: Callable[[int], np.ndarray],
    shape: tuple[int, ...],
    start: pd.Timestamp,
    ends: pd.DatetimeIndex,
    gap: pd.Timedelta | None = None,
) -> np.ndarray:
    """Totals (end, *shape) from `start`. `frame(i)` is the rate at `stamps[i]`, and is read as needed."""
    gap = longest_gap(stamps) if gap is None else gap
    totals = np.full((len(ends), *shape), np.nan, "f4")
    running = np.zeros(shape)
    for index, (opening, closing) in enumerate(zip([start, *ends[:-1]], ends, strict=True)):
        if (weights := trapezoid_weights(stamps, opening, closing, gap)) is None:
            break
        for position, hours in weights.items():
            running += hours * frame(position)
        totals[index] = running
    return totals


def running_totals(opening: np.ndarray, rates: np.ndarray, leads: pd.Index) -> np.ndarray:
    """mm at each of `leads`, from the rate (y, x) at the issue time and the `rates` (lead, y, x) after it."""
    steps = np.diff(np.asarray(leads / HOUR), prepend=0).astype("f4")
    before = np.concatenate([opening[None], rates[:-1]])
    return np.cumsum((before + rates) / 2 * steps[:, None, None], axis=0)


def totals_on_grid(observed: xr.DataArray, grid: Grid, issued: pd.Timestamp, leads: pd.Index) -> np.ndarray:
    """mm (lead, y, x) on `grid`, from every frame of `observed` (time, y, x)."""

    @lru_cache(2)  # a window opens on the frames that closed the last
    def frame(index: int) -> np.ndarray:
        return regrid_values(observed.isel(time=index), grid)

    return accumulate(observed.indexes["time"], frame, grid.shape, issued, issued + leads)


def forecast_totals(forecast: xr.Dataset) -> xr.DataArray:
    """(lead, y, x) in mm from the issue time.

    The rate at the issue time is the model's `past_rain`. Without it, the first lead's rate is held.
    """
    rain = forecast["rain"].transpose("lead", "y", "x")
    opening = forecast["past_rain"].isel(past=-1) if "past_rain" in forecast else rain.isel(lead=0)
    totals = running_totals(opening.transpose("y", "x").values, rain.values, forecast.indexes["lead"])
    return xr.DataArray(totals, rain.coords, rain.dims, "total", TOTAL_ATTRS)


def observed_totals(observed: xr.DataArray, forecast: xr.Dataset) -> xr.DataArray:
    """What fell over the forecast's windows, on its grid."""
    issued = pd.Timestamp(forecast["init_time"].values[()])
    totals = totals_on_grid(observed, Grid.of(forecast), issued, forecast.indexes["lead"])
    return xr.DataArray(totals, forecast["rain"].coords, ("lead", "y", "x"), "total", TOTAL_ATTRS)
