"""NetCDF that follows the CF conventions on a latitude-longitude grid, such as the corpus."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm.errors import InputError
from npm.grid import Grid
from npm.sources.frames import CHANNELS, Frames

_AXIS_NAMES = {"y": {"lat", "latitude"}, "x": {"lon", "longitude"}, "time": {"time"}}
_UNITS = {  # scale and offset, to K or mm/h
    "images": {"k": (1.0, 0.0), "kelvin": (1.0, 0.0)},
    "rain": {"mm/h": (1.0, 0.0), "mm/hr": (1.0, 0.0), "mmh-1": (1.0, 0.0)},
}


def open_netcdf(path: Path, group: str | None = None) -> xr.Dataset:
    return xr.open_dataset(path, engine="netcdf4", group=group, decode_times=False, cache=False)


def _axis(variable: xr.DataArray, axis: str) -> str:
    for dim in map(str, variable.dims):
        if dim.lower() in _AXIS_NAMES[axis] or variable[dim].attrs.get("standard_name") in _AXIS_NAMES[axis]:
            return dim
    raise InputError(f"{variable.name} has no {axis} axis among its dimensions {variable.dims}.")


def _decode_times(time: xr.DataArray) -> pd.DatetimeIndex:
    # IMERG says "julian" but means ordinary dates; MERGIR's float days are some microseconds off.
    calendar = time.attrs.get("calendar", "standard").replace("julian", "standard")
    raw = xr.Variable("time", time.values, {"units": time.attrs["units"], "calendar": calendar})
    return pd.DatetimeIndex(xr.coders.CFDatetimeCoder().decode(raw).values).round("s")


@dataclass(frozen=True)
class _Loader:
    variable: xr.Variable  # lazy, (time, y, x), row 0 south
    scale: float
    offset: float

    def __call__(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        return self.variable[index, rows, columns].to_numpy() * self.scale + self.offset


def variable_frames(
    path: Path, data: xr.DataArray, child: str, name: str, attrs: Mapping[str, Any]
) -> Frames:
    """One variable, whatever the order and direction of its axes."""
    time, y, x = (_axis(data, axis) for axis in ("time", "y", "x"))
    data = data.transpose(time, y, x)
    data = data.isel({dim: slice(None, None, -1) for dim in (y, x) if data[dim][0] > data[dim][-1]})
    known = _UNITS["images" if child == "images" else "rain"]
    units = re.sub(r"\s", "", str(data.attrs.get("units", ""))).lower()
    if units not in known:
        raise InputError(f"{data.name} has units {data.attrs.get('units')!r}; known are {', '.join(known)}.")
    grid = Grid.from_centres(np.unwrap(data[x].values, period=360), data[y].values)
    loader = _Loader(data.variable, *known[units])
    return Frames(child, name, _decode_times(data[time]), grid, loader, str(path), attrs)


def read(path: Path) -> Iterator[Frames]:
    with open_netcdf(path) as dataset:
        for name, data in dataset.data_vars.items():
            source = str(data.attrs.get("source", dataset.attrs.get("source", "NetCDF")))
            if name in CHANNELS:
                yield variable_frames(path, data, "images", str(name), {"source": source})
            elif name == "rain":
                child = next((kind for kind in ("imerg", "radar") if kind in source.lower()), "other")
                yield variable_frames(path, data, child, "rain", {"source": source})
