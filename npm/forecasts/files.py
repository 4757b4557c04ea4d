"""Forecasts on disk: CF NetCDF, which holds everything, and GeoTIFF, which holds one field."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from npm.forecasts.geotiff import write_geotiff
from npm.forecasts.packing import (
    PACKINGS,
    cf_attrs,
    differences,
    implied_by_odds,
    packed,
    packing_of,
    summed,
    with_exact_amounts,
)
from npm.geo.grid import Box
from npm.support.errors import InputError, OutputError
from npm.support.files import NETCDF_SUFFIXES, PathLike, check_suffix
from npm.support.netcdf import open_netcdf, write_netcdf
from npm.support.times import HOUR
from npm.support.versions import check_format

FORMAT_VERSION = 3  # 2 was not packed; 1 had no expected rain, totals, ladder of odds or members
DIFFERENCES = "_differences"  # ends the name of a field that is stored so
DIFFERENCES_COMMENT = "Packed differences between neighbouring cells. `npm.open_forecast` gives the values."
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
    forecast = forecast.drop_encoding()
    if (version := forecast.attrs.get("format_version", 1)) != 1:  # format 1 is known by what it lacks
        forecast = _packed(forecast).assign_attrs(format_version=max(version, FORMAT_VERSION))
    for variable in forecast.data_vars.values():
        chunks = (1,) * (variable.ndim - 3) + variable.shape[-3:]
        variable.encoding = {"zlib": True, "complevel": 5, "chunksizes": chunks, "grid_mapping": "crs"}
    for coordinate in forecast.coords.values():
        coordinate.encoding = {"_FillValue": None}
        # Doubles, since CF 1.8 has no 64-bit integers.
        if coordinate.dtype.kind == "m":
            whole_hours = not (coordinate.values % HOUR.to_timedelta64()).any()
            coordinate.encoding |= {"units": "hours" if whole_hours else "minutes", "dtype": "f8"}
        elif coordinate.dtype.kind == "M":
            coordinate.encoding |= {
                "units": "seconds since 1970-01-01",
                "calendar": "standard",
                "dtype": "f8",
            }
    return forecast


def _packed(forecast: xr.Dataset) -> xr.Dataset:
    """The forecast with its fields as they are stored. `mean_rain` is left out if it follows from the odds."""
    follows = "mean_rain" in implied_by_odds(forecast)
    stored = forecast.drop_vars(["mean_rain"] if follows else [], errors="ignore")
    for name in map(str, list(stored.data_vars)):
        field = stored[name]
        if (packing := packing_of(name, field)) is None:
            continue
        if packing.smooth:  # under another name, so that no program takes them for the values
            attrs = {**field.attrs, "comment": DIFFERENCES_COMMENT}
            stored[name + DIFFERENCES] = (field.dims, differences(packed(forecast, name)), attrs)
            del stored[name]
        else:
            stored[name] = (field.dims, packed(forecast, name), {**field.attrs, **cf_attrs(packing)})
    return stored


def _unpacked(stored: xr.Dataset) -> xr.Dataset:
    for name, packing in PACKINGS.items():
        if (field := stored.get(name + DIFFERENCES)) is not None:
            steps = summed(field.to_numpy())
            values = steps.astype("f4") * np.float32(packing.step)
            values[steps == packing.fill] = np.nan
            attrs = {key: value for key, value in field.attrs.items() if key != "comment"}
            stored[name] = xr.Variable(field.dims, values, attrs, {"grid_mapping": "crs"})
            del stored[name + DIFFERENCES]
    # Format 2 wrote every lead in hours, of which ten minutes is no exact fraction.
    durations = [name for name, index in stored.indexes.items() if index.dtype.kind == "m"]
    stored = stored.assign_coords(
        {name: stored[name].dt.round("s").assign_attrs(stored[name].attrs) for name in durations}
    )
    return with_exact_amounts(stored)


def is_forecast(path: PathLike) -> bool:
    """Whether it is a forecast or a hindcast of our own. Only the header is read."""
    try:
        with _opened(path):
            return True
    except InputError:
        return False


def open_forecast(path: PathLike, bbox: str | Sequence[float] | None = None) -> xr.Dataset:
    """A forecast saved by this release or an earlier one, or one that another program wrote.

    Parameters
    ----------
    path
        A NetCDF file, which is read into memory; or the .zarr folder of a hindcast, which stays lazy.
        Another program's runs are a file, a folder or a pattern, of CF NetCDF, Zarr, pysteps' export or GRIB.
    bbox
        (west, south, east, north) in degrees: the part of another program's runs to read. Ours are read whole.

    Returns
    -------
    The Dataset that `npm.forecast` or `npm.hindcast` gave. Rates and images are rounded; the odds, and the
    totals and members that come from them, are the same. Another program's runs come in the same layout, with
    their start as `init_time`, and stay lazy if there are several.

    Examples
    --------
    >>> forecast = npm.forecast(npm.simulate(hours=6, bbox=(60, -8, 64, -5)))
    >>> npm.save_forecast(forecast, "forecast.nc")
    >>> npm.open_forecast("forecast.nc")["odds"].equals(forecast["odds"])
    True
    """
    if not is_forecast(path):
        from npm.forecasts.outside import runs_as_forecasts  # which imports this module
        from npm.readers.runs.opening import names_runs, open_runs

        if names_runs(path):
            return runs_as_forecasts(open_runs(path), None if bbox is None else Box.parse(bbox))
    with _opened(path) as stored:
        if not (folder := Path(path).expanduser()).is_dir():
            return _unpacked(stored.load())
        from npm.forecasts.hindcast_store import check_nothing_is_lost

        check_nothing_is_lost(stored, folder)
        return stored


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
                    f"{path} is not a forecast written by `nowcast forecast` or `nowcast hindcast`. "
                    "Another program's must say when its run starts, as a coordinate forecast_reference_time."
                )
            check_format(stored.attrs["format_version"], FORMAT_VERSION, path)
            yield stored
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the forecast {path}: {error}.") from error
