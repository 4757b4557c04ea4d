"""Anyone's NetCDF or Zarr, by CF attributes and the usual names."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from npm.readers.cf_axes import Order, Placement, placement, times_of
from npm.readers.cf_names import conversion, roles_in
from npm.readers.cf_periods import periods_of
from npm.readers.frames import RAIN_CHILDREN, Frames, UnusedFileError, by_period, by_satellite
from npm.support.errors import InputError
from npm.support.netcdf import NETCDF_LOCK
from npm.support.quantities import CHANNELS

_RAW: dict[str, Any] = {
    "decode_times": False,
    "decode_timedelta": False,
    "decode_coords": False,
    "create_default_indexes": False,  # nothing is read before its size is checked
    "cache": False,
}
Key = tuple[int | slice, ...]


@contextmanager
def open_netcdf(path: Path, group: str | None = None) -> Iterator[xr.Dataset]:
    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        if file.data_model.startswith("NETCDF3"):
            # The library reads zeros past the end of a cut classic file, and zero rain is dry.
            stated = sum(math.prod(data.shape) * data.dtype.itemsize for data in file.variables.values())
            if path.stat().st_size < stated:
                raise InputError("It is cut short. Get it again, or move it away.")
        dataset = xr.open_dataset(xr.backends.NetCDF4DataStore(file, group), **_RAW)
        dataset.encoding["groups"] = list(file.groups)
        yield dataset


def read_netcdf(path: Path, variable: str, key: Key) -> np.ndarray:
    # Opened for each read, so that an archive holds no handles and no chunk caches.
    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        return np.ma.filled(file[variable][key].astype("f4"), np.nan)


def _read_lazy(variable: xr.Variable, key: Key) -> np.ndarray:
    return variable[key].to_numpy()


def _picks(order: Order, window: slice) -> tuple[slice, slice | np.ndarray]:
    """The run of the file to read, and the order to put it in."""
    wanted = order[window]
    if isinstance(wanted, range):
        low, high = sorted((wanted[0], wanted[-1]))
        return slice(low, high + 1), slice(None, None, wanted.step)
    return slice(int(wanted.min()), int(wanted.max()) + 1), wanted - wanted.min()


@dataclass(frozen=True, eq=False)
class _Loader:
    fetch: Callable[[Key], np.ndarray]
    dims: tuple[str, ...]
    time_dim: str | None
    place: Placement
    scale: float
    offset: float

    def __call__(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        place = self.place
        (ys, row_order), (xs, column_order) = _picks(place.rows, rows), _picks(place.columns, columns)
        picks: dict[str | None, int | slice] = {self.time_dim: index, place.y_dim: ys, place.x_dim: xs}
        values = self.fetch(tuple(picks.get(dim, 0) for dim in self.dims))
        if self.dims.index(place.x_dim) < self.dims.index(place.y_dim):
            values = values.T
        return values[row_order][:, column_order] * self.scale + self.offset


def variable_frames(
    path: Path, dataset: xr.Dataset, name: str, role: str, attrs: Mapping[str, Any], group: str | None = None
) -> Frames:
    """One variable of an open file, as the channel `role` or as the rain of the child `role`."""
    data, place = dataset.variables[name], placement(dataset, name)
    time_dim, times = times_of(dataset, name)
    for dim, size in data.sizes.items():
        if size != 1 and dim not in (time_dim, place.y_dim, place.x_dim):
            raise InputError(f"{name} has {size} values along {dim}, which is neither time nor a map axis.")
    fetch: Callable[[Key], np.ndarray] = partial(read_netcdf, path, f"{group}/{name}" if group else name)
    if path.is_dir():
        fetch = partial(_read_lazy, data)
    load = _Loader(fetch, tuple(map(str, data.dims)), time_dim, place, *conversion(name, data, role))
    child, variable = ("images", role) if role in CHANNELS else (role, "rain")
    return Frames(child, variable, times, place.grid, load, str(path), attrs)


def _dataset_frames(
    path: Path, dataset: xr.Dataset, variables: Mapping[str, str], group: str | None, inherited: Mapping
) -> Iterator[Frames]:
    for role, name in roles_in(dataset, variables).items():
        stated = {**inherited, **dataset.attrs, **dataset.variables[name].attrs}
        source = str(stated.get("source", "Zarr" if path.is_dir() else "NetCDF"))
        attrs: dict[str, Any] = {"source": source, "variable": name}
        if str(stated.get("simulated", 0)).lower() not in ("0", "false"):
            attrs["simulated"] = 1
        if role == "rain":
            role = next((kind for kind in RAIN_CHILDREN if kind in (group or source).lower()), "other")
        frames = variable_frames(path, dataset, name, role, attrs, group)
        if frames.child == "images":
            seen_from = dataset.variables.get("satellite_longitude", stated.get("satellite_longitude"))
            yield from by_satellite(
                frames, frames.grid.satellite_longitude if seen_from is None else seen_from
            )
        else:
            imerg = (role == "imerg" or name == "precipitationCal") and "simulated" not in attrs
            starts, periods = periods_of(dataset, name, frames.times, imerg=imerg)
            yield from by_period(replace(frames, times=starts), periods)


@contextmanager
def _open_zarr(path: Path, group: str | None = None) -> Iterator[xr.Dataset]:
    import zarr

    dataset = xr.open_dataset(path, engine="zarr", group=group, consolidated=False, **_RAW)
    dataset.encoding["groups"] = list(zarr.open_group(path, mode="r").group_keys())
    yield dataset


def read(path: Path, variables: Mapping[str, str] | None = None) -> Iterator[Frames]:
    """The root of a file or store, and any groups named like a scene's children."""
    opener = _open_zarr if path.is_dir() else open_netcdf
    with opener(path) as root:
        if "lead" in root.dims and "format_version" in root.attrs:
            raise UnusedFileError("It is a forecast, not an observation.")
        frames = list(_dataset_frames(path, root, variables or {}, None, {}))
    for group in sorted({"images", *RAIN_CHILDREN} & set(root.encoding["groups"])):
        with opener(path, group) as dataset:
            frames += _dataset_frames(path, dataset, variables or {}, group, root.attrs)
    if not frames:
        fields = ", ".join(str(name) for name, data in root.variables.items() if data.ndim >= 2)
        raise UnusedFileError(
            f"None of its fields ({fields or 'it has none'}) is known as infrared or rain. "
            "If one is, name it: --variable ir105=NAME or --variable rain=NAME."
        )
    yield from frames
