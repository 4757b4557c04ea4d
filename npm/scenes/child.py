"""One child of a scene, from the frames of the files that cover its region."""

from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.frames import Frames
from npm.scenes.stack import FrameStack, Slot
from npm.scenes.surroundings import SURROUNDINGS, Surroundings, box_attrs, window_grid

PERIOD_ATTRS = {"long_name": "The period from `time` over which the frame is a mean; 0 for an instant"}


def _stamps(part: Frames) -> list[int]:
    return part.times.as_unit("ns").asi8.tolist()


def _first_at_each_time(parts: Sequence[Frames]) -> dict[int, tuple[Frames, int]]:
    slots: dict[int, tuple[Frames, int]] = {}
    for part in parts:
        for index, stamp in enumerate(_stamps(part)):
            slots.setdefault(stamp, (part, index))
    return slots


def _without_overlaps(slots: dict[int, tuple[Frames, int]]) -> dict[int, tuple[Frames, int]]:
    """No rain may be counted twice, so of frames that overlap in time only the best stays.

    Of running totals, such as an hour's rain every 15 minutes, those that start on the hour stay.
    """

    def merit(stamp: int) -> tuple[int, int, bool, int]:
        part = slots[stamp][0]
        length = part.period.value
        return part.rank, length, bool(length and stamp % length), stamp

    kept: list[tuple[int, int]] = []  # (start, end), sorted
    for start in sorted(slots, key=merit):
        end = start + slots[start][0].period.value
        at = bisect_left(kept, (start, end))
        follows = at == 0 or kept[at - 1][1] <= start
        # An instant at the end of a period stands for the same rain.
        precedes = at == len(kept) or (end <= kept[at][0] and kept[at] != (end, end))
        if follows and precedes:
            insort(kept, (start, end))
    return {start: slots[start] for start, _ in kept}


def _slots(parts: Sequence[Frames]) -> dict[int, tuple[Frames, int]]:
    """The frame to use at each stamp, of one variable."""
    slots = _first_at_each_time(sorted(parts, key=lambda part: (part.rank, part.period)))
    return _without_overlaps(slots) if any(part.period for part in parts) else slots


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


def build_child(parts: Sequence[Frames], lattice: Grid, box: Box | None = None) -> xr.Dataset:
    """A lazy child on the cells of `lattice` that reach into `box`.

    Raw images get the coordinate `satellite_longitude(time)`, which is NaN for a corrected frame.
    Rain of which any frame is a mean gets `period(time)`, and its stamps are the periods' starts.
    """
    grid = lattice if box is None else window_grid(lattice, box)
    assert grid is not None
    names = sorted({part.variable for part in parts})
    slots = {name: _slots([part for part in parts if part.variable == name]) for name in names}
    stamps = sorted(set().union(*slots.values()))
    used = [next(slots[name][stamp][0] for name in names if stamp in slots[name]) for stamp in stamps]
    coords = _time_coords(stamps, used)
    times = pd.DatetimeIndex(coords["time"].values)
    variables = {}
    for name in names:
        in_order: list[Slot] = [slots[name].get(stamp) for stamp in stamps]
        variables[name] = FrameStack(in_order, grid).as_variable(name)
        variables[name].encoding[SURROUNDINGS] = Surroundings(times, in_order, lattice, box)
    attrs = {key: value for part in reversed(parts) for key, value in part.attrs.items()}
    attrs.pop("variable", None)
    attrs["source"] = "; ".join(sorted({part.attrs.get("source", "unknown") for part in parts}))
    return xr.Dataset(variables, {**coords, **grid.coords()}, {**attrs, **box_attrs(lattice, box)})
