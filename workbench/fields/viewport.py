"""The part of a field that a map shows, in longitude and latitude whatever its own grid is."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.scenes.scene import BoxLike
from npm.support.errors import InputError

MAX_SIDE = 1500  # cells, of a projected field once it is in degrees


@dataclass(frozen=True)
class Viewport:
    whole: Grid
    box: Box | None

    @classmethod
    def of(cls, data: xr.DataArray, bbox: BoxLike | None) -> "Viewport":
        if not {"y", "x"} <= set(data.dims):
            raise InputError(
                f"A map needs the dimensions y and x, and this has {', '.join(map(str, data.dims))}."
            )
        return cls(Grid.of(data), None if bbox is None else Box.parse(bbox))

    @cached_property
    def _window(self) -> tuple[range, range]:
        if self.box is None:
            return range(self.whole.ny), range(self.whole.nx)
        window = self.whole.window(self.box)
        if window is None or min(map(len, window)) < 2:
            raise InputError(
                f"The box {self.box} takes under two cells each way of the data, which covers "
                f"{self.whole.bounds()}. The order is west, south, east, north."
            )
        return window

    @property
    def cells(self) -> Grid:
        """The field's own cells that reach into the box."""
        return self.whole.subgrid(*self._window)

    @cached_property
    def grid(self) -> Grid:
        """What is drawn: `cells`, unless those are projected."""
        if self.whole.geographic:
            return self.cells
        box = self.cells.bounds() if self.box is None else self.box.within(self.cells.bounds())
        step = max(self.cells.resolution, max(box.east - box.west, box.north - box.south) / MAX_SIDE)
        return Grid.covering(box, round(step, 2 - math.floor(math.log10(step))))

    def read(self, data: xr.DataArray) -> np.ndarray:
        """The values (..., y, x) on `cells`. Nothing else is read."""
        rows, columns = self._window
        wraps = columns.stop > self.whole.nx
        across = np.array(columns) % self.whole.nx if wraps else slice(columns.start, columns.stop)
        part = data.variable.isel(y=slice(rows.start, rows.stop), x=across)
        return np.asarray(part.transpose(..., "y", "x").values, "f4")

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        row, column = np.rint(np.nan_to_num(self.cells.locate(*self.grid.lonlat()), nan=-1)).astype(int)
        inside = (row >= 0) & (row < self.cells.ny) & (column >= 0) & (column < self.cells.nx)
        return row * inside, column * inside, inside

    def in_degrees(self, values: np.ndarray) -> np.ndarray:
        """From `cells` to `grid`. Each point takes its nearest cell, so no peak is smoothed."""
        if self.whole.geographic:
            return values
        row, column, inside = self._nearest
        return np.where(inside, values[..., row, column], np.float32("nan"))

    def values(self, data: xr.DataArray) -> np.ndarray:
        """The values (..., y, x) on `grid`."""
        return self.in_degrees(self.read(data))
