"""Where and when the values of a CF variable lie, whatever its axes are called and however they run."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from npm.geo.grid import LONLAT, Grid, check_frame_size
from npm.support.errors import InputError, LimitError

MAX_TIMES = 2_000_000
Order = range | np.ndarray  # the file's index of each row or column of the grid

_NAMES = {
    "latitude": r"(nav_|x)?lat(itude)?s?(_\d)?",
    "longitude": r"(nav_|x)?lon(g|gitude)?s?(_\d)?",
    "projection_y_coordinate": r"y|yc|northing",
    "projection_x_coordinate": r"x|xc|easting",
}
_DEGREES = {"latitude": r"degrees?_?n(orth)?", "longitude": r"degrees?_?e(ast)?"}
_METRES = {"m": 1.0, "metre": 1.0, "meter": 1.0, "km": 1000.0, "kilometre": 1000.0, "kilometer": 1000.0}


class Placement(NamedTuple):
    grid: Grid
    y_dim: str
    x_dim: str
    rows: Order
    columns: Order


def _units(variable: xr.Variable) -> str:
    return str(variable.attrs.get("units", "")).strip().lower()


def _find(dataset: xr.Dataset, data: xr.Variable, axis: str) -> xr.Variable | None:
    for name, variable in dataset.variables.items():
        described = (
            variable.attrs.get("standard_name") == axis
            or re.fullmatch(_NAMES[axis], str(name).lower())
            or (axis in _DEGREES and re.fullmatch(_DEGREES[axis], _units(variable)))
        )
        if described and variable.ndim in (1, 2) and set(variable.dims) <= set(data.dims):
            return variable
    return None


def _along_one_dim(coordinate: xr.Variable) -> xr.Variable:
    """A two-dimensional coordinate that changes along one dimension only, as a one-dimensional one."""
    if coordinate.ndim == 1:
        return coordinate
    for dim in coordinate.dims:
        if float(abs(coordinate - coordinate.isel({dim: 0})).max(skipna=False)) < 1e-4:
            return coordinate.isel({dim: 0})
    raise InputError("The cells lie on a curved grid with no CF grid mapping. Add one, or regrid the file.")


@lru_cache(maxsize=16)
def _crs_of(attrs: tuple[tuple[str, Any], ...]) -> pyproj.CRS:
    return pyproj.CRS.from_cf(dict(attrs))


def _projection(dataset: xr.Dataset, data: xr.Variable) -> pyproj.CRS | None:
    named = str(data.attrs.get("grid_mapping", "")).partition(":")[0]
    for name in (named, "crs", "spatial_ref"):
        attrs = dataset.variables[name].attrs if name in dataset.variables else {}
        if {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(attrs):
            plain = {key: np.asarray(value).tolist() for key, value in attrs.items()}
            return _crs_of(tuple((key, tuple(v) if isinstance(v, list) else v) for key, v in plain.items()))
    return None


def _metres(coordinate: xr.Variable, mapping: Mapping[str, Any]) -> np.ndarray:
    scales = {"": 1.0, **_METRES}
    if height := mapping.get("perspective_point_height"):
        scales |= {"rad": height, "radian": height, "microradian": height / 1e6}
    if (units := _units(coordinate).removesuffix("s")) not in scales:
        raise InputError(f"The projected coordinates are in {_units(coordinate)!r}, not in m or km.")
    return coordinate.values.astype("f8") * scales[units]


def _compact(order: np.ndarray) -> Order:
    """A range where that will do: an archive holds one order for each file."""
    steps = set(np.diff(order).tolist())
    if steps not in ({1}, {-1}):
        return order
    step = steps.pop()
    return range(order[0], order[-1] + step, step)


def _eastward(longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes in one ascending run, and their indices. A region starts after the widest gap."""
    wrapped, order = np.unique(np.round((longitudes + 180) % 360 - 180, 9), return_index=True)
    gaps = np.diff(wrapped, prepend=wrapped[-1] - 360)
    first = int(gaps.argmax()) if gaps.max() > 1.5 * np.median(gaps[1:]) else 0
    return np.concatenate([wrapped[first:], wrapped[:first] + 360]), np.roll(order, -first)


