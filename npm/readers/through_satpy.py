"""What the Himawari, GOES and SEVIRI readers ask of satpy."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from npm.geo.grid import Grid
from npm.readers.packed import read_whole
from npm.support.errors import InputError
from npm.support.extras import require


@contextmanager
def open_band(reader: str, files: Mapping[str, Path], band: str, **options: object) -> Iterator[xr.DataArray]:
    """A lazy band in K, row 0 south and column 0 west.

    satpy knows a file only by its exact name, so `files` gives that name for each. A renamed or
    compressed file is put under it in a temporary folder.
    """
    satpy = require("satpy", "satellites")
    for path in files.values():
        path.stat()  # satpy does not tell a file that is gone from one that it cannot read
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        paths = [path if path.name == name else Path(folder, name) for name, path in files.items()]
        for staged, path in zip(paths, files.values(), strict=True):
            if path.suffix == ".bz2":
                staged.write_bytes(read_whole(path))
            elif staged != path:
                shutil.copyfile(path, staged)
        scene = satpy.Scene(reader=reader, filenames=list(map(str, paths)))
        scene.load([band], **options)
        if band not in scene:
            raise InputError(f"satpy finds no readable {band} in it. It may be cut short.")
        left, bottom, right, top = scene[band].attrs["area"].area_extent
        yield scene[band][:: -1 if top > bottom else 1, :: 1 if right > left else -1]


def grid_of(band: xr.DataArray) -> Grid:
    area = band.attrs["area"]
    x, y = np.sort(area.projection_x_coords), np.sort(area.projection_y_coords)
    return Grid.from_centres(x, y, area.crs.to_wkt())


def values_of(band: xr.DataArray, rows: slice, columns: slice) -> np.ndarray:
    # In this thread: callers bring their own parallelism, and may hold the NetCDF lock.
    return band.data[rows, columns].compute(scheduler="synchronous")
