"""Where the values of a CF variable lie, whatever its axes are called and however they run."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr

from npm.geo.grid import LONLAT, Grid, check_frame_size
from npm.readers.cf_packing import coordinate_values
from npm.support.errors import InputError

Order = range | np.ndarray  # the file's index of each row or column of the grid

_NAMES = {
    "latitude": r"(nav_|x)?lat(itude)?s?(_\d)?",
    "longitude": r"(nav_|x)?lon(g|gitude)?s?(_\d)?",
    "projection_y_coordinate": r"n?y|yc|northing",
    "projection_x_coordinate": r"n?x|xc|easting",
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


def _find_coordinate(dataset: xr.Dataset, data: xr.Variable, axis: str) -> xr.Variable | None:
    """The coordinate of `data` most likely to be `axis`. The satellite's own position has the same units."""
    merits: dict[str, tuple[bool, ...]] = {}
    for name, variable in dataset.variables.items():
        if variable.ndim not in (1, 2) or not set(variable.dims) <= set(data.dims):
            continue
        named = bool(re.fullmatch(_NAMES[axis], str(name).lower()))
        standard = variable.attrs.get("standard_name") == axis
        in_degrees = axis in _DEGREES and bool(re.fullmatch(_DEGREES[axis], _units(variable)))
        along_time = any(re.fullmatch(r"t|\w*time", str(dim).lower()) for dim in variable.dims)
        if named or standard or in_degrees:
            is_axis = variable.dims == (name,)
            of_satellite = bool(re.search(r"sat|sub|nadir|ssp|sun|solar", str(name).lower()))
            merits[str(name)] = (not along_time, not of_satellite, is_axis, named, standard)
    return dataset.variables[max(merits, key=merits.__getitem__)] if merits else None


def _along_one_dim(coordinate: xr.Variable) -> xr.Variable:
    """A two-dimensional coordinate that changes along one dimension only, as a one-dimensional one."""
    coordinate = xr.Variable(coordinate.dims, coordinate_values(coordinate), coordinate.attrs)
    if coordinate.ndim == 1:
        return coordinate
    for dim in coordinate.dims:
        if float(abs(coordinate - coordinate.isel({dim: 0})).max(skipna=False)) < 1e-4:
            return coordinate.isel({dim: 0})
    raise InputError("The cells lie on a curved grid with no CF grid mapping. Add one, or regrid the file.")


@lru_cache(maxsize=16)
def _crs_of(attrs: tuple[tuple[str, Any], ...]) -> pyproj.CRS:
    return pyproj.CRS.from_cf(dict(attrs))


@lru_cache(maxsize=16)
def _crs_of_text(text: str) -> pyproj.CRS:
    """The CRS in PROJ text. Older files give the Earth and the orbit in km, and the cells in metres."""
    if re.search(r"\+a=\d{4}(?!\d)", text):
        text = re.sub(r"\+([abh])=([\d.]+)", lambda found: f"+{found[1]}={1000 * float(found[2])}", text)
    return pyproj.CRS(text.replace("+units=km", ""))


def is_from_pysteps(dataset: xr.Dataset) -> bool:
    return str(dataset.attrs.get("title", "")).startswith("pysteps") and "projection" in dataset.attrs


def _projection(dataset: xr.Dataset, data: xr.Variable) -> pyproj.CRS | None:
    if is_from_pysteps(dataset):  # its grid mapping lacks the Earth's shape, which moves cells by kilometres
        return _crs_of_text(str(dataset.attrs["projection"]))
    named = str(data.attrs.get("grid_mapping") or data.encoding.get("grid_mapping", "")).partition(":")[0]
    for name in (named, "crs", "spatial_ref"):
        attrs = dataset.variables[name].attrs if name in dataset.variables else {}
        if {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(attrs):
            plain = {key: np.asarray(value).tolist() for key, value in attrs.items()}
            return _crs_of(tuple((key, tuple(v) if isinstance(v, list) else v) for key, v in plain.items()))
    return _crs_of_text(str(dataset.attrs["gdal_projection"])) if "gdal_projection" in dataset.attrs else None


def _metres(coordinate: xr.Variable, mapping: Mapping[str, Any]) -> np.ndarray:
    scales = {"": 1.0, **_METRES}
    if height := mapping.get("perspective_point_height"):
        scales |= {"rad": height, "radian": height, "microradian": height / 1e6}
    if (units := _units(coordinate).removesuffix("s")) not in scales:
        raise InputError(f"The projected coordinates are in {_units(coordinate)!r}, not in m or km.")
    return coordinate.values.astype("f8") * scales[units]


def compact_order(order: np.ndarray) -> Order:
    """`order` as a range if it is one, to save memory: an archive holds one for each file."""
    steps = set(np.diff(order).tolist())
    if steps not in ({1}, {-1}):
        return order
    step = steps.pop()
    return range(order[0], order[-1] + step, step)


def eastward(longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes in one ascending run, and their indices. A region starts after the widest gap."""
    wrapped, order = np.unique(np.round((longitudes + 180) % 360 - 180, 9), return_index=True)
    gaps = np.diff(wrapped, prepend=wrapped[-1] - 360)
    first = int(gaps.argmax()) if gaps.max() > 1.5 * np.median(gaps[1:]) else 0
    return np.concatenate([wrapped[first:], wrapped[:first] + 360]), np.roll(order, -first)


def placement(dataset: xr.Dataset, name: str) -> Placement:
    data = dataset.variables[name]
    crs = _projection(dataset, data)
    plane = [_find_coordinate(dataset, data, f"projection_{axis}_coordinate") for axis in "yx"]
    globe = [_find_coordinate(dataset, data, axis) for axis in ("latitude", "longitude")]
    if crs is not None and crs.is_geographic and crs.is_derived:
        raise InputError("The grid has a rotated pole. Put the data on longitude and latitude first.")
    projected = crs is not None and not crs.is_geographic
    y, x = plane if projected or (crs is not None and globe[0] is None) or is_from_pysteps(dataset) else globe
    if y is None or x is None:
        if any(re.search(r"station|gauge|site", str(dim).lower()) for dim in data.dims):
            raise InputError(f"{name} is a list of points, such as gauges, not a grid.")
        raise InputError(
            f"{name} has dimensions {data.dims}, with neither latitude and longitude nor x and y with a CF "
            "grid mapping. Give its coordinates the units degrees_north and degrees_east, or add the mapping."
        )
    map_dims = {*y.dims, *x.dims}
    if len(map_dims) == 2:
        check_frame_size(*(size for dim, size in data.sizes.items() if dim in map_dims))
    elif len(map_dims) == 1:
        raise InputError(f"{name} is a list of points, such as gauges, not a grid.")
    else:
        raise InputError(
            f"The coordinates of {name} change with time, or lie along more than two dimensions."
        )
    y, x = _along_one_dim(y), _along_one_dim(x)
    if y.dims == x.dims or min(y.size, x.size) < 2:
        raise InputError(f"{name} is a single point or line, not a grid.")
    if crs is not None and projected:
        ys, xs = (_metres(axis, crs.to_cf()) for axis in (y, x))
        xs, columns = np.sort(xs), np.argsort(xs)
    else:
        ys, (xs, columns) = y.values.astype("f8"), eastward(x.values.astype("f8"))
    grid = Grid.from_centres(xs, np.sort(ys), crs.to_wkt() if crs is not None and projected else LONLAT)
    return Placement(
        grid, str(y.dims[0]), str(x.dims[0]), compact_order(np.argsort(ys)), compact_order(columns)
    )
