"""A forecast's expected rates (mm/h), and its totals (mm) by the trapezoid rule."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from npm.nowcasters.calibration import expected_rate
from npm.nowcasters.protocol import FIELD
from npm.support.times import HOUR

MEANS = "rain_is_mean"  # an attribute: 1 if a rate is the mean since the lead before, not that at the lead
# A coordinate: the lead at which each such mean starts. It stays true if leads are dropped.
MEAN_FROM = "mean_from"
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


def _opening_rate(forecast: xr.Dataset, rates: np.ndarray) -> np.ndarray:
    """The rate at the issue time is the model's `past_rain`. Without it, the first lead's rate is held."""
    return (
        forecast["past_rain"].transpose("past", "y", "x").values[-1] if "past_rain" in forecast else rates[0]
    )


def _means_between(forecast: xr.Dataset, leads: pd.Index) -> np.ndarray:
    """The mean of `rain` (lead, y, x) since the one before, for each of `leads`, which are among the forecast's."""
    own, rates = forecast.indexes["lead"], forecast["rain"].transpose(*FIELD).values
    if not forecast.attrs.get(MEANS):
        rates = (np.concatenate([_opening_rate(forecast, rates)[None], rates[:-1]]) + rates) / 2
    hours = np.diff(np.asarray(own / HOUR), prepend=0)
    steps = [slice(*pair) for pair in pairwise([0, *own.get_indexer(leads) + 1])]
    return np.array([np.average(rates[some], axis=0, weights=hours[some]) for some in steps], "f4")


def marked_as_means(forecast: xr.Dataset) -> xr.Dataset:
    """For a forecast whose rates are means since the lead before."""
    starts = forecast.indexes["lead"][:-1].insert(0, pd.Timedelta(0))
    described = {"long_name": "Lead at which the period of a mean rate starts"}
    return forecast.assign_coords({MEAN_FROM: ("lead", starts, described)}).assign_attrs({MEANS: 1})


def as_means(forecast: xr.Dataset, leads: pd.Index) -> xr.Dataset:
    """The forecast at `leads`, with `rain` as the mean since the lead before."""
    at_leads = forecast.sel(lead=leads)
    rain = at_leads["rain"].transpose(*FIELD).copy(data=_means_between(forecast, leads))
    return marked_as_means(at_leads.assign(rain=rain))


def on_one_footing(forecasts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """If any holds means over its steps, all as means between the leads that they share; else as they are."""
    if not any(forecast.attrs.get(MEANS) for forecast in forecasts):
        return list(forecasts)
    leads = reduce(pd.Index.intersection, (forecast.indexes["lead"] for forecast in forecasts))
    return [as_means(forecast, leads) for forecast in forecasts]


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


def forecast_totals(forecast: xr.Dataset) -> xr.DataArray:
    """The expected mm (lead, y, x) since the issue time.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.

    Returns
    -------
    Its `total`. A forecast of format 1 has none, and gets the sum of its `rain`, with a `comment` that says so.

    Examples
    --------
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T05:00", "gpi")
    >>> npm.totals.forecast_totals(forecast).attrs["units"]
    'mm'
    """
    if "total" in forecast:
        return forecast["total"].transpose(*FIELD, missing_dims="ignore")
    rain = forecast["rain"].transpose(*FIELD)
    totals = running_totals(_opening_rate(forecast, rain.values), rain.values, forecast.indexes["lead"])
    attrs = {"units": "mm", "long_name": "Sum of the rain maps since the issue time", "comment": SUMMED_MAPS}
    return xr.DataArray(totals, rain.coords, rain.dims, "total", attrs)
