"""The reference time, the lead and the member of each map in a CF forecast, however its axes are laid out."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.cf_axes import is_from_pysteps
from npm.readers.cf_packing import coordinate_values
from npm.readers.cf_times import stated_time, times_of
from npm.readers.cf_units import duration_in, stated_units
from npm.support.errors import InputError

_REFERENCE_NAMES = (
    "forecast_reference_time",
    "reference_time",
    "reftime",
    "init_time",
    "initial_time",
    "initialization_time",
    "issue_time",
    "analysis_time",
    "base_time",
    "run_time",
    "run",
)
_REFERENCE = "|".join(_REFERENCE_NAMES)
_ONLY_OF_A_RUN = r"forecast_reference_time|init(ial|ialization)?_time|issue_time|reftime\d?"
_LEAD = r"lead(_?time)?|step|forecast_(period|hour|time)|prediction_timedelta"
_VALID = r"valid_time|time\d?|t"
_MEMBER = r"realization|members?|number|ens(emble)?(_?(number|member))?"


class RunClock(NamedTuple):
    """Each lies along some of the rain's dimensions, or along none."""

    reference_time: xr.Variable
    lead: xr.Variable  # at the end of a period
    start: xr.Variable | None  # the lead at which that period starts, if CF bounds give it
    member: xr.Variable


def _find(
    dataset: xr.Dataset, dims: Collection[object], standard_name: str, names: str, taken: object = None
) -> xr.Variable | None:
    """The variable with that standard name, or else one of those names, that lies along some of `dims`."""
    fitting = [
        (str(name).lower(), variable)
        for name, variable in dataset.variables.items()
        if variable is not taken and all(dim in dims or variable.sizes[dim] == 1 for dim in variable.dims)
    ]
    standard = [variable for _, variable in fitting if variable.attrs.get("standard_name") == standard_name]
    named = [variable for name, variable in fitting if re.fullmatch(names, name)]
    return next(iter(standard + named), None)