def placement(dataset: xr.Dataset, name: str) -> Placement:
    data = dataset.variables[name]
    crs = _projection(dataset, data)
    plane = [_find(dataset, data, f"projection_{axis}_coordinate") for axis in "yx"]
    globe = [_find(dataset, data, axis) for axis in ("latitude", "longitude")]
    if crs is not None and crs.is_geographic and crs.is_derived:
        raise InputError("The grid has a rotated pole. Put the data on longitude and latitude first.")
    projected = crs is not None and not crs.is_geographic
    y, x = plane if projected or (crs is not None and globe[0] is None) else globe
    if y is None or x is None:
        raise InputError(
            f"{name} has dimensions {data.dims}, with neither latitude and longitude nor x and y with a CF "
            "grid mapping. Give its coordinates the units degrees_north and degrees_east, or add the mapping."
        )
    check_frame_size(*((y.size, x.size) if y.ndim == x.ndim == 1 else (y.shape if y.ndim == 2 else x.shape)))
    y, x = _along_one_dim(y), _along_one_dim(x)
    if y.dims == x.dims or min(y.size, x.size) < 2:
        raise InputError(f"{name} is a list of points or a single line, not a grid.")
    if crs is not None and projected:
        ys, xs = (_metres(axis, crs.to_cf()) for axis in (y, x))
        xs, columns = np.sort(xs), np.argsort(xs)
    else:
        ys, (xs, columns) = y.values.astype("f8"), _eastward(x.values.astype("f8"))
    grid = Grid.from_centres(xs, np.sort(ys), crs.to_wkt() if crs is not None and projected else LONLAT)
    return Placement(grid, str(y.dims[0]), str(x.dims[0]), _compact(np.argsort(ys)), _compact(columns))


def clock_of(dataset: xr.Dataset, name: str) -> xr.Variable:
    data = dataset.variables[name]
    clocks = {
        str(key): variable
        for key, variable in dataset.variables.items()
        if " since " in _units(variable) and variable.ndim <= 1
        if set(variable.dims) <= set(data.dims) or variable.size == 1
    }
    if not clocks:
        raise InputError(f"{name} has no time coordinate with units such as 'hours since 2024-01-01'.")

    def fitness(key: str) -> tuple[bool, bool, bool]:
        clock = clocks[key]
        return clock.size > 1, clock.attrs.get("standard_name") == "time", key.lower() in ("time", "t")

    clock = clocks[max(clocks, key=fitness)]
    if clock.size > MAX_TIMES:
        raise LimitError(f"It has {clock.size:,} times; the limit is {MAX_TIMES:,} a file.")
    return clock


def decode_times(values: np.ndarray, attrs: Mapping[str, Any]) -> pd.DatetimeIndex:
    # IMERG says "julian" but means ordinary dates.
    calendar = str(attrs.get("calendar", "standard")).lower().replace("julian", "standard")
    if calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        raise InputError(f"Its calendar is {calendar}; observations need real dates.")
    raw = xr.Variable("time", np.ravel(values), {"units": attrs["units"], "calendar": calendar})
    # MERGIR's float days are some microseconds off.
    times = pd.DatetimeIndex(xr.coders.CFDatetimeCoder().decode(raw).values).round("s").as_unit("ns")
    if times.hasnans or times.empty:
        raise InputError("Some or all of its times are missing.")
    return times


def times_of(dataset: xr.Dataset, name: str) -> tuple[str | None, pd.DatetimeIndex]:
    """The time dimension, or None for a single frame with a scalar time, and the times in UTC."""
    clock = clock_of(dataset, name)
    dim = next((str(dim) for dim in clock.dims if dim in dataset.variables[name].dims), None)
    return dim, decode_times(clock.values, clock.attrs)
