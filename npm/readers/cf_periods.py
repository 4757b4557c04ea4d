"""Whether the rain of a CF file is at instants or over periods, and which periods."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.cf_axes import clock_of, decode_times
from npm.support.errors import InputError

HALF_HOUR = pd.Timedelta(minutes=30)
DAY = pd.Timedelta(days=1)

Periods = tuple[pd.DatetimeIndex, pd.TimedeltaIndex]  # each frame's start and length; 0 for an instant


def _from_bounds(dataset: xr.Dataset, clock: xr.Variable) -> Periods | None:
    bounds = dataset.variables.get(clock.attrs.get("bounds"))
    if bounds is None:
        return None
    if bounds.size != 2 * clock.size:
        raise InputError("Its time bounds are not a start and an end for each time.")
    pairs = np.sort(bounds.transpose(*clock.dims, ...).values.reshape(-1, 2))
    starts, ends = (decode_times(edge, {**clock.attrs, **bounds.attrs}) for edge in pairs.T)
    return starts, ends - starts


def periods_of(dataset: xr.Dataset, name: str, times: pd.DatetimeIndex, *, imerg: bool) -> Periods:
    """The periods of the rain `name`, whose stamps are `times`."""
    data, clock = dataset.variables[name], clock_of(dataset, name)
    if "period" in dataset.variables and dataset.variables["period"].dims == clock.dims:  # a saved scene
        return times, pd.TimedeltaIndex(
            xr.coders.CFTimedeltaCoder().decode(dataset.variables["period"]).values
        )
    at_points = re.search(r"time: *point", str(data.attrs.get("cell_methods")))
    if not at_points and (stated := _from_bounds(dataset, clock)):
        return stated
    steps = np.diff(times.unique().sort_values())
    step = steps.min() if len(steps) else None
    length = pd.Timedelta(0)
    if re.search(r"/ ?d|d(ay)?\W*-1", str(data.attrs.get("units"))) and step is not None and step >= DAY:
        length = DAY
    elif imerg and step in (None, HALF_HOUR):
        length = HALF_HOUR
    return times, pd.TimedeltaIndex([length] * len(times))
