"""The training corpus, rebuilt from the public files: a NetCDF file for each region and day."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.fetch.providers.originals import fetch_originals, region_days
from npm.geo.grid import Grid
from npm.geo.regrid import sample_frames
from npm.readers.cf_periods import HALF_HOUR
from npm.scenes.scene import images_of, open_scene, rain_of
from npm.support.errors import InputError
from npm.support.files import PathLike, cache_folder
from npm.support.netcdf import write_netcdf
from npm.support.progress import Progress, reporting

_PACKING = {"ir105": {"scale_factor": 0.5, "add_offset": 160.0}, "rain": {"scale_factor": 0.01}}
_METHODS = {"ir105": "time: point", "rain": "time: mean"}
_SOURCES = {
    "ir105": "NCEP/CPC merged 4 km infrared (GPM_MERGIR v1), area mean",
    "rain": "NASA GPM IMERG Final half-hourly; time is the start of the half hour",
}


def corpus_files(
    folder: PathLike | None = None, first: date = date.min, last: date = date.max
) -> dict[Path, tuple[str, date]]:
    """The region and day of each file of the corpus within a period."""
    root = cache_folder() / "corpus" if folder is None else Path(folder).expanduser()
    known = region_days()
    days = [(region, day) for region, listed in known.items() for day in listed if first <= day <= last]
    if not days:
        held = " and ".join(f"{listed[0]} to {listed[-1]}" for listed in known.values())
        raise InputError(f"The corpus has no day in that period; it holds {held}.")
    return {root / f"{region}_{day:%Y%m%d}.nc": (region, day) for region, day in days}


def write_day(originals: Sequence[Path], target: Path) -> None:
    scene = open_scene(originals)
    fields = {"ir105": images_of(scene)["ir105"], "rain": rain_of(scene)}
    grid = Grid.of(fields["rain"])
    # The last day of South America lacks its last hour of images.
    times = pd.DatetimeIndex(fields["rain"].indexes["time"].intersection(fields["ir105"].indexes["time"]))
    coords = {
        "time": times,
        "lat": ("lat", grid.y, {"units": "degrees_north", "standard_name": "latitude"}),
        "lon": ("lon", grid.x, {"units": "degrees_east", "standard_name": "longitude"}),
    }
    day = xr.Dataset(coords=coords, attrs={"Conventions": "CF-1.8"})
    # IMERG is the mean of the half hour from its stamp; the images are instants.
    day["time"].attrs["bounds"] = "time_bnds"
    day["time"].encoding["units"] = "minutes since 2000-01-01"
    day["time_bnds"] = (("time", "edge"), np.stack([times, times + HALF_HOUR], axis=1))
    for name, field in fields.items():
        packing = {key: np.float32(value) for key, value in _PACKING[name].items()}
        day[name] = xr.Variable(
            ("time", "lat", "lon"),
            sample_frames(field, times, grid),
            {**field.attrs, "source": _SOURCES[name], "cell_methods": _METHODS[name]},
            {**packing, "dtype": "i2", "_FillValue": -1, "zlib": True, "chunksizes": (1, *grid.shape)},
        )
    write_netcdf(day, target)


def fetch_corpus(
    folder: PathLike | None = None,
    first: date = date.min,
    last: date = date.max,
    *,
    progress: Progress = None,
) -> list[Path]:
    """Build the days that `folder` lacks, by default in the cache. `progress` counts hundredths of a day."""
    files = corpus_files(folder, first, last)
    with reporting(progress, "Building the corpus") as report:

        def report_day(days_done: int, done: int, total: int) -> None:
            report(100 * days_done + 100 * done // total, 100 * len(files))

        for index, (target, (region, day)) in enumerate(files.items()):
            if not target.exists():
                write_day(fetch_originals(region, [day], progress=partial(report_day, index)), target)
            report_day(index, 1, 1)
    return list(files)
