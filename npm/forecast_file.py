"""Forecasts on disk, as CF NetCDF."""

from pathlib import Path

import xarray as xr

from npm.errors import InputError
from npm.files import PathLike, atomic_path

FORMAT_VERSION = 1


def save_forecast(forecast: xr.Dataset, path: PathLike) -> None:
    """Write NetCDF. A file already at `path` is replaced only once the new one is whole."""
    forecast = forecast.drop_encoding()
    for variable in forecast.data_vars.values():
        variable.encoding = {"zlib": True, "complevel": 2, "grid_mapping": "crs"}
    for name in {"x", "y", "threshold"} & set(forecast.coords):
        forecast[name].encoding = {"_FillValue": None}
    with atomic_path(path) as partial:
        forecast.to_netcdf(partial, engine="netcdf4")


def open_forecast(path: PathLike) -> xr.Dataset:
    """A saved forecast, in memory."""
    try:
        with xr.open_dataset(
            Path(path).expanduser(), engine="netcdf4", decode_coords="all", decode_timedelta=True
        ) as stored:
            if "lead" not in stored.dims or "rain" not in stored or "format_version" not in stored.attrs:
                raise InputError(f"{path} is not a forecast written by `nowcast forecast`.")
            if stored.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later release. Upgrade npm-workbench to open it.")
            return stored.load()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read the forecast {path}: {error}.") from error
