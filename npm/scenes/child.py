"""One child of a scene, from the frames of the files that cover its region."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.frames import AMOUNTS, Frames
from npm.readers.global_rain import DELAY
from npm.readers.remarks import Remark
from npm.scenes.area import box_attrs, window_grid
from npm.scenes.choice import Choice
from npm.scenes.files_index import ChildFiles, FilesIndex
from npm.scenes.stack import FrameStack, Slot
from npm.support.quantities import variable_attrs

PERIOD_ATTRS = {"long_name": "The period from `time` over which the frame is a mean; 0 for an instant"}
SAME_SCAN = pd.Timedelta(seconds=30).value  # the channels of one scan may be stamped this far apart
_OF_ONE_FILE = (
    "variable",
    "asked_as",
    "stored_units",
    "field_attrs",
    AMOUNTS,
)  # attributes of frames that a child does not keep


def _on_one_clock(slots: Mapping[str, dict[int, Slot]]) -> dict[str, dict[int, Slot]]:
    """Give the channels of each scan the earliest of their stamps."""
    if len(slots) == 1:
        return dict(slots)
    earliest: dict[int, int] = {}
    start = None
    for stamp in sorted(set().union(*slots.values())):
        if start is None or stamp - start >= SAME_SCAN:
            start = stamp
        earliest[stamp] = start
    return {name: {earliest[stamp]: slot for stamp, slot in listed.items()} for name, listed in slots.items()}


def _time_coords(stamps: list[int], used: list[Frames]) -> dict[str, xr.Variable]:
    """`time`, and what else is known of each frame."""
    coords = {"time": xr.Variable("time", np.array(stamps, "datetime64[ns]"))}
    if any(part.satellite_longitude is not None for part in used):
        longitudes = np.array([part.satellite_longitude for part in used], "f8")
        coords["satellite_longitude"] = xr.Variable("time", longitudes, {"units": "degrees"})
    if any(part.period for part in used):
        periods = np.array([part.period.value for part in used], "timedelta64[ns]")
        coords["period"] = xr.Variable("time", periods, PERIOD_ATTRS)
    return coords


def _attrs(used: Sequence[Frames]) -> dict[str, Any]:
    """A child's attributes. Where files differ, the first and best file decides."""
    attrs = {key: value for part in reversed(used) for key, value in part.attrs.items()}
    attrs["source"] = "; ".join(sorted({part.attrs.get("source", "unknown") for part in used}))
    if DELAY in attrs:  # the longest, so that no run is used before it has arrived
        attrs[DELAY] = max(part.attrs[DELAY] for part in used)
    return {key: value for key, value in attrs.items() if key not in _OF_ONE_FILE}


def _lattice(used: Sequence[Frames], extents: Mapping[Grid, Grid]) -> Grid:
    """The coarsest of the grids, grown to take in the others that continue its cells."""
    grids = list(dict.fromkeys(extents.get(grid, grid) for grid in {part.grid: None for part in used}))
    coarsest = max(grid.resolution for grid in grids)
    lattice = next(grid for grid in grids if grid.resolution > 0.99 * coarsest)
    for grid in grids:
        lattice = lattice.joined(grid) or lattice
    return lattice


def build_child(
    parts: Sequence[Frames], area: Box, box: Box | None, extents: Mapping[Grid, Grid]
) -> tuple[xr.Dataset, list[Remark]]:
    """A lazy child for the frames of one region, and a remark on each file that others displace.

    Raw images get the coordinate `satellite_longitude(time)`, which is NaN for a corrected frame.
    Rain of which any frame is a mean gets `period(time)`, and its stamps are the periods' starts.

    Parameters
    ----------
    area
        Where the region lies, for choosing between satellites.
    box
        That the user asked for. The child shows only the cells that it needs.
    extents
        For the grid of a tile, the grid of its whole mosaic.
    """
    names = sorted({part.variable for part in parts})
    choices = {name: Choice([part for part in parts if part.variable == name], area) for name in names}
    slots = _on_one_clock({name: choice.slots for name, choice in choices.items()})
    stamps = sorted(set().union(*slots.values()))
    used = [part for choice in choices.values() for part in choice.used]
    lattice = _lattice(used, extents)
    grid = lattice if box is None else window_grid(lattice, box)
    assert grid is not None
    leading = [next(slots[name][stamp][0][0] for name in names if stamp in slots[name]) for stamp in stamps]
    coords = _time_coords(stamps, leading)
    times = pd.DatetimeIndex(coords["time"].values)
    in_order = {name: [slots[name].get(stamp, ()) for stamp in stamps] for name in names}
    described = {name: used[0].attrs.get("field_attrs", variable_attrs(name)) for name in names}
    variables = {name: FrameStack(in_order[name], grid).as_variable(described[name]) for name in names}
    child = xr.Dataset(variables, {**coords, **grid.coords()}, {**_attrs(used), **box_attrs(lattice, box)})
    # A child that is opened again, as when its units are converted, keeps the link that it had.
    links = {part.files_index.files if isinstance(part.files_index, FilesIndex) else None for part in used}
    files = (links.pop() if len(links) == 1 and box is None else None) or ChildFiles(times, in_order, lattice)
    child = child.assign_coords(files.as_coordinate())
    return child, [remark for choice in choices.values() for remark in choice.remarks]