def _holds_times(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "MOSU" or " since " in stated_units(variable.attrs).lower()


def _times(dataset: xr.Dataset, variable: xr.Variable, described_by: xr.Variable) -> xr.Variable:
    return xr.Variable(
        variable.dims, times_of(dataset, variable, described_by).to_numpy().reshape(variable.shape)
    )


def _durations(variable: xr.Variable, described_by: xr.Variable) -> xr.Variable:
    if variable.dtype.kind == "m":
        leads = pd.TimedeltaIndex(np.ravel(variable.values))
    else:
        units = stated_units({**described_by.encoding, **described_by.attrs, **variable.attrs})
        fine = re.fullmatch(r"(milli|micro|nano)seconds", units)  # as xarray may write them
        if not (unit := pd.Timedelta(1, units) if fine else duration_in(f"1 {units}")):
            raise InputError(
                f"Its leads have {f'the units {units!r}' if units else 'no units'}. Give them `units`, such "
                "as hours or minutes."
            )
        leads = pd.to_timedelta(np.ravel(coordinate_values(variable)) * unit.total_seconds(), "s")
    if leads.hasnans:
        raise InputError("Some of its leads are missing.")
    return xr.Variable(variable.dims, leads.round("s").as_unit("ns").to_numpy().reshape(variable.shape))


def _bounds_of(dataset: xr.Dataset, coordinate: xr.Variable, dims: Collection[object]) -> xr.Variable | None:
    """With the two ends along the last axis. Joining runs may have given them more of the rain's `dims`."""
    named = coordinate.attrs.get("bounds") or coordinate.encoding.get("bounds")
    for key in (named, *(("time_bnds", "time_bounds") if _holds_times(coordinate) else ())):
        if (bounds := dataset.variables.get(key)) is not None:
            pairs = [dim for dim, size in bounds.sizes.items() if size == 2 and dim not in dims]
            if len(pairs) == 1:
                return bounds.transpose(..., *pairs)
    return None


def _reference_time(
    dataset: xr.Dataset, dims: Collection[object], lead: xr.Variable | None
) -> xr.Variable | None:
    """The coordinate, or failing that a time in the attributes."""
    found = _find(dataset, dims, "forecast_reference_time", _REFERENCE)
    if found is not None and _holds_times(found):
        return found
    time = dataset.variables.get("time")
    if time is not None and is_from_pysteps(dataset):  # it counts its seconds from the last image
        return xr.Variable(
            (), 0, time.attrs if "units" in time.attrs else {"units": time.encoding.get("units", "")}
        )
    if (stated := stated_time(dataset.attrs, _REFERENCE_NAMES)) is not None:
        return xr.Variable((), stated.to_datetime64())
    # Beside an axis of leads, `time` is the start of the run.
    beside_leads = time is not None and lead is not None and lead.ndim and not set(time.dims) & set(lead.dims)
    return time if beside_leads else None


def has_reference_time(dataset: xr.Dataset) -> bool:
    lead = _find(dataset, dataset.dims, "forecast_period", _LEAD)
    return _reference_time(dataset, dataset.dims, lead) is not None


def is_forecast(dataset: xr.Dataset) -> bool:
    """Whether it is a run, and not an observation or an analysis, though these may have a reference time too."""
    if not has_reference_time(dataset):
        return False
    lead = _find(dataset, dataset.dims, "forecast_period", _LEAD)
    if lead is not None and not _holds_times(lead):
        return bool(np.any(lead.values.astype(bool)))
    stated = _find(dataset, dataset.dims, "forecast_reference_time", _ONLY_OF_A_RUN)
    return stated is not None or is_from_pysteps(dataset)


def run_clock(dataset: xr.Dataset, name: str, dims: Collection[object]) -> RunClock:
    """`dims` are those of the variable `name`, less the two of the map."""
    lead = _find(dataset, dims, "forecast_period", _LEAD)
    lead = None if lead is not None and _holds_times(lead) else lead
    if (stated := _reference_time(dataset, dims, lead)) is None:
        raise InputError(
            f"Nothing says when the run of {name} starts, so it is not known as a forecast. Give it a "
            "coordinate with the standard name forecast_reference_time."
        )
    reference_time, start = _times(dataset, stated, stated), None
    valid = _find(dataset, dims, "time", _VALID, taken=stated)
    valid = valid if valid is not None and _holds_times(valid) else None
    if lead is not None and (bounds := _bounds_of(dataset, lead, dims)) is not None:
        ends = _durations(bounds, lead)
        start, end = ends.min(bounds.dims[-1:]), ends.max(bounds.dims[-1:])
    elif valid is not None and (bounds := _bounds_of(dataset, valid, dims)) is not None:
        ends = _times(dataset, bounds, valid) - reference_time
        start, end = ends.min(bounds.dims[-1:]), ends.max(bounds.dims[-1:])
    elif lead is not None:
        end = _durations(lead, lead)
    elif valid is not None:
        end = _times(dataset, valid, valid) - reference_time
    else:
        raise InputError(f"{name} has neither leads (forecast_period) nor valid times.")
    return RunClock(reference_time, end, start, _members(dataset, name, dims))


def _members(dataset: xr.Dataset, name: str, dims: Collection[object]) -> xr.Variable:
    """Their own numbers where there are any, so that each file may hold some of them."""
    numbers = _find(dataset, dims, "realization", _MEMBER)
    if numbers is not None and numbers.dtype.kind in "iuf" and len(np.unique(numbers)) == numbers.size:
        return xr.Variable(numbers.dims, numbers.values.astype(int))
    along = (
        numbers.dims
        if numbers is not None
        else [dim for dim in dims if re.fullmatch(_MEMBER, str(dim).lower())]
    )
    return xr.Variable(along[:1], np.arange(dataset.sizes[along[0]]) if along else 0)
