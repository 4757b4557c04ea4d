"""Frames of many files as one lazy (time, y, x) array."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from npm.geo.grid import Grid
from npm.readers.frames import Frames
from npm.readers.remarks import MOST_WARNINGS, Remark, warn_of
from npm.support.errors import InputError
from npm.support.quantities import variable_attrs
from npm.support.times import format_time

Layer = tuple[Frames, int]  # one frame of a file
Slot = tuple[
    Layer, ...
]  # the tiles or copies of one time step, the best first; none if the variable lacks it

# Two copies that differ by no more than their packing agree.
KELVIN_AGREEMENT, RAIN_AGREEMENT = 0.51, 0.06


def _overlaps(slot: Slot) -> bool:
    pairs = combinations((frames.grid.bounds() for frames, _ in slot), 2) if len(slot) > 1 else ()
    return any(first.overlap(second) > 1e-6 for first, second in pairs)


class FrameStack(BackendArray):
    """Reads only the frames and the window that are asked for, however long the archive."""

    def __init__(self, slots: Sequence[Slot], grid: Grid) -> None:
        self.slots = slots
        self.grid = grid
        self.shape = (len(slots), *grid.shape)
        self.dtype = np.dtype("f4")
        self.disagreements: dict[tuple[str, str], Remark] = {}  # that have come to light, by pair of files

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def window(self, step: int, rows: slice, columns: slice) -> np.ndarray:
        """Part of one frame; NaN if there is no frame at that step."""
        if not self.slots[step]:
            return np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan, "f4")
        (best, index), *below = self.slots[step]
        values = best.read_on(self.grid, index, rows, columns)
        for other, at in below:
            others = other.read_on(self.grid, at, rows, columns)
            if (
                np.abs(values - others) > (KELVIN_AGREEMENT if best.child == "images" else RAIN_AGREEMENT)
            ).any():
                self._disagree(best, other, format_time(other.times[at]))
            values = np.where(np.isnan(values), others, values)
        return values

    def _disagree(self, best: Frames, other: Frames, when: str) -> None:
        if (pair := (best.origin, other.origin)) not in self.disagreements:
            text = f"Its {other.variable} at {when} differs from that of {best.origin}, which is used."
            self.disagreements[pair] = Remark(other.origin, text)
            if len(self.disagreements) <= MOST_WARNINGS:
                warn_of([self.disagreements[pair]])

    def compare_copies(self, most: int | None = None) -> list[Remark]:
        """Read the steps at which files overlap, or `most` of them spread evenly, and say where they disagree."""
        steps = [step for step, slot in enumerate(self.slots) if _overlaps(slot)]
        if most is not None and len(steps) > most:
            steps = [steps[at] for at in np.linspace(0, len(steps) - 1, most, dtype=int)]
        for step in steps:
            with suppress(InputError):  # it is raised again if a job needs that frame
                self.window(step, slice(0, self.grid.ny), slice(0, self.grid.nx))
        return list(self.disagreements.values())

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
