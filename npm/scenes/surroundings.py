"""What lies around a scene's box. Weather blows in, so a forecast reads more than the user sees.

Each variable of an opened scene keeps, in its `encoding`, the files that it was cut from. xarray
carries that through selecting, loading and pickling, and drops it from the result of arithmetic.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.frames import is_impossible
from npm.scenes.stack import FrameStack, Slot, unread_stack
from npm.support.errors import InputError
from npm.support.quantities import CHANNELS, variable_attrs

MARGIN = 8.0  # degrees: six hours at 1.2 degrees an hour, and some context beyond
PARALLAX_MARGIN = 0.5  # degrees; tall cloud over a box is seen this far outside it, at most
SURROUNDINGS = "surroundings"  # the key in a variable's `encoding`


@dataclass(frozen=True, eq=False, repr=False)
class Surroundings:
    """The whole of the frames of which a variable shows a part."""

    times: pd.DatetimeIndex
    slots: Sequence[Slot]
    lattice: Grid  # all the cells, of which the variable has a window
    box: Box | None  # that the scene was opened with

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it never changes, and may list a whole archive


def slots_of(field: xr.DataArray) -> list[Slot] | None:
    """The frames of files that each time of `field` came from; None if it no longer fits its files."""
    around = field.encoding.get(SURROUNDINGS)
    if around is None or field.dims != ("time", "y", "x"):
        return None
    steps = around.times.get_indexer(field.indexes["time"])
    return [around.slots[step] for step in steps] if (steps >= 0).all() else None


def has_frames(field: xr.DataArray) -> np.ndarray:
    """Whether `field` has a frame at each of its times. One channel may lack a time that another has."""
    slots = slots_of(field)
    return np.ones(field.sizes["time"], bool) if slots is None else np.array(list(map(bool, slots)), bool)


def window_grid(grid: Grid, box: Box) -> Grid | None:
    """The cells of `grid` that `box` needs, or None if it takes less than two rows or columns."""
    window = grid.window(box)
    if window is None or min(map(len, window)) < 2:
        return None
    if grid.geostationary:
        window = grid.window(box.widened(PARALLAX_MARGIN)) or window
    return grid.subgrid(*window)


def box_attrs(grid: Grid, box: Box | None) -> dict[str, str]:
    """A projected window takes in more than the box, so the box is kept for the model's grid."""
    return {} if box is None or grid.geographic else {"bbox": ",".join(map(str, box))}


def area_of(grid: Grid, attrs: Mapping[Any, Any]) -> Box:
    """What a child stands for: its bounds, less what a projected window adds to the box that was asked for."""
    bounds = grid.bounds()
    asked = Box.parse(attrs["bbox"]) if "bbox" in attrs else bounds
    return asked.within(bounds) if asked.overlap(bounds) else bounds


class _Inset(FrameStack):
    """The files' frames around the values that the user holds, who may have changed them."""

    def __init__(self, slots: Sequence[Slot], grid: Grid, own: xr.DataArray, corner: tuple[int, int]) -> None:
        super().__init__(slots, grid)
        self.own = own
        self.corner = corner

    def window(self, step: int, rows: slice, columns: slice) -> np.ndarray:
        values = super().window(step, rows, columns)
        own_rows = np.arange(rows.start, rows.stop) - self.corner[0]
        own_columns = np.arange(columns.start, columns.stop) - self.corner[1]
        in_rows = (own_rows >= 0) & (own_rows < self.own.shape[1])
        in_columns = (own_columns >= 0) & (own_columns < self.own.shape[2])
        own = self.own.variable[step].to_numpy()
        own = np.where(is_impossible(own, str(self.own.name)), np.nan, own)
        values[np.ix_(in_rows, in_columns)] = own[np.ix_(own_rows[in_rows], own_columns[in_columns])]
        return values


def _reach(box: Box, slots: Sequence[Slot]) -> Box:
    """The part of `box` that every frame reaches, so that none of them looks half empty."""
    for tiles in {tuple(frames.grid for frames, _ in slot) for slot in slots if slot}:
        covered = reduce(Grid.including, tiles).bounds()
        if box.overlap(covered):
            box = box.within(covered)
    return box


def _widened(child: xr.Dataset, degrees: float) -> xr.Dataset:
    names = [name for name in (*CHANNELS, "rain") if name in child]
    slots = {name: found for name in names if (found := slots_of(child[name])) is not None}
    same_units = all(
        child[name].attrs.get("units") in (None, variable_attrs(name)["units"]) for name in names
    )
    if not (slots and len(slots) == len(names) and same_units):
        return child
    first = child[next(iter(slots))].encoding[SURROUNDINGS]
    try:
        own = Grid.of(child)
    except InputError:
        return child  # whoever uses it will say what is wrong with its cells
    if own.offset_in(first.lattice) is None or (first.box is None and own.same_as(first.lattice)):
        return child
    every_slot = [slot for listed in slots.values() for slot in listed]
    box = _reach(area_of(own, child.attrs).widened(degrees), every_slot)
    grid = (window_grid(first.lattice, box) or own).including(own)
    corner = own.offset_in(grid)
    assert corner is not None
    variables = {}
    for name, listed in slots.items():
        held = child[name]
        stack = (
            FrameStack(listed, grid) if unread_stack(held.variable) else _Inset(listed, grid, held, corner)
        )
        variables[name] = stack.as_variable(name)
    kept = {name: data.variable for name, data in child.coords.items() if not {"y", "x"} & set(data.dims)}
    return xr.Dataset(variables, {**kept, **grid.coords()}, {**child.attrs, **box_attrs(grid, box)})


def with_surroundings(scene: xr.DataTree, degrees: float = MARGIN) -> xr.DataTree:
    """The same scene over a wider area, as far as its files reach. Nothing is read.

    Parameters
    ----------
    scene
        From `open_scene`, perhaps since cut with `sel` or loaded. Values that were changed in place
        are kept inside the box. A child that was computed anew, or built by hand, has no surroundings.
    degrees
        How far to go beyond each side.

    Returns
    -------
    A scene with the same times, whose cells continue those of `scene`; or `scene` itself, if no
    child has anything around it.
    """
    children = {name: child.to_dataset() for name, child in scene.children.items()}
    widened = {name: _widened(child, degrees) for name, child in children.items()}
    if all(widened[name] is child for name, child in children.items()):
        return scene
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=scene.attrs), **widened})
