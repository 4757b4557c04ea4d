"""Himawari Standard Data of the full disk, calibrated by satpy. A frame comes in strips, north first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.frames import Frames
from npm.readers.through_satpy import grid_of, open_band, values_of
from npm.support.errors import blaming

BANDS = {"ir105": "B13", "wv063": "B08", "wv073": "B10"}
NAME = re.compile(
    r"HS_H(?P<number>\d\d)_(?P<slot>\d{8}_\d{4})_(?P<band>B\d\d)_FLDK_R\d\d_S(?P<strip>\d\d)(?P<strips>\d\d)"
)
_Strip = tuple[str, Path]  # the name that satpy expects, and the file


def slot_of(name: re.Match[str]) -> pd.Timestamp:
    return pd.to_datetime(name["slot"], format="%Y%m%d_%H%M")


def _load(
    band: str, strips: Mapping[int, _Strip], height: int, index: int, rows: slice, columns: slice
) -> np.ndarray:
    """`strips` is keyed by first row. One that is absent stays NaN."""
    values = np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan, "f4")
    for first, (name, path) in strips.items():
        low, high = max(rows.start, first), min(rows.stop, first + height)
        if low < high:
            with blaming(path), open_band("ahi_hsd", {name: path}, band, pad_data=False) as data:
                part = values_of(data, slice(low - first, high - first), columns)
                values[low - rows.start : high - rows.start] = part
    return values


def _runs(numbers: set[int]) -> list[range]:
    starts = sorted(number for number in numbers if number - 1 not in numbers)
    ends = sorted(number for number in numbers if number + 1 not in numbers)
    return [range(start, end + 1) for start, end in zip(starts, ends, strict=True)]


def _strip_grid(path: Path, name: re.Match[str]) -> Grid:
    with blaming(path), open_band("ahi_hsd", {f"{name[0]}.DAT": path}, name["band"], pad_data=False) as data:
        return grid_of(data)


def read(paths: Sequence[Path]) -> Iterator[Frames]:
    """Adjoining strips make one region. The disk's geometry is fixed, so only one header is unpacked."""
    channels = {band: channel for channel, band in BANDS.items()}
    layouts: dict[str, dict[Path, re.Match[str]]] = defaultdict(dict)
    for path in paths:
        if (name := NAME.search(path.name)) and name["band"] in channels:
            layouts[name["strips"]][path] = name
    for names in layouts.values():
        path, first = next(iter(names.items()))
        strip = _strip_grid(path, first)
        for run in _runs({int(name["strip"]) for name in names.values()}):
            south = strip.y0 - (run[-1] - int(first["strip"])) * strip.ny * strip.dy
            grid = replace(strip, y0=south, ny=strip.ny * len(run))
            frames: dict[tuple[pd.Timestamp, str, str], dict[int, _Strip]] = defaultdict(dict)
            for path, name in names.items():
                if (number := int(name["strip"])) in run:
                    strips = frames[slot_of(name), name["band"], name["number"]]
                    strips.setdefault((run[-1] - number) * strip.ny, (f"{name[0]}.DAT", path))
            for (slot, band, satellite), strips in frames.items():
                yield Frames(
                    "images",
                    channels[band],
                    pd.DatetimeIndex([slot]),
                    grid,
                    partial(_load, band, strips, strip.ny),
                    str(next(iter(strips.values()))[1].parent),
                    {"source": f"Himawari-{int(satellite)}"},
                    grid.satellite_longitude,
                    files=tuple(path for _, path in strips.values()),
                )
