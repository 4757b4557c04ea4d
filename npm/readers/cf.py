"""Anyone's NetCDF or Zarr, by CF attributes and the usual names."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from npm.readers.cf_fields import Fetch, Key, Origin, holds_a_run, read_dataset
from npm.readers.frames import USUAL_CHILDREN, Found, RunFileError, UnusedFileError
from npm.readers.remarks import Remark
from npm.support.errors import InputError
from npm.support.netcdf import NETCDF_LOCK
from npm.support.quantities import GLOBAL_RAIN

_RAW: dict[str, Any] = {
    "decode_cf": False,
    "create_default_indexes": False,  # nothing is read before its size is checked
    "cache": False,
}


@contextmanager
def open_header(path: Path, group: str | None = None) -> Iterator[tuple[xr.Dataset, list[str]]]:
    """A NetCDF file or a Zarr store, not decoded, and the names of the groups at its root."""
    if path.is_dir():
        import zarr

        store = zarr.storage.LocalStore(path, read_only=True)
        dataset = xr.open_dataset(store, engine="zarr", group=group, consolidated=False, **_RAW)  # type: ignore[arg-type]
        yield dataset, list(zarr.open_group(store, mode="r").group_keys())
        return
    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        if file.data_model.startswith("NETCDF3"):
            # The library reads zeros past the end of a cut classic file, and zero rain is dry.
            stated = sum(math.prod(data.shape) * data.dtype.itemsize for data in file.variables.values())
            if path.stat().st_size < stated:
                raise InputError("It is cut short. Get it again, or move it away.")
        dataset = xr.open_dataset(
            xr.backends.NetCDF4DataStore(file, group, lock=False), engine="store", **_RAW
        )
        yield dataset, list(file.groups)


def read_netcdf(path: Path, variable: str, key: Key) -> np.ndarray:
    """A variable's numbers as stored. The file is opened for each read, so that none stays open."""
    with NETCDF_LOCK, netCDF4.Dataset(path) as file:
        file[variable].set_auto_maskandscale(False)
        return file[variable][key]


def _read_zarr(path: Path, variable: xr.Variable, key: Key) -> np.ndarray:
    path.stat()  # Zarr gives fill values for a store that is gone
    return variable[key].to_numpy()


def origin_of(path: Path, dataset: xr.Dataset, group: str | None = None, **known: Any) -> Origin:
    """The `Origin` of a Dataset from `open_header`. `known` sets other fields of the `Origin`."""

    def fetch(name: str) -> Fetch:
        if path.is_dir():
            return partial(_read_zarr, path, dataset.variables[name])
        return partial(read_netcdf, path, f"{group}/{name}" if group else name)

    known.setdefault("product", "Zarr" if path.is_dir() else "NetCDF")
    return Origin(str(path), fetch, path=path, group=group, **known)


def read(path: Path, variables: Mapping[str, str] | None = None) -> Iterator[Found]:
    """The root of a file or store, and any groups that are laid out as a scene's children."""
    with open_header(path) as (root, groups):
        if "lead" in root.dims and "format_version" in root.attrs:
            raise UnusedFileError("It is a forecast or a file of scores, not an observation.")
        if root.attrs.get("product") in ("estimate", "forcing") and "format_version" in root.attrs:
            raise UnusedFileError(
                f"It was made by `nowcast {root.attrs['product']}`, and is not an observation."
            )
        if holds_a_run(root, variables or {}):
            raise RunFileError
        found = read_dataset(root, origin_of(path, root), variables or {})
    others = []
    for group in sorted(groups):
        with open_header(path, group) as (dataset, _):
            if group in (*USUAL_CHILDREN, GLOBAL_RAIN) or group in dataset.data_vars:
                origin = origin_of(path, dataset, group, inherited=root.attrs)
                found += read_dataset(dataset, origin, variables or {})
            else:
                others.append(group)
    if others:
        advice = "To use one, open it with xarray and give the Dataset to npm.open_scene."
        found.append(Remark(str(path), f"Its groups {', '.join(others)} are not looked into. {advice}"))
    if not found:
        raise UnusedFileError("It holds no grid.")
    yield from found
