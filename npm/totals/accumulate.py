"""Rates (mm/h) to totals (mm), by the trapezoid rule. A window with a missing frame is NaN."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from npm.grid import Grid
from npm.regrid import regrid_values
from npm.times import HOUR, TOLERANCE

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


def forecast_totals(forecast: xr.Dataset) -> xr.DataArray:
    """(lead, y, x) in mm from the issue time.

    The rate at the issue time is the model's `past_rain`. Without it, the first lead's rate is held.
    """
    rain = forecast["rain"].transpose("lead", "y", "x")
    opening = forecast["past_rain"].isel(past=-1) if "past_rain" in forecast else rain.isel(lead=0)
    rates = np.concatenate([opening.transpose("y", "x").values[None], rain.values])
    steps = np.diff(np.asarray(forecast.indexes["lead"] / HOUR), prepend=0).astype("f4")
    totals = np.cumsum((rates[:-1] + rates[1:]) / 2 * steps[:, None, None], axis=0)
    return xr.DataArray(totals, rain.coords, rain.dims, "total", TOTAL_ATTRS)


def observed_totals(observed: xr.DataArray, forecast: xr.Dataset) -> xr.DataArray:
    """What fell over the forecast's windows and on its grid, from every frame of `observed` (time, y, x)."""
    grid, issued = Grid.of(forecast), pd.Timestamp(forecast["init_time"].values[()])
    totals = accumulate(
        observed.indexes["time"],
        lambda index: regrid_values(observed.isel(time=index), grid),
        grid.shape,
        issued,
        issued + forecast.indexes["lead"],
    )
    return xr.DataArray(totals, forecast["rain"].coords, ("lead", "y", "x"), "total", TOTAL_ATTRS)
