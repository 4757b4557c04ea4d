"""Forecasts on disk: CF NetCDF, which holds everything, and GeoTIFF, which holds one field."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import xarray as xr

from npm.forecasts.geotiff import write_geotiff
from npm.support.errors import InputError, OutputError
from npm.support.files import NETCDF_SUFFIXES, PathLike, check_suffix
from npm.support.netcdf import open_netcdf, write_netcdf
from npm.support.versions import check_format

FORMAT_VERSION = 2  # 1 had no expected rain, totals, ladder of odds or members
GEOTIFF_SUFFIXES = (".tif", ".tiff")


def save_forecast(forecast: xr.Dataset, path: PathLike, *, field: str | None = None) -> None:
    """Write a forecast to a file, which replaces an earlier one only once it is whole.

    Parameters
    ----------
    forecast
        From `npm.forecast`.
    path
        A name that ends in .nc gives NetCDF, which `open_forecast` reads. One that ends in .tif gives
        GeoTIFF, north up, with a band for each lead. Other endings are refused.
    field
        The variable that a GeoTIFF holds: "rain" by default, or "total", "mean_rain", "chance",
        "member_total" and so on. A field with thresholds or members has the leads of each in turn.

    Examples
    --------
    >>> forecast = npm.forecast(npm.simulate(hours=6, bbox=(60, -8, 64, -5)))
    >>> npm.save_forecast(forecast, "forecast.nc")
    >>> npm.save_forecast(forecast, "total.tif", field="total")
    """
    if check_suffix(path, *NETCDF_SUFFIXES, *GEOTIFF_SUFFIXES) in GEOTIFF_SUFFIXES:
        write_geotiff(forecast, field or "rain", path)
    elif field is not None:
        raise OutputError(f"{path} would hold every field. To save {field} alone, end the name in .tif.")
    else:
        write_netcdf(_encoded(forecast), path)


def _encoded(forecast: xr.Dataset) -> xr.Dataset:
    """With lossless compression, so that a saved forecast draws the same members."""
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
    return forecast


def is_forecast(path: PathLike) -> bool:
    """Whether `open_forecast` takes it. Only the header is read."""
    try:
        with _opened(path):
            return True
    except InputError:
        return False


def open_forecast(path: PathLike) -> xr.Dataset:
    """A forecast saved by this release or an earlier one.

    Parameters
    ----------
    path
        A NetCDF file, which is read into memory; or the .zarr folder of a hindcast, which stays lazy.

    Returns
    -------
    The Dataset that `npm.forecast` or `npm.hindcast` gave.

    Examples
    --------
    >>> forecast = npm.forecast(npm.simulate(hours=6, bbox=(60, -8, 64, -5)))
    >>> npm.save_forecast(forecast, "forecast.nc")
    >>> npm.open_forecast("forecast.nc")["total"].equals(forecast["total"])
    True
    """
    with _opened(path) as stored:
        return stored if Path(path).expanduser().is_dir() else stored.load()


@contextmanager
def _opened(path: PathLike) -> Iterator[xr.Dataset]:
    try:
        with ExitStack() as files:
            if Path(path).expanduser().is_dir():
                from npm.forecasts.hindcast_store import open_store  # Zarr is slow to import

                stored = open_store(Path(path).expanduser().absolute())
            else:
                stored = files.enter_context(open_netcdf(path, decode_coords="all", decode_timedelta=True))
            if "lead" not in stored.coords or "rain" not in stored or "format_version" not in stored.attrs:
                raise InputError(
                    f"{path} is not a forecast written by `nowcast forecast` or `nowcast hindcast`."
                )
            check_format(stored.attrs["format_version"], FORMAT_VERSION, path)
            yield stored
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the forecast {path}: {error}.") from error
