"""NOAA's merged 4 km infrared (GPM_MERGIR), whole or subset. It comes corrected for viewing angle."""

from collections.abc import Iterator
from pathlib import Path

from npm.readers.cf import open_netcdf, variable_frames
from npm.readers.frames import Frames


def read(path: Path) -> Iterator[Frames]:
    with open_netcdf(path) as dataset:
        frames = variable_frames(path, dataset, "Tb", "ir105", {"source": "MERGIR"})
    yield frames
