"""The NPM authors' Sat2Rdr folders: one `YYYYMMDDHHMM.npy` for each frame, on GK2A's Korea grid."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.frames import Frames, from_north
from npm.readers.gk2a import KOREA, LONGITUDE
from npm.support.errors import InputError
from npm.support.quantities import CHANNELS

MEANS = (269.9956587688451, 235.75187581685879, 250.51853481967774)
DEVIATIONS = (15.605464610585223, 5.670746857074393, 8.350276602414484)
_CORNERS = {(900, 900): (0, 0), (300, 275): (395, 368)}  # the north-west row and column on the Korea grid


def _open(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r", allow_pickle=False)


def _load(path: Path, channel: int | None, index: int, rows: slice, columns: slice) -> np.ndarray:
    stored = _open(path)
    window = stored[..., from_north(rows, stored.shape[-2]), columns][..., ::-1, :]
    return window if channel is None else window[channel] * DEVIATIONS[channel] + MEANS[channel]


def read(path: Path) -> Iterator[Frames]:
    shape = _open(path).shape
    if shape[-2:] not in _CORNERS or shape[:-2] not in ((), (3,)):
        raise InputError(
            f"It has shape {shape}. Sat2Rdr images are (3, 900, 900) or (3, 300, 275), and radar (300, 275)."
        )
    (top, left), (ny, nx) = _CORNERS[shape[-2:]], shape[-2:]
    grid = Grid.checked(2000 * left - 899_000, 899_000 - 2000 * (top + ny - 1), 2000, 2000, nx, ny, KOREA)
    times = pd.DatetimeIndex([pd.to_datetime(path.name[:12], format="%Y%m%d%H%M")])
    if len(shape) == 3:
        for channel, name in enumerate(CHANNELS):
            load = partial(_load, path, channel)
            yield Frames("images", name, times, grid, load, str(path), {"source": "Sat2Rdr GK2A"}, LONGITUDE)
    elif {"trainB", "valB", "testB"} & set(path.parts):
        attrs = {"source": "Sat2Rdr radar, which stores no coverage as dry"}
        yield Frames("radar", "rain", times, grid, partial(_load, path, None), str(path), attrs)
    else:
        raise InputError(
            "Its name may be in Korean time or in UTC. Sat2Rdr radar is read only from trainB, valB or "
            "testB, where each file is named for its satellite frame, in UTC."
        )
