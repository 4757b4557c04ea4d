"""When the values of a CF variable were observed: by its time coordinate, its attributes or its file's name."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.attributes import text
from npm.readers.cf_packing import coordinate_values
from npm.readers.cf_units import stated_units
from npm.readers.file_names import times_in
from npm.support.errors import InputError, LimitError
from npm.support.times import HOUR, parse_time

MAX_TIMES = 2_000_000

_SINCE = re.compile(
    r"(?P<unit>\w+) +since +(?P<year>\d{1,4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
    r"(?:(?: +|T|_)(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)? *(?P<zone>.*)",
    re.IGNORECASE,
)
_UNITS = {"s": "seconds", "sec": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "d": "days"}
_OFFSET = re.compile(
    r"\(?(?:UTC|GMT|UT|Z)? *(?:(?P<sign>[+-]?)(?P<hours>\d\d?):?(?P<minutes>\d\d)?)? *(?:UTC)?\)?"
)
_NOT_OBSERVED = re.compile(r"creat|process|produc|modif|generat|updat|b(ou)?nds")
_USUAL_NAMES = ("time", "t", "valid_time", "datetime", "date")
_STATED_TIMES = (
    "nominal_start_time",
    "nominal_product_time",
    "valid_time",
    "time",
    "start_time",
    "time_coverage_start",
)
_STATED_ENDS = ("end_time", "time_coverage_end")


class Clock(NamedTuple):
    times: pd.DatetimeIndex  # UTC
    dim: str | None = None  # None for a single frame
    bounds: tuple[pd.DatetimeIndex, pd.DatetimeIndex] | None = None  # the CF time bounds
    end: pd.Timestamp | None = None  # of a single frame, where attributes or the name give one
    file_name: str = ""  # which may state a period


def _offset(zone: str) -> pd.Timedelta | None:
    """How far ahead of UTC a zone such as "UTC+8" or "-06:00" is; None if it is no such thing."""
    match = _OFFSET.fullmatch(zone.strip().upper())
    if not match or int(match["hours"] or 0) > 14:
        return None
    ahead = pd.Timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return -ahead if match["sign"] == "-" else ahead


def _to_utc(times: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    if (ahead := _offset(zone)) is not None:
        return times - ahead
    try:
        # Only a place's name will do: CST and IST each stand for several zones.
        return times.tz_localize(ZoneInfo(zone if "/" in zone else "")).tz_convert(None)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"Its times are in the zone {zone!r}, which is unknown or ambiguous. State the offset from UTC, "
            "as in 'hours since 2024-01-01 00:00 +09:00'."
        ) from None


def _zone_in(attrs: Mapping[Any, Any]) -> str:
    """The zone that attributes other than the units name, or ""."""
    for key, value in attrs.items():
        if re.fullmatch(r"time.?zone|tz", str(key).lower()):
            return text(value)
    words = str(attrs.get("long_name", ""))
    local = re.search(r"(?:UTC|GMT) ?[+-][\d:]+|\b[A-Z]{1,2}[SD]T\b|\b[Ll]ocal\b", words)
    return local[0] if local else ""


def _from_numbers(values: np.ndarray, attrs: Mapping[Any, Any]) -> tuple[pd.DatetimeIndex, str]:
    """Times from numbers with CF units, and the zone that the units name."""
    since = _SINCE.fullmatch(stated_units(attrs))
    if not since:
        raise InputError(f"Its time units, {stated_units(attrs)!r}, are not like 'hours since 2024-01-01'.")
    # IMERG says "julian" but means ordinary dates.
    calendar = str(attrs.get("calendar", "standard")).lower().replace("julian", "standard")
    if calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        raise InputError(f"Its calendar is {calendar}; observations need real dates.")
    unit = since["unit"].lower()
    unit = _UNITS.get(unit.removesuffix("s") or unit, unit)
    year, month, day, hour, minute = (
        int(since[key] or 0) for key in ("year", "month", "day", "hour", "minute")
    )
    units = f"{unit} since {year:04}-{month:02}-{day:02} {hour:02}:{minute:02}"
    try:
        coded = xr.Variable("time", values, {"units": units, "calendar": calendar})
        times = pd.DatetimeIndex(xr.coders.CFDatetimeCoder().decode(coded).values)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"Its times, in {stated_units(attrs)!r}, cannot be read as real dates.") from None
    return times + pd.Timedelta(seconds=float(since["second"] or 0)), since["zone"]


def _decoded(variable: xr.Variable, attrs: Mapping[Any, Any], stated_zone: str) -> pd.DatetimeIndex:
    zone = ""
    if variable.dtype.kind in "iuf":
        exact = variable.dtype.kind != "f" and not {"scale_factor", "_FillValue"} & set(variable.attrs)
        times, zone = _from_numbers(
            np.ravel(variable.values if exact else coordinate_values(variable)), attrs
        )
    elif isinstance(variable.dtype, pd.DatetimeTZDtype):
        times, zone = pd.DatetimeIndex(variable.data).tz_convert(None), "UTC"
    elif variable.dtype.kind == "M":
        times = pd.DatetimeIndex(np.ravel(variable.values))
    else:
        times = _from_objects(np.ravel(variable.values))
    if times.hasnans or times.empty:
        raise InputError("Some or all of its times are missing.")
    # MERGIR's float days are some microseconds off.
    return _to_utc(times.round("s"), zone or stated_zone).as_unit("ns")


def times_of(dataset: xr.Dataset, variable: xr.Variable, described_by: xr.Variable) -> pd.DatetimeIndex:
    """The values of `variable` in UTC, flattened. Time bounds are `described_by` their coordinate."""
    zone = _zone_in(described_by.attrs) or _zone_in(dataset.attrs)
    return _decoded(variable, {**described_by.attrs, **variable.attrs}, zone)


def _from_objects(values: np.ndarray) -> pd.DatetimeIndex:
    """Times from text, or from the dates that xarray makes of other calendars."""
    if len(values) and getattr(values[0], "calendar", "julian") not in ("julian", "standard"):
        raise InputError(f"Its calendar is {values[0].calendar}; observations need real dates.")
    return pd.DatetimeIndex([parse_time(text(value)) for value in values])


def _time_coordinate(dataset: xr.Dataset, data: xr.Variable, map_dims: Collection[str]) -> xr.Variable | None:
    """The variable that gives the times of `data`. One along the map, such as scan-line times, does not."""
    other_dims = set(data.dims) - set(map_dims)
    clocks = {
        str(key).lower(): variable
        for key, variable in dataset.variables.items()
        if variable.ndim <= 1 and (set(variable.dims) <= other_dims or variable.size == 1)
        if " since " in stated_units(variable.attrs).lower()
        or variable.dtype.kind == "M"
        or (variable.dtype.kind in "OSU" and str(key).lower() in _USUAL_NAMES)
        if not _NOT_OBSERVED.search(str(key).lower())
    }

    def fitness(key: str) -> tuple[bool, ...]:
        clock = clocks[key]
        is_axis = [key] == [str(dim).lower() for dim in clock.dims]
        return clock.size > 1, clock.attrs.get("standard_name") == "time", key in _USUAL_NAMES, is_axis

    return clocks[max(clocks, key=fitness)] if clocks else None


def stated_time(attrs: Mapping[Any, Any], keys: tuple[str, ...]) -> pd.Timestamp | None:
    lowered = {str(key).lower(): value for key, value in attrs.items()}
    for key in filter(lowered.__contains__, keys):
        with suppress(InputError):  # it may be any text, and the file's name may still tell
            return parse_time(text(lowered[key]))
    return None


def _without_coordinate(attrs: Mapping[Any, Any], name: str, file_name: str) -> Clock:
    if (start := stated_time(attrs, _STATED_TIMES)) is not None:
        times = [start.floor("min")]  # a scan starts some seconds into its slot
        if (end := stated_time(attrs, _STATED_ENDS)) is not None:
            times.append(end.round("min"))
    elif not (times := times_in(file_name)):
        raise InputError(
            f"{name} has no time coordinate with units such as 'hours since 2024-01-01', no `start_time` "
            "attribute, and no time such as 20240101T0600 in its file's name."
        )
    elif len(times) > 1 and not times[0] <= times[1] <= times[0] + 24 * HOUR:
        raise InputError(f"{name} has no time coordinate, and its file's name holds more than one time.")
    in_utc = _to_utc(pd.DatetimeIndex(times), _zone_in({**attrs, "long_name": ""}))
    return Clock(
        in_utc[:1], end=in_utc[1] if len(times) > 1 and times[1] > times[0] else None, file_name=file_name
    )


def clock_of(dataset: xr.Dataset, name: str, map_dims: Collection[str], file_name: str = "") -> Clock:
    data = dataset.variables[name]
    coordinate = _time_coordinate(dataset, data, map_dims)
    if coordinate is None:
        if any(size > 1 for dim, size in data.sizes.items() if str(dim).lower() in _USUAL_NAMES):
            raise InputError(f"{name} has no time coordinate with units such as 'hours since 2024-01-01'.")
        return _without_coordinate({**dataset.attrs, **data.attrs}, name, file_name)
    if coordinate.size > MAX_TIMES:
        raise LimitError(f"It has {coordinate.size:,} times; the limit is {MAX_TIMES:,} a file.")
    dim = next((str(dim) for dim in coordinate.dims if dim in data.dims), None)
    clock = Clock(times_of(dataset, coordinate, coordinate), dim, file_name=file_name)
    named = coordinate.attrs.get("bounds") or coordinate.encoding.get("bounds")
    for key in (named, "time_bnds", "time_bounds"):
        if (bounds := dataset.variables.get(key)) is not None and bounds.size == 2 * coordinate.size:
            in_pairs = bounds.transpose(*(dim for dim in coordinate.dims if dim in bounds.dims), ...)
            edges = times_of(dataset, in_pairs, coordinate)
            starts, ends = np.sort(edges.to_numpy().reshape(-1, 2)).T
            return clock._replace(bounds=(pd.DatetimeIndex(starts), pd.DatetimeIndex(ends)))
    return clock
