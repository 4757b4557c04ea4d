"""GK2A AMI Level 1B: the full disk, and the Lambert grid over Korea, whose files carry no calibration."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.attributes import number, open_hdf5, text
from npm.readers.frames import Frames, UnusedFileError, from_north
from npm.support.errors import InputError

VARIABLE = "image_pixel_values"
LONGITUDE = 128.2
PLANCK, LIGHT, BOLTZMANN = 6.62606957e-34, 299792458.0, 1.3806488e-23
LAMBERT = "+proj=lcc +lat_1={} +lat_2={} +lat_0={} +lon_0={} +ellps=WGS84"
KOREA = LAMBERT.format(30.0, 60.0, 38.0, 126.0)


class Calibration(NamedTuple):
    wavenumber: float  # cm-1; the wavelength in the file is too rough, by up to 3 K
    bits: int
    gain: float
    offset: float
    c0: float
    c1: float
    c2: float


CALIBRATIONS = {
    "ir105": Calibration(
        966.153383926055, 13, -0.0198196955025196, 161.580139160156,
        -0.142866448475177, 1.00064069572049, -5.50443294960498e-07,
    ),
    "wv063": Calibration(
        1617.60924253134, 12, -0.0108914673328399, 44.1777038574218,
        -1.76279494011147, 1.00414910562278, -9.83310914319385e-07,
    ),
    "wv073": Calibration(
        1365.24999202444, 13, -0.0096982717514038, 79.0608520507812,
        -0.0613124859696595, 1.00019008722941, -1.05863656750499e-07,
    ),
}  # fmt: skip
_STATED_AS = {
    "gain": "DN_to_Radiance_Gain",
    "offset": "DN_to_Radiance_Offset",
    "c0": "Teff_to_Tbb_c0",
    "c1": "Teff_to_Tbb_c1",
    "c2": "Teff_to_Tbb_c2",
}


@lru_cache(maxsize=8)
def kelvin_table(calibration: Calibration) -> np.ndarray:
    """The temperature of each 16-bit word. Its top two bits flag space (2) and errors (3)."""
    words = np.arange(2**16)
    radiance = calibration.gain * (words % 2**calibration.bits) + calibration.offset
    radiance[(words >> 14 >= 2) | (radiance <= 0)] = np.nan
    per_metre = 100 * calibration.wavenumber
    ratio = 2 * PLANCK * LIGHT**2 * per_metre**3 / (radiance * 1e-5)
    effective = PLANCK * LIGHT * per_metre / BOLTZMANN / np.log1p(ratio)
    return (calibration.c0 + calibration.c1 * effective + calibration.c2 * effective**2).astype("f4")


def grid_of(attrs: Mapping[str, Any], shape: tuple[int, ...]) -> Grid:
    ny, nx = shape
    if "standard_parallel1" in attrs:
        names = ("standard_parallel1", "standard_parallel2", "origin_latitude", "central_meridian")
        crs = LAMBERT.format(*(number(attrs[name]) for name in names))
        size = number(attrs["pixel_size"])
        left, top = number(attrs["upper_left_easting"]), number(attrs["upper_left_northing"])
        return Grid.checked(left, top - size * (ny - 1), size, size, nx, ny, crs)
    major, minor = number(attrs["earth_equatorial_radius"]), number(attrs["earth_polar_radius"])
    height = number(attrs["nominal_satellite_height"]) - major
    longitude = round(math.degrees(number(attrs["sub_longitude"])), 4)
    crs = f"+proj=geos +lon_0={longitude} +h={height} +a={major} +b={minor} +sweep=y"
    dx, dy = (height * math.radians(2**16 / abs(number(attrs[name]))) for name in ("cfac", "lfac"))
    left, bottom = (1 - number(attrs["coff"])) * dx, (number(attrs["loff"]) - ny) * dy
    return Grid.checked(left, bottom, dx, dy, nx, ny, crs)


def _slot(path: Path, attrs: Mapping[str, Any]) -> pd.Timestamp:
    if named := re.search(r"_(\d{12})(?!\d)", path.name):
        return pd.to_datetime(named[1], format="%Y%m%d%H%M")
    return pd.to_datetime(text(attrs["mission_reference_time"]), format="%Y%m%d_%H%M%S")


def _load(path: Path, calibration: Calibration, index: int, rows: slice, columns: slice) -> np.ndarray:
    with open_hdf5(path) as file:
        words = file[VARIABLE][from_north(rows, len(file[VARIABLE])), columns]
    return kelvin_table(calibration)[words[::-1]]


def read(path: Path) -> Iterator[Frames]:
    with open_hdf5(path) as file:
        image = file[VARIABLE]
        attrs = ChainMap(image.attrs, file.attrs)
        named = re.search(r"le1b_([a-z]{2}\d{3})", path.name.lower())
        channel = named[1] if named else text(attrs["channel_name"]).lower()
        if channel not in CALIBRATIONS:
            raise UnusedFileError(f"It holds channel {channel}, not {', '.join(CALIBRATIONS)}.")
        if image.ndim != 2 or image.dtype.str[1:] != "u2":
            raise InputError(f"{VARIABLE} is {image.dtype} of shape {image.shape}, not an image of counts.")
        grid, times = grid_of(attrs, image.shape), pd.DatetimeIndex([_slot(path, attrs)]).as_unit("ns")
        stated: dict[str, Any] = {key: number(attrs[at]) for key, at in _STATED_AS.items() if at in attrs}
    load = partial(_load, path, CALIBRATIONS[channel]._replace(**stated))
    yield Frames("images", channel, times, grid, load, str(path), {"source": "GK2A"}, LONGITUDE)
