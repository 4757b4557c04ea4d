"""Forecasts on disk: CF NetCDF, which holds everything, and GeoTIFF, which holds one field."""

from pathlib import Path

import xarray as xr

from npm.forecasts.geotiff import write_geotiff
from npm.support.errors import InputError, OutputError
from npm.support.files import NETCDF_SUFFIXES, PathLike, atomic_path, check_suffix
from npm.support.netcdf import NETCDF_LOCK
from npm.support.versions import check_format

FORMAT_VERSION = 2  # 1 had no expected rain, totals, ladder of odds or members
GEOTIFF_SUFFIXES = (".tif", ".tiff")


def save_forecast(forecast: xr.Dataset, path: PathLike, *, field: str | None = None) -> None:
    """Write a forecast to a file, which replaces an earlier one only once it is whole.

    Parameters
    ----------
    path
        A name that ends in .nc gives NetCDF, which `open_forecast` reads. One that ends in .tif gives
        GeoTIFF, north up, with a band for each lead. Other endings are refused.
    field
        The variable that a GeoTIFF holds: "rain" by default, or "total", "mean_rain", "chance",
        "member_total" and so on. A field with thresholds or members has the leads of each in turn.
    """
    if check_suffix(path, *NETCDF_SUFFIXES, *GEOTIFF_SUFFIXES) in GEOTIFF_SUFFIXES:
        write_geotiff(forecast, field or "rain", path)
    elif field is not None:
        raise OutputError(f"{path} would hold every field. To save {field} alone, end the name in .tif.")
    else:
        with atomic_path(path) as partial:
            try:
                _write_netcdf(forecast, partial)
            except RuntimeError as error:  # how the netCDF library reports a full disk
                raise OutputError(f"Cannot write {path}: {error}.") from error


def _write_netcdf(forecast: xr.Dataset, path: Path) -> None:
    forecast = forecast.drop_encoding()
    for variable in forecast.data_vars.values():
        one_frame = (1,) * (variable.ndim - 2) + variable.shape[-2:]
        variable.encoding = {"zlib": True, "complevel": 1, "chunksizes": one_frame, "grid_mapping": "crs"}
    for coordinate in forecast.coords.values():
        coordinate.encoding = {"_FillValue": None}
        # Doubles, since CF 1.8 has no 64-bit integers.
        if coordinate.dtype.kind == "m":
            coordinate.encoding |= {"units": "hours", "dtype": "f8"}
        elif coordinate.dtype.kind == "M":
            coordinate.encoding |= {
                "units": "seconds since 1970-01-01",
                "calendar": "standard",
                "dtype": "f8",
            }
    with NETCDF_LOCK:
        forecast.to_netcdf(path, engine="netcdf4")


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
            if "lead" not in stored.coords or "rain" not in stored or "format_version" not in stored.attrs:
                raise InputError(f"{path} is not a forecast written by `nowcast forecast`.")
            check_format(stored.attrs["format_version"], FORMAT_VERSION, path)
            return stored.load()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the forecast {path}: {error}.") from error
