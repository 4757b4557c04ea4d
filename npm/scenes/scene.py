"""Scenes: what was observed over one region, as a lazy `xarray.DataTree`."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.discovery import find_frames
from npm.readers.frames import RAIN_CHILDREN, Frames
from npm.scenes.child import build_child
from npm.scenes.surroundings import area_of, box_attrs, window_grid
from npm.support.errors import InputError, blaming
from npm.support.files import PathLike
from npm.support.times import TOLERANCE, TimeLike, format_time, parse_time

Paths = PathLike | Iterable[PathLike]
BoxLike = str | Sequence[float]

SAME_REGION = 0.8  # the share of the larger footprint that two grids of one region have in common


def open_scene(
    paths: Paths,
    bbox: BoxLike | None = None,
    *,
    time: TimeLike | None = None,
    variables: Mapping[str, str] | None = None,
) -> xr.DataTree:
    """Open files, folders or globs of any known formats as one scene. Only headers are read.

    Parameters
    ----------
    bbox
        (west, south, east, north) in degrees. It may cross 180.
    time
        If the files cover several regions, take the one observed at this time.
    variables
        The names in your own NetCDF or Zarr, where they are unusual: `{"ir105": "temp11"}`.

    Returns
    -------
    A tree whose children are (time, y, x), each on its own grid and clock: `images` holds any of
    `ir105`, `wv063` and `wv073` (K); `imerg`, `radar` and `other` hold `rain` (mm/h). Missing is NaN.
    """
    scenes = open_scenes(paths, bbox, variables=variables)
    if len(scenes) > 1 and time is not None:
        scenes = [scene for scene in scenes if _spans(scene, parse_time(time))] or scenes
    if len(scenes) > 1:
        regions = "".join(f"\n  {describe(scene)}" for scene in scenes)
        raise InputError(
            f"The files cover {len(scenes)} separate regions. Pick one by its box (--bbox) or by a time "
            f"(--time); npm.open_scenes gives them all.{regions}"
        )
    return scenes[0]


def open_scenes(
    paths: Paths, bbox: BoxLike | None = None, *, variables: Mapping[str, str] | None = None
) -> list[xr.DataTree]:
    """Like `open_scene`, with one scene for each region. `train` and `verify` pool such a list."""
    box = None if bbox is None else Box.parse(bbox)
    frames = find_frames(paths, variables)
    if box is not None:
        inside = [part for part in frames if window_grid(part.grid, box)]
        images = [part for part in frames if part.child == "images"]
        if not any(part.child == "images" or not images for part in inside):
            raise _outside(box, images or frames)
        frames = inside
    return assemble(frames, box)


def _outside(box: Box, frames: Sequence[Frames]) -> InputError:
    grids = {part.grid for part in frames}
    if any(grid.window(box) for grid in grids):
        return InputError(f"The box {box} takes less than two rows or columns of the data. Widen it.")
    covered = "; ".join(sorted({str(grid.bounds()) for grid in grids}))
    unseen = " The satellite cannot see it in these files." if all(g.geostationary for g in grids) else ""
    return InputError(f"The box {box} lies outside the data, which covers {covered} (W,S,E,N).{unseen}")


def assemble(frames: Sequence[Frames], box: Box | None = None) -> list[xr.DataTree]:
    """Sort frames into regions. Rain joins each region of images that it overlaps."""
    children = {
        name: _regions([part for part in frames if part.child == name], box)
        for name in ("images", *RAIN_CHILDREN)
    }
    leader = next(name for name, regions in children.items() if regions)
    scenes = []
    for region in children.pop(leader):
        members = {leader: region}
        for name, candidates in children.items():
            shares = [_shared(region, candidate) for candidate in candidates]
            if any(area for _, area in shares):
                members[name] = candidates[shares.index(max(shares))]
        simulated = any(member.attrs.get("simulated") for member in members.values())
        scenes.append(
            xr.DataTree.from_dict({"/": xr.Dataset(attrs={"simulated": int(simulated)}), **members})
        )
    return scenes


def _area_of(part: Frames, box: Box | None) -> Box:
    with blaming(part.origin):
        grid = part.grid if box is None else window_grid(part.grid, box)
        assert grid is not None
        return area_of(grid, {**part.attrs, **box_attrs(grid, box)})


def _regions(parts: Sequence[Frames], box: Box | None) -> list[xr.Dataset]:
    """Parts with much the same footprint make one child, on the coarsest of their grids."""
    groups: list[list[Frames]] = []
    for part in parts:
        area = _area_of(part, box)
        for group in groups:
            other = _area_of(group[0], box)
            if area.overlap(other) >= SAME_REGION * max(area.area, other.area):
                group.append(part)
                break
        else:
            groups.append([part])
    return [
        build_child(group, max((part.grid for part in group), key=lambda grid: grid.resolution), box)
        for group in groups
    ]


def _shared(first: xr.Dataset, second: xr.Dataset) -> tuple[bool, float]:
    """Whether two children meet in place and time, and the area that they share."""
    area = Grid.of(first).bounds().overlap(Grid.of(second).bounds())
    ours, theirs = first.indexes["time"], second.indexes["time"]
    return bool(area and ours[0] <= theirs[-1] and theirs[0] <= ours[-1]), area


def _leading_child(scene: xr.DataTree) -> xr.DataTree:
    return next(iter(scene.children.values()))


def _spans(scene: xr.DataTree, time: pd.Timestamp) -> bool:
    stamps = _leading_child(scene).indexes["time"]
    return bool(stamps[0] - TOLERANCE <= time <= stamps[-1] + TOLERANCE)


def describe(scene: xr.DataTree) -> str:
    child = _leading_child(scene)
    stamps = child.indexes["time"]
    period = f"{format_time(stamps[0])} to {format_time(stamps[-1])}"
    return (
        f"box {area_of(Grid.of(child), child.attrs)}, {period}, from {child.attrs.get('source', 'unknown')}"
    )


def is_simulated(scene: xr.DataTree) -> bool:
    return any(node.attrs.get("simulated") for node in scene.subtree)


def images_of(scene: xr.DataTree) -> xr.Dataset:
    if not isinstance(scene, xr.DataTree):
        raise InputError(f"Expected a scene from npm.open_scene, not a {type(scene).__name__}.")
    if "images" not in scene.children:
        raise InputError(f"The scene has no satellite images, only {', '.join(scene.children) or 'nothing'}.")
    return scene.children["images"].to_dataset()


def truth_name(scene: xr.DataTree, truth: str | None = None) -> str:
    """The child to take as observed rain: `truth`, else the first of IMERG, radar and other."""
    present = [name for name in RAIN_CHILDREN if name in scene.children]
    if not present:
        raise InputError(f"The scene ({describe(scene)}) has no observed rain. Add IMERG or radar files.")
    if truth is not None and truth not in present:
        raise InputError(f"The scene has no rain called {truth!r}; it has {', '.join(present)}.")
    return truth or present[0]


def rain_of(scene: xr.DataTree, truth: str | None = None) -> xr.DataArray:
    return scene.children[truth_name(scene, truth)].to_dataset()["rain"]
