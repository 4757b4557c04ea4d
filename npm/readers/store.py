"""The Zarr scenes that `nowcast prepare` writes.

Each child is a group of CF arrays. Times are in the order of writing, and `has_NAME(time)` is set
only once that frame of NAME is on disk, so a store that was cut off holds no half-written frame.
Rain has `period(time)`, in seconds, and `mark_NAME(time)` tells what a frame was made from. Version 1 had neither.
Version 3 adds the group `global_rain`.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.frames import Frames, by_period, by_satellite
from npm.readers.global_rain import DELAY
from npm.readers.remarks import LOG
from npm.support.quantities import CHANNELS, CHECK_IMAGES
from npm.support.versions import check_format

VERSION_KEY, VERSION = "npm_scene_version", 3
CHILD_ATTRS = ("source", "simulated", "bbox", CHECK_IMAGES, DELAY)
FIELD_ATTRS = ("units", "long_name")  # that an extra field keeps


def is_store(path: Path) -> bool:
    header = path / "zarr.json"
    return header.is_file() and VERSION_KEY in json.loads(header.read_bytes()).get("attributes", {})


def open_store(path: Path, mode: str = "r") -> Any:
    import zarr

    root: Any = zarr.open_group(path, mode=mode, use_consolidated=False)  # type: ignore[arg-type]
    check_format(root.attrs[VERSION_KEY], VERSION, path)
    return root


def grid_of(group: Any) -> Grid:
    return Grid.from_centres(group["x"][:], group["y"][:], group["crs"].attrs["crs_wkt"])


def times_of(group: Any) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(group["time"][:].astype("datetime64[s]")).as_unit("ns")


def periods_of(group: Any) -> pd.TimedeltaIndex:
    """The period that each frame of rain is a mean over."""
    if "period" in group:
        return pd.to_timedelta(group["period"][:], unit="s")
    # In version 1 only the product's name tells.
    imerg = group.basename == "imerg" and not group.attrs.get("simulated")
    return pd.to_timedelta(np.full(group["time"].shape, 1800 if imerg else 0), unit="s")


def _load(
    path: Path, array: Any, positions: np.ndarray, index: int, rows: slice, columns: slice
) -> np.ndarray:
    path.stat()  # Zarr gives fill values for a store that is gone
    return array[int(positions[index]), rows, columns]


def read(path: Path) -> Iterator[Frames]:
    root = open_store(path)
    if root.attrs.get("unfinished"):
        LOG.warning("%s is unfinished. Run `nowcast prepare` again to go on.", path)
    for child, group in sorted(root.groups()):
        if "time" not in group:
            continue
        grid, times = grid_of(group), times_of(group)
        attrs = {key: group.attrs[key] for key in CHILD_ATTRS if key in group.attrs}
        for name in sorted(key.removeprefix("has_") for key in group.array_keys() if key.startswith("has_")):
            if not len(positions := np.flatnonzero(group[f"has_{name}"][:])):
                continue
            load = partial(_load, path, group[name], positions)
            frames = Frames(child, name, times[positions], grid, load, str(path), attrs)
            if name in CHANNELS:
                yield from by_satellite(frames, group["satellite_longitude"][:][positions])
            elif name == "rain":
                yield from by_period(frames, periods_of(group)[positions])
            else:
                described = {key: group[name].attrs[key] for key in FIELD_ATTRS if key in group[name].attrs}
                yield replace(frames, attrs={**attrs, "field_attrs": described})
