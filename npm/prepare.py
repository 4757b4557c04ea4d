"""Writing a scene to Zarr, a frame at a time, so that it can be resumed and appended to."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from filelock import FileLock, Timeout
from zarr.codecs import BloscCodec

from npm.forecasts.inputs import model_grid
from npm.geo.grid import Grid
from npm.geo.regrid import regrid_values
from npm.nowcasters.protocol import Needs
from npm.readers import store
from npm.scenes.regions import SAME_REGION
from npm.scenes.scene import is_simulated
from npm.scenes.surroundings import area_of
from npm.support.errors import InputError, OutputError
from npm.support.files import PathLike, atomic_path
from npm.support.quantities import variable_attrs

TILE = 256  # a window is read in tiles of this side; all the tiles of a frame share one file
BATCH = 32  # frames between two records of progress
CLOCK_CHUNK = 2**14


class Prepared(NamedTuple):
    written: int  # frames, counting each channel
    kept: int  # already in the store
    empty: int  # absent or without one valid cell; the next run looks at them again


class _FrameWriter:
    """A plain class, so that Dask hands it to a task without looking inside."""

    def __init__(self, field: xr.DataArray, grid: Grid, array: Any) -> None:
        self.field, self.grid, self.array = field, grid, array

    def write(self, index: int, position: int) -> bool:
        values = regrid_values(self.field.isel(time=index), self.grid)
        if observed := bool(np.isfinite(values).any()):
            self.array[position] = values
        return observed


def _grids(scene: xr.DataTree, resolution: float | None) -> dict[str, Grid]:
    """Images keep their cells or take `resolution`. Rain is cut to the images, and made no finer than it is."""
    children = {name: child.to_dataset() for name, child in scene.children.items()}
    grids = {name: Grid.of(child) for name, child in children.items()}
    leader = "images" if "images" in children else next(iter(children))
    if resolution is not None:
        grids[leader] = model_grid(children[leader], Needs(resolution=resolution))
    for name in set(grids) - {leader}:
        if resolution is not None and grids[name].resolution < 0.95 * resolution:
            grids[name] = grids[leader]
        elif (window := grids[name].window(grids[leader].bounds())) and min(map(len, window)) >= 2:
            grids[name] = grids[name].subgrid(*window)
    return grids


@contextmanager
def _writable(path: Path, simulated: bool) -> Iterator[Any]:
    """The store's root, for one writer at a time."""
    if path.exists() and not store.is_store(path) and (path.is_file() or any(path.iterdir())):
        raise OutputError(f"{path} exists and is not a prepared scene. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=0):
            if not store.is_store(path):
                with atomic_path(path) as partial:
                    attrs = {store.VERSION_KEY: store.VERSION, "simulated": int(simulated)}
                    zarr.create_group(partial, attributes=attrs)
            root = store.open_store(path, "r+")
            if bool(root.attrs["simulated"]) != simulated:
                raise OutputError(f"{path} would mix simulated and real weather. Choose another name.")
            yield root
    except Timeout:
        raise OutputError(f"Another `nowcast prepare` is writing {path}. Wait for it to end.") from None
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _check_fit(group: Any, grid: Grid, attrs: dict[Any, Any], path: Path) -> None:
    held = store.grid_of(group)
    ours, theirs = area_of(grid, attrs), area_of(held, group.attrs)
    if ours.overlap(theirs) < SAME_REGION * max(ours.area, theirs.area) or not math.isclose(
        grid.resolution, held.resolution, rel_tol=0.05
    ):
        raise OutputError(
            f"{path} holds {group.basename} over {theirs} at {held.resolution:.3g} degrees; these files give "
            f"{ours} at {grid.resolution:.3g}. Repeat its --bbox and --resolution, or choose another name."
        )


def _series(group: Any, name: str, dtype: str, fill: float, attrs: dict[str, str]) -> None:
    group.create_array(
        name, shape=(0,), chunks=(CLOCK_CHUNK,), dtype=dtype, fill_value=fill, dimension_names=("time",),
        attributes=attrs, overwrite=True,
    )  # fmt: skip


def _lay_out(root: Any, name: str, child: xr.Dataset, grid: Grid) -> Any:
    """The child's group, with an array for each variable. What marks a part as present is made last."""
    group = root.require_group(name)
    if "time" not in group:
        for key, coordinate in grid.coords().items():
            options = {"dimension_names": coordinate.dims, "attributes": coordinate.attrs, "overwrite": True}
            group.create_array(key, data=coordinate.values, **options)
        if name == "images":
            _series(group, "satellite_longitude", "f8", np.nan, {"units": "degrees"})
        group.attrs.update({key: child.attrs[key] for key in store.CHILD_ATTRS if key in child.attrs})
        _series(group, "time", "i8", 0, {"units": "seconds since 1970-01-01", "standard_name": "time"})
    if name != "images" and "period" not in group:
        seconds = store.periods_of(group).total_seconds()
        _series(group, "period", "i8", 0, {"units": "seconds"})
        group["period"].append(seconds.to_numpy("i8"))
    shape = store.grid_of(group).shape
    tile = [min(TILE, size) for size in shape]
    for variable in map(str, child.data_vars):
        if f"has_{variable}" not in group:
            group.create_array(
                variable,
                shape=(0, *shape),
                chunks=(1, *tile),
                shards=(1, *(side * math.ceil(size / side) for size, side in zip(shape, tile, strict=True))),
                dtype="f4",
                fill_value=np.nan,
                compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
                dimension_names=("time", "y", "x"),
                attributes={**variable_attrs(variable), "grid_mapping": "crs"},
                overwrite=True,
            )
            _series(group, f"has_{variable}", "u1", 0, {"long_name": "Whether the frame is written"})
    sources = {part for attrs in (group.attrs, child.attrs) for part in attrs.get("source", "").split("; ")}
    group.attrs["source"] = "; ".join(sorted(filter(None, sources)))
    return group


def _positions(group: Any, times: pd.DatetimeIndex) -> np.ndarray:
    """Where each time goes, after making room for the new ones."""
    times, held = times.round("s"), store.times_of(group)
    # Rows of an extension that was cut off before its times were written are used again.
    held = held[held != pd.Timestamp(0)]
    clock = held.append(times.difference(held))
    for _, array in sorted(group.arrays(), key=lambda item: item[0] == "time"):
        if "time" in (array.metadata.dimension_names or ()) and array.shape[0] != len(clock):
            array.resize((len(clock), *array.shape[1:]))
    group["time"][:] = clock.to_numpy().astype("datetime64[s]").astype("i8")
    return clock.get_indexer(times)


def _write_batches(
    writer: _FrameWriter, todo: np.ndarray, positions: np.ndarray, client: Any, workers: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each batch's indices, and which of them were written. The task graph never outgrows a batch."""
    shared = client.scatter(writer, broadcast=True, hash=False) if client else writer
    options = {"scheduler": client} if client else {"scheduler": "threads", "num_workers": workers}
    size = max(BATCH, 4 * (sum(client.nthreads().values()) if client else workers or 1))
    # The first frame goes alone, so that the regridding weights are made once and not in every thread.
    for batch in np.split(todo, range(1, len(todo), size)):
        tasks = [dask.delayed(_FrameWriter.write)(shared, int(i), int(positions[i])) for i in batch]
        yield batch, np.array(dask.compute(*tasks, **options), bool)


def prepare(
    scene: xr.DataTree,
    path: PathLike,
    resolution: float | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    progress: Callable[[int, int], None] | None = None,
) -> Prepared:
    """Add to the Zarr scene at `path` the frames of `scene` that it lacks. `npm.open_scene` reads it.

    Temperatures stay as observed, with the satellite's position, so any model can use the store.

    Parameters
    ----------
    resolution
        Degrees. None keeps every child's own cells.
    workers, client
        How many threads, or a `distributed.Client` whose workers see the same files.
    """
    if resolution is not None and not 0.001 <= resolution <= 5:
        raise InputError(f"The resolution is in degrees, from 0.001 to 5, not {resolution:g}. 2 km is 0.02.")
    path, grids = Path(path).expanduser().absolute(), _grids(scene, resolution)
    children = {name: child.to_dataset() for name, child in scene.children.items()}
    total = sum(len(child.data_vars) * child.sizes["time"] for child in children.values())
    written = kept = empty = 0
    with _writable(path, is_simulated(scene)) as root:
        for name, child in children.items():
            if f"{name}/time" in root:
                _check_fit(root[name], grids[name], child.attrs, path)
        root.attrs.update({"unfinished": 1, store.VERSION_KEY: store.VERSION})
        for name, child in children.items():
            group = _lay_out(root, name, child, grids[name])
            positions = _positions(group, pd.DatetimeIndex(child.indexes["time"]))
            for variable in map(str, child.data_vars):
                flags = group[f"has_{variable}"]
                todo = np.flatnonzero(flags[:][positions] == 0)
                kept += len(positions) - len(todo)
                writer = _FrameWriter(child[variable], store.grid_of(group), group[variable])
                for batch, observed in _write_batches(writer, todo, positions, client, workers):
                    if len(done := batch[observed]):
                        if "satellite_longitude" in child.coords:
                            seen_from = child["satellite_longitude"].values[done]
                            group["satellite_longitude"].oindex[positions[done]] = seen_from
                        if "period" in child.coords:
                            seconds = child["period"].values[done] // np.timedelta64(1, "s")
                            group["period"].oindex[positions[done]] = seconds
                        flags.oindex[positions[done]] = 1
                    written, empty = written + len(done), empty + len(batch) - len(done)
                    if progress:
                        progress(written + kept + empty, total)
        root.attrs["unfinished"] = 0
    return Prepared(written, kept, empty)
