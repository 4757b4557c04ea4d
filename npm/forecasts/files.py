"""Forecasts on disk: CF NetCDF, which holds everything, and GeoTIFF, which holds the rain."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.support.errors import InputError, OutputError
from npm.support.extras import require
from npm.support.files import PathLike, atomic_path
from npm.support.netcdf import NETCDF_LOCK
from npm.support.times import HOUR
from npm.support.versions import check_format

FORMAT_VERSION = 1
GEOTIFF_SUFFIXES = (".tif", ".tiff")


def save_forecast(forecast: xr.Dataset, path: PathLike) -> None:
    """Write GeoTIFF if `path` ends in .tif, else NetCDF. A file is replaced only once the new one is whole."""
    write = _write_geotiff if Path(path).suffix.lower() in GEOTIFF_SUFFIXES else _write_netcdf
    with atomic_path(path) as partial:
        try:
            write(forecast, partial)
        except RuntimeError as error:  # how the netCDF library reports a full disk
            raise OutputError(f"Cannot write {path}: {error}.") from error


def _write_netcdf(forecast: xr.Dataset, path: Path) -> None:
    forecast = forecast.drop_encoding()
    for variable in forecast.data_vars.values():
        variable.encoding = {"zlib": True, "complevel": 2, "grid_mapping": "crs"}
    for name in {"x", "y", "threshold"} & set(forecast.coords):
        forecast[name].encoding = {"_FillValue": None}
    # Doubles, since CF 1.8 has no 64-bit integers.
    clock = {"units": "seconds since 1970-01-01", "calendar": "standard"}
    for name in {"lead", "past", "init_time", "valid_time"} & set(forecast.coords):
        units = {"units": "hours"} if forecast[name].dtype.kind == "m" else clock
        forecast[name].encoding = {**units, "dtype": "f8", "_FillValue": None}
    with NETCDF_LOCK:
        forecast.to_netcdf(path, engine="netcdf4")


def _write_geotiff(forecast: xr.Dataset, path: Path) -> None:
    """One band of rain for each lead, north up."""
    rasterio, grid = require("rasterio", "gis"), Grid.of(forecast)
    left, top = round(grid.x0 - grid.dx / 2, 9), round(grid.y0 + grid.dy * (grid.ny - 0.5), 9)
    profile = {
        "driver": "GTiff",
        "count": forecast.sizes["lead"],
        "height": grid.ny,
        "width": grid.nx,
        "dtype": "float32",
        "nodata": np.nan,
        "crs": grid.crs,
        "transform": rasterio.Affine(grid.dx, 0, left, 0, -grid.dy, top),
        "compress": "deflate",
    }
    issued = pd.Timestamp(forecast["init_time"].values[()])
    with rasterio.MemoryFile() as memory:
        with memory.open(**profile) as file:
            file.write(forecast["rain"].transpose("lead", "y", "x").values[:, ::-1].astype("f4"))
            stated = {key: value for key, value in forecast.attrs.items() if key != "Conventions"}
            file.update_tags(**stated, init_time=f"{issued:%Y-%m-%dT%H:%M:%SZ}")
            for band, lead in enumerate(forecast.indexes["lead"], 1):
                valid = f"{issued + lead:%Y-%m-%dT%H:%M:%SZ}"
                file.set_band_description(band, f"Rain rate at {valid} (+{lead / HOUR:g} h)")
                file.set_band_unit(band, "mm/h")
                file.update_tags(band, units="mm/h", valid_time=valid, lead_hours=f"{lead / HOUR:g}")
        # GDAL only warns if the disk fills; Python raises.
        path.write_bytes(memory.read())


def is_forecast(path: PathLike) -> bool:
    try:
        open_forecast(path)
    except InputError:
        return False
    return True


def open_forecast(path: PathLike) -> xr.Dataset:
    """A saved NetCDF forecast, in memory."""
    try:
        with (
            NETCDF_LOCK,
            xr.open_dataset(
                Path(path).expanduser(), engine="netcdf4", decode_coords="all", decode_timedelta=True
            ) as stored,
        ):
            if "lead" not in stored.dims or "rain" not in stored or "format_version" not in stored.attrs:
                raise InputError(f"{path} is not a forecast written by `nowcast forecast`.")
            check_format(stored.attrs["format_version"], FORMAT_VERSION, path)
            return stored.load()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the forecast {path}: {error}.") from error
