"""NASA's half-hourly IMERG, V06 and V07, native or subset. A stamp is the start of its half hour."""

from collections.abc import Iterator
from pathlib import Path

import h5py

from npm.sources.cf import open_netcdf, variable_frames
from npm.sources.frames import Frames


def read(path: Path) -> Iterator[Frames]:
    group = None
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            group = "Grid" if "Grid" in file else None
    with open_netcdf(path, group) as dataset:
        name = "precipitationCal" if "precipitationCal" in dataset else "precipitation"
        yield variable_frames(path, dataset[name], "imerg", "rain", {"source": "IMERG"})
