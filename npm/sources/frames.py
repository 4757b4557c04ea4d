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

from npm.errors import InputError, NowcastError
from npm.grid import Box, Grid
from npm.regrid import regridder

CHANNELS = ("ir105", "wv063", "wv073")
RAIN_CHILDREN = ("imerg", "radar", "other")
KELVIN_RANGE = (130.0, 360.0)  # anything outside is a fill value or space
_CHANNEL_NAMES = {
    "ir105": "Infrared window (10.5 um)",
    "wv063": "Upper water vapour (6.3 um)",
    "wv073": "Lower water vapour (7.3 um)",
}

# (index into `times`, rows, columns) to float values in K or mm/h, row 0 south. It must pickle, for Dask.
Loader = Callable[[int, slice, slice], np.ndarray]


def variable_attrs(variable: str) -> dict[str, str]:
    if variable in CHANNELS:
        name = f"{_CHANNEL_NAMES[variable]} brightness temperature"
        return {"units": "K", "standard_name": "toa_brightness_temperature", "long_name": name}
    return {"units": "mm/h", "standard_name": "lwe_precipitation_rate", "long_name": "Rain rate"}


@dataclass(frozen=True)
class Frames:
    child: str  # "images", or one of RAIN_CHILDREN
    variable: str  # one of CHANNELS, or "rain"
    times: pd.DatetimeIndex
    grid: Grid
    load: Loader
    origin: str  # the file, for messages
    attrs: Mapping[str, Any] = field(default_factory=dict)  # for the child: `source`, `simulated`, ...

    def read(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        """One window as float32, with impossible values as NaN."""
        try:
            values = np.array(self.load(index, rows, columns), dtype="f4")
        except NowcastError:
            raise
        except (OSError, RuntimeError, ValueError, KeyError, EOFError) as error:
            raise InputError(f"Cannot read {self.origin}: it is damaged or gone ({error}).") from error
        low, high = KELVIN_RANGE if self.child == "images" else (0.0, 1e5)
        values[(values < low) | (values > high)] = np.nan
        return values

    def crop(self, box: Box) -> "Frames | None":
        """The part that reaches into `box`, or None."""
        window = self.grid.window(box)
        if window is None:
            return None
        if min(map(len, window)) < 2:
            raise InputError(f"The box {box} takes less than two rows or columns of {self.origin}. Widen it.")
        return replace(self, grid=self.grid.subgrid(*window), load=partial(_load_window, self, *window))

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
    """One lazy child of a scene. Where two parts hold a time, the first one's frame is used."""
    slots: dict[str, dict[int, Slot]] = {}
    for part in parts:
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
    attrs["source"] = "; ".join(sorted({part.attrs.get("source", "unknown") for part in parts}))
    return xr.Dataset(variables, {"time": np.array(stamps, "datetime64[ns]"), **grid.coords()}, attrs)
