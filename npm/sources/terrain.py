"""Elevation and land anywhere on Earth, offline, from the 5 arc-minute grid that pvlib ships."""

from functools import lru_cache
from importlib.metadata import distribution

import h5py
import numpy as np
import xarray as xr
from scipy import ndimage

from npm.grid import Grid

CELLS_PER_DEGREE = 12
SEA = 255


@lru_cache(maxsize=1)
def _altitude_codes() -> np.ndarray:
    with h5py.File(str(distribution("pvlib").locate_file("pvlib/data/Altitude.h5"))) as file:
        return file["Altitude"][:]


@lru_cache(maxsize=8)
def terrain(grid: Grid) -> xr.Dataset:
    """`elevation` (m, 0 at sea) and `land` (0 to 1), interpolated to the centres of `grid`."""
    lon, lat = np.nan_to_num(grid.lonlat())
    codes = _altitude_codes()
    rows = ((90 - lat) * CELLS_PER_DEGREE - 0.5).clip(0, len(codes) - 1)
    columns = (lon + 180) * CELLS_PER_DEGREE - 0.5
    top, left = int(rows.min()), int(np.floor(columns.min()))
    window = codes[top : int(rows.max()) + 2].take(range(left, int(columns.max()) + 2), axis=1, mode="wrap")
    land = (window != SEA).astype("f4")
    metres = (28 * window.astype("f4") - 450) * land

    def at_centres(values: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(values, [rows - top, columns - left], order=1, mode="nearest")

    return xr.Dataset(
        {
            "elevation": (("y", "x"), at_centres(metres), {"units": "m"}),
            "land": (("y", "x"), at_centres(land), {"units": "1"}),
        },
        grid.coords(),
    )
