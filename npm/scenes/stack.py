"""Frames of many files as one lazy (time, y, x) array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from npm.geo.grid import Grid
from npm.readers.frames import Frames
from npm.support.quantities import variable_attrs

Slot = tuple[Frames, int] | None  # where one time step comes from; None if this variable lacks it


class FrameStack(BackendArray):
    """Reads only the frames and the window that are asked for, however long the archive."""

    def __init__(self, slots: Sequence[Slot], grid: Grid) -> None:
        self.slots = slots
        self.grid = grid
        self.shape = (len(slots), *grid.shape)
        self.dtype = np.dtype("f4")

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def window(self, step: int, rows: slice, columns: slice) -> np.ndarray:
        """Part of one frame; NaN if there is no frame at that step."""
        if (slot := self.slots[step]) is None:
            return np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan, "f4")
        frames, index = slot
        return frames.read_on(self.grid, index, rows, columns)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        steps, rows, columns = map(np.atleast_1d, picks)
        values = np.empty((len(steps), len(rows), len(columns)), "f4")
        if values.size:
            window = [slice(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns)]
            dense = all((np.diff(axis) == 1).all() for axis in (rows, columns))
            within = ... if dense else np.ix_(rows - rows.min(), columns - columns.min())
            for position, step in enumerate(steps):
                values[position] = self.window(int(step), *window)[within]
        return values.reshape([pick.size for pick in picks if pick.ndim])

    def as_variable(self, name: str) -> xr.Variable:
        """The stack as the channel `name`, or as rain."""
        data = indexing.LazilyIndexedArray(self)
        return xr.Variable(("time", "y", "x"), data, variable_attrs(name), {"grid_mapping": "crs"})


def unread_stack(variable: xr.Variable) -> FrameStack | None:
    """The stack behind a variable that has been selected from at most, and so cannot have been changed."""
    data = variable._data
    if isinstance(data, indexing.LazilyIndexedArray) and isinstance(data.array, FrameStack):
        return data.array
    return None
