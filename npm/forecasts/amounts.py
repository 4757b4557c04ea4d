"""Rates (mm/h) to totals (mm), by the trapezoid rule. A window with a missing frame is NaN."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values
from npm.nowcasters.protocol import FIELD
from npm.support.times import HOUR, TOLERANCE

RATE_ATTRS = {
    "mean_rain": {
        "units": "mm/h",
        "standard_name": "lwe_precipitation_rate",
        "long_name": "Expected rain rate",
    },
    "member_rain": {
        "units": "mm/h",
        "standard_name": "lwe_precipitation_rate",
        "long_name": "Rain rate of a member",
    },
}
TOTAL_ATTRS = {
    "total": {"units": "mm", "long_name": "Expected rain since the issue time"},
    "member_total": {"units": "mm", "long_name": "Rain of a member since the issue time"},
}
SUMMED_MAPS = (
    "This forecast was saved without expected amounts, so its totals are sums of the `rain` maps. For a model "
    "with chances they overstate heavy rain, by a factor of two or more. Run the forecast again."
)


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
    hours = np.diff(np.asarray(leads / HOUR), prepend=0).astype("f4")
    totals = np.empty(rates.shape, "f4")
    for index, total in enumerate(totals):
        np.add(rates[index - 1] if index else opening, rates[index], out=total)
        total *= hours[index] / 2
        if index:
            total += totals[index - 1]
    return totals


def expected_rate(odds: np.ndarray, class_means: np.ndarray) -> np.ndarray:
    """mm/h from the chances (rate, ...) of reaching each rate: each class's chance times its mean."""
    return np.einsum("k,k...->...", np.diff(class_means, prepend=0).astype("f4"), odds)


def _opening_rate(forecast: xr.Dataset, rates: np.ndarray) -> np.ndarray:
    """The rate at the issue time is the model's `past_rain`. Without it, the first lead's rate is held."""
    return (
        forecast["past_rain"].transpose("past", "y", "x").values[-1] if "past_rain" in forecast else rates[0]
    )


def with_amounts(forecast: xr.Dataset) -> xr.Dataset:
    """Add `mean_rain` and `total` to a whole forecast, and `member_total` if it has members of its own."""
    leads, added = forecast.indexes["lead"], {}
    if "odds" in forecast:
        expected = expected_rate(forecast["odds"].values, forecast["class_mean"].values)
        opening, mean = expected[0], expected[1:]
    else:
        if "mean_rain" in forecast:
            mean = forecast["mean_rain"].values
        elif "member_rain" in forecast:
            mean = forecast["member_rain"].values.mean(axis=0)
        else:
            mean = forecast["rain"].values.copy()
        opening = _opening_rate(forecast, mean)
    added["mean_rain"] = xr.Variable(FIELD, mean, RATE_ATTRS["mean_rain"])
    added["total"] = xr.Variable(FIELD, running_totals(opening, mean, leads), TOTAL_ATTRS["total"])
    if "member_rain" in forecast:
        members = forecast["member_rain"].values
        totals = [running_totals(_opening_rate(forecast, rain), rain, leads) for rain in members]
        added["member_rain"] = xr.Variable(("member", *FIELD), members, RATE_ATTRS["member_rain"])
        added["member_total"] = xr.Variable(("member", *FIELD), np.stack(totals), TOTAL_ATTRS["member_total"])
    return forecast.assign(added)


def totals_on_grid(observed: xr.DataArray, grid: Grid, issued: pd.Timestamp, leads: pd.Index) -> np.ndarray:
    """mm (lead, y, x) on `grid`, from every frame of `observed` (time, y, x)."""

    @lru_cache(2)  # a window opens on the frames that closed the last
    def frame(index: int) -> np.ndarray:
        return regrid_values(observed.isel(time=index), grid)

    return accumulate(observed.indexes["time"], frame, grid.shape, issued, issued + leads)


def forecast_totals(forecast: xr.Dataset) -> xr.DataArray:
    """The expected mm (lead, y, x) since the issue time.

    A forecast of format 1 has none. It gets the sum of its `rain`, with a `comment` that says so.
    """
    if "total" in forecast:
        return forecast["total"].transpose(*FIELD, missing_dims="ignore")
    rain = forecast["rain"].transpose(*FIELD)
    totals = running_totals(_opening_rate(forecast, rain.values), rain.values, forecast.indexes["lead"])
    attrs = {"units": "mm", "long_name": "Sum of the rain maps since the issue time", "comment": SUMMED_MAPS}
    return xr.DataArray(totals, rain.coords, rain.dims, "total", attrs)


def observed_totals(observed: xr.DataArray, forecast: xr.Dataset) -> xr.DataArray:
    """What fell over the forecast's windows, on its grid."""
    issued = pd.Timestamp(forecast["init_time"].values[()])
    totals = totals_on_grid(observed, Grid.of(forecast), issued, forecast.indexes["lead"])
    return xr.DataArray(totals, forecast["rain"].coords, ("lead", "y", "x"), "total", {"units": "mm"})
