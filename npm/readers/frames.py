"""What every reader hands over: lazy frames of one variable on one grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from npm.geo.grid import Box, Grid
from npm.geo.regrid import regridder
from npm.support.errors import InputError, blaming
from npm.support.quantities import variable_attrs

RAIN_CHILDREN = ("imerg", "radar", "other")
KELVIN_RANGE = (150.0, 350.0)  # anything outside is a fill value or space
RAIN_RANGE = (0.0, 5000.0)  # mm/h; radar clutter passes 1000, and fill values such as 9999 lie above
PARALLAX_MARGIN = 0.5  # degrees; tall cloud over a box is seen this far outside it, at most

# (index into `times`, rows, columns) to float values in K or mm/h, row 0 south. It must pickle, for Dask.
Loader = Callable[[int, slice, slice], np.ndarray]


class UnusedFileError(InputError):
    """A sound file that holds nothing of use. Beside useful files it is passed over, with a warning."""


def from_north(rows: slice, height: int) -> slice:
    """The same rows in a file whose row 0 is north. Reverse them once they are read."""
    return slice(height - rows.stop, height - rows.start)


@dataclass(frozen=True)
class Frames:
    child: str  # "images", or one of RAIN_CHILDREN
    variable: str  # one of CHANNELS, or "rain"
    times: pd.DatetimeIndex
    grid: Grid
    load: Loader
    origin: str  # the file, for messages
    attrs: Mapping[str, Any] = field(default_factory=dict)  # for the child: `source`, `simulated`, ...
    satellite_longitude: float | None = None  # of images that are not corrected for viewing angle
    rank: int = 0  # where two files hold the same time, the lower rank is used

    def read(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        """One window as float32, with impossible values as NaN."""
        with blaming(self.origin), np.errstate(all="ignore"):
            values = np.array(self.load(index, rows, columns), dtype="f4")
            if values.shape != (len(range(self.grid.ny)[rows]), len(range(self.grid.nx)[columns])):
                raise InputError("Its size has changed since it was opened.")
        low, high = KELVIN_RANGE if self.child == "images" else RAIN_RANGE
        values[(values < low) | (values > high)] = np.nan
        return values

    def crop(self, box: Box) -> "Frames | None":
        """The part that reaches into `box`, or None if that is less than two cells across."""
        window = self.grid.window(box)
        if window is None or min(map(len, window)) < 2:
            return None
        if self.grid.geostationary:
            window = self.grid.window(box.widened(PARALLAX_MARGIN)) or window
        # A projected window takes in more than the box, so the box is kept for the model's grid.
        attrs = {} if self.grid.geographic else {"bbox": ",".join(map(str, box))}
        part = partial(_load_window, self, *window)
        return replace(self, grid=self.grid.subgrid(*window), load=part, attrs={**self.attrs, **attrs})

    def onto(self, grid: Grid) -> "Frames":
        if self.grid.same_as(grid):
            return self
        return replace(self, grid=grid, load=partial(_load_regridded, self, grid))


def _load_window(whole: Frames, ys: range, xs: range, index: int, rows: slice, columns: slice) -> np.ndarray:
    ys, xs, width = ys[rows], xs[columns], whole.grid.nx
    # A window on a global grid may run over its seam.
    spans = [(xs.start, min(xs.stop, width)), (max(xs.start - width, 0), xs.stop - width)]
    parts = [whole.load(index, slice(ys.start, ys.stop), slice(a, b)) for a, b in spans if b > a]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _load_regridded(source: Frames, grid: Grid, index: int, rows: slice, columns: slice) -> np.ndarray:
    weights = regridder(source.grid, grid)
    return weights(source.read(index, weights.rows, weights.columns))[rows, columns]


Slot = tuple[Frames, int] | None  # where one time step comes from; None if this variable lacks it


class _FrameStack(BackendArray):
    """Reads only the frames and the window that are asked for, however long the archive."""

    def __init__(self, slots: Sequence[Slot], grid: Grid) -> None:
        self.slots = slots
        self.shape = (len(slots), *grid.shape)
        self.dtype = np.dtype("f4")

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        steps, rows, columns = map(np.atleast_1d, picks)
        values = np.full((len(steps), len(rows), len(columns)), np.nan, "f4")
        if values.size:
            window = [slice(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns)]
            dense = all((np.diff(axis) == 1).all() for axis in (rows, columns))
            within = ... if dense else np.ix_(rows - rows.min(), columns - columns.min())
            for position, step in enumerate(steps):
                if slot := self.slots[step]:
                    values[position] = slot[0].read(slot[1], *window)[within]
        return values.reshape([pick.size for pick in picks if pick.ndim])


def stack_frames(parts: Sequence[Frames], grid: Grid) -> xr.Dataset:
    """One lazy child of a scene. Where two parts hold a time, the first of the best rank is used.

    Raw images get the coordinate `satellite_longitude(time)`, which is NaN for a corrected frame.
    """
    slots: dict[str, dict[int, Slot]] = {}
    for part in sorted(parts, key=lambda part: part.rank):
        placed, by_time = part.onto(grid), slots.setdefault(part.variable, {})
        for index, stamp in enumerate(part.times.as_unit("ns").asi8.tolist()):
            by_time.setdefault(stamp, (placed, index))
    stamps = sorted(set().union(*slots.values()))
    variables = {
        name: xr.Variable(
            ("time", "y", "x"),
            indexing.LazilyIndexedArray(_FrameStack([by_time.get(stamp) for stamp in stamps], grid)),
            variable_attrs(name),
            {"grid_mapping": "crs"},
        )
        for name, by_time in sorted(slots.items())
    }
    attrs = {key: value for part in reversed(parts) for key, value in part.attrs.items()}
    attrs.pop("variable", None)
    attrs["source"] = "; ".join(sorted({part.attrs.get("source", "unknown") for part in parts}))
    coords = {"time": xr.Variable("time", np.array(stamps, "datetime64[ns]")), **grid.coords()}
    if any(part.satellite_longitude is not None for part in parts):
        seen_from = {
            stamp: slot[0].satellite_longitude
            for name in sorted(slots, reverse=True)
            for stamp, slot in slots[name].items()
            if slot
        }
        longitudes = np.array([seen_from[stamp] for stamp in stamps], "f8")
        coords["satellite_longitude"] = xr.Variable("time", longitudes, {"units": "degrees"})
    return xr.Dataset(variables, coords, attrs)
