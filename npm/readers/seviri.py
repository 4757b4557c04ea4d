"""Meteosat SEVIRI, as native files or unpacked HRIT segments, calibrated by satpy."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.frames import Frames
from npm.readers.through_satpy import grid_of, open_band, values_of
from npm.support.errors import InputError, blaming

BANDS = {"ir105": "IR_108", "wv063": "WV_062", "wv073": "WV_073"}
NATIVE = re.compile(r"(?P<satellite>MSG\d)-SEVI-MSG15-\d{4}-NA-(?P<end>\d{14})\.\d{9}Z")
NATIVE_NAME = NATIVE.pattern + r"-[\w-]+\.nat"
HRIT = re.compile(
    r"H-000-MSG\d__-(?P<satellite>MSG\d\w{8})-(?P<band>\w{9})-(?P<segment>\w{9})-(?P<slot>\d{12})-[_C]_"
)


def _load(
    reader: str, files: Mapping[str, Path], band: str, grid: Grid, index: int, rows: slice, columns: slice
) -> np.ndarray:
    with open_band(reader, files, band) as data:
        if not grid_of(data).same_as(grid):
            raise InputError("It covers another area than that day's other files. Put it in its own folder.")
        return values_of(data, rows, columns)


def _frames(
    reader: str, files: Mapping[str, Path], channel: str, slot: pd.Timestamp, grid: Grid, origin: Path
) -> Frames:
    load, attrs = partial(_load, reader, files, BANDS[channel], grid), {"source": "Meteosat SEVIRI"}
    times = pd.DatetimeIndex([slot])
    return Frames(
        "images",
        channel,
        times,
        grid,
        load,
        str(origin),
        attrs,
        grid.satellite_longitude,
        files=tuple(files.values()),
    )


def _bands_in(path: Path) -> list[str]:
    """The channels of a native file. An order from the archive may leave some out."""
    with path.open("rb") as file:
        selected = re.search(rb"SelectedBandIDs\s*: ([X-]{12})", file.read(8192))
    positions = {"ir105": 8, "wv063": 4, "wv073": 5}
    return [name for name, at in positions.items() if not selected or selected[1][at : at + 1] == b"X"]


def read_native(paths: Sequence[Path]) -> Iterator[Frames]:
    """A name gives the end of the scan. One header a day gives the grid, and how long a scan lasts."""
    headers: dict[object, tuple[Grid, pd.Timedelta]] = {}
    for path in paths:
        name = NATIVE.search(path.name)
        assert name
        files = {path.name if re.fullmatch(NATIVE_NAME, path.name) else f"{name[0]}-NA.nat": path}
        with blaming(path):
            end, channels = pd.Timestamp(name["end"]), _bands_in(path)
            kind = (path.parent, path.stat().st_size, name["satellite"], end.date())
            if channels and kind not in headers:
                with open_band("seviri_l1b_native", files, BANDS[channels[0]]) as data:
                    headers[kind] = grid_of(data), end - data.attrs["start_time"]
        for channel in channels:
            grid, scan = headers[kind]
            yield _frames("seviri_l1b_native", files, channel, (end - scan).round("5min"), grid, path)


def read_hrit(paths: Sequence[Path]) -> Iterator[Frames]:
    slots: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path in paths:
        name = HRIT.search(path.name)
        assert name
        slots[name["satellite"], name["slot"]].setdefault(name[0], path)
    grids: dict[tuple[str, str], Grid] = {}
    for (satellite, slot), files in slots.items():
        ends = {name: path for name, path in files.items() if "-PRO_" in name or "-EPI_" in name}
        for channel, band in BANDS.items():
            if not (segments := {name: path for name, path in files.items() if band in name}):
                continue
            origin, day = next(iter(segments.values())), (satellite, slot[:8])
            with blaming(origin):
                if len(ends) != 2:
                    raise InputError("Its slot lacks the PRO or the EPI file, which hold the calibration.")
                if any(name.endswith("C_") for name in segments):
                    raise InputError("It is wavelet-compressed. Unpack it with EUMETSAT's xRITDecompress.")
                if day not in grids:
                    with open_band("seviri_l1b_hrit", ends | segments, band) as data:
                        grids[day] = grid_of(data)
            yield _frames("seviri_l1b_hrit", ends | segments, channel, pd.Timestamp(slot), grids[day], origin)
