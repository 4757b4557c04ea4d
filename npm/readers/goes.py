"""GOES ABI radiances (L1b) and cloud and moisture imagery (CMIP, MCMIP), calibrated by satpy."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from npm.readers.cf import open_netcdf, read_netcdf
from npm.readers.cf_axes import placement
from npm.readers.frames import Frames, from_north
from npm.readers.through_satpy import open_band, values_of
from npm.support.netcdf import NETCDF_LOCK

BANDS = {"ir105": "C13", "wv063": "C08", "wv073": "C10"}
NAME = re.compile(
    r"[A-Z]{2}_ABI-(?P<product>L1b-Rad|L2-CMIP|L2-MCMIP)(F|C|M1|M2)-M\d(?P<band>C\d\d)?_G(?P<number>\d\d)"
    r"_s(?P<start>\d{11})\d{3}_e\d{14}_c\d{14}"
)
USABLE = 1  # the worst quality flag that is kept


def start_of(name: re.Match[str]) -> pd.Timestamp:
    """The minute in which the scan began."""
    return pd.to_datetime(name["start"], format="%Y%j%H%M")


def _load(
    path: Path, name: str, band: str, flags: str | None, height: int, index: int, rows: slice, columns: slice
) -> np.ndarray:
    with NETCDF_LOCK, open_band("abi_l1b" if "L1b" in name else "abi_l2_nc", {name: path}, band) as data:
        values = values_of(data, rows, columns)
    if flags is None:
        return values
    return np.where(
        read_netcdf(path, flags, (from_north(rows, height), columns))[::-1] <= USABLE, values, np.nan
    )


def read(path: Path) -> Iterator[Frames]:
    name = NAME.search(path.name)
    assert name
    for channel, band in BANDS.items():
        if name["band"] not in (band, None):
            continue
        suffix = "" if name["band"] else f"_{band}"
        with open_netcdf(path) as dataset:
            grid = placement(dataset, "Rad" if name["product"] == "L1b-Rad" else f"CMI{suffix}").grid
            flags = f"DQF{suffix}" if f"DQF{suffix}" in dataset else None
        load = partial(_load, path, f"{name[0]}.nc", band, flags, grid.ny)
        times, attrs = pd.DatetimeIndex([start_of(name)]), {"source": f"GOES-{name['number']}"}
        yield Frames("images", channel, times, grid, load, str(path), attrs, grid.satellite_longitude)
