"""NASA's half-hourly IMERG, V06 and V07, native or subset. A stamp is the start of its half hour."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py

from npm.readers.cf import open_netcdf, variable_frames
from npm.readers.cf_periods import HALF_HOUR
from npm.readers.frames import Frames, UnusedFileError

_RUNS = {"HHR.": "IMERG Final", "HHR-L": "IMERG Late", "HHR-E": "IMERG Early", "": "IMERG"}  # the best first


def read(path: Path) -> Iterator[Frames]:
    if path.name.startswith(("3B-DAY", "3B-MO")):
        raise UnusedFileError("It is daily or monthly IMERG; the half-hourly files are needed.")
    run = next(mark for mark in _RUNS if mark in path.name)
    group = None
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            group = "Grid" if "Grid" in file else None
    with open_netcdf(path, group) as dataset:
        name = "precipitationCal" if "precipitationCal" in dataset else "precipitation"  # V06, then V07
        frames = variable_frames(path, dataset, name, "imerg", {"source": _RUNS[run]}, group)
    yield replace(frames, rank=2 * list(_RUNS).index(run) + (name == "precipitationCal"), period=HALF_HOUR)
