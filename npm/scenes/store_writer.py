"""Writing the Zarr stores that `npm.readers.store` reads, in an order that a kill at any point leaves sound."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from npm.geo.grid import Grid
from npm.readers import store
from npm.readers.global_rain import DELAY
from npm.scenes.area import area_of
from npm.scenes.fingerprint import file_marks, frame_marks
from npm.scenes.regions import SAME_REGION
from npm.support.errors import OutputError
from npm.support.files import atomic_path
from npm.support.kept import hidden_beside, locked
from npm.support.quantities import CHANNELS, variable_attrs

TILE = 256  # a window is read in tiles of this side; all the tiles of a frame share one file
CLOCK_CHUNK = 2**14


@contextmanager
def writable_store(path: Path, simulated: bool) -> Iterator[Any]:
    """The store's root, for one writer at a time."""
    if path.exists() and not store.is_store(path) and (path.is_file() or any(path.iterdir())):
        raise OutputError(f"{path} exists and is not a prepared scene. Choose another name.")
    try:
        with locked(hidden_beside(path, "lock"), path):
            if not store.is_store(path):
                with atomic_path(path) as partial:
                    attrs = {store.VERSION_KEY: store.VERSION, "simulated": int(simulated)}
                    zarr.create_group(partial, attributes=attrs)
            root = store.open_store(path, "r+")
            if bool(root.attrs["simulated"]) != simulated:
                raise OutputError(f"{path} would mix simulated and real weather. Choose another name.")
            yield root
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_fit(group: Any, grid: Grid, attrs: dict[Any, Any], path: Path) -> None:
    """Refuse frames of another region, cell size or delay than the group holds."""
    if attrs.get(DELAY) != group.attrs.get(DELAY):
        raise OutputError(
            f"The runs in {path} arrive after {group.attrs[DELAY]:g} minutes, and these after {attrs[DELAY]:g}. "
            "State the same delay, or choose another name."
        )
    held = store.grid_of(group)
    ours, theirs = area_of(grid, attrs), area_of(held, group.attrs)
    same_region = ours.overlap(theirs) >= SAME_REGION * max(ours.area, theirs.area)
    if not same_region or not math.isclose(grid.resolution, held.resolution, rel_tol=0.05):
        raise OutputError(
            f"{path} holds {group.basename} over {theirs} at {held.resolution:.3g} degrees; these files give "
            f"{ours} at {grid.resolution:.3g}. Repeat its --bbox and --resolution, or choose another name."
        )


def _short(marks: Iterable[str]) -> np.ndarray:
    digests = (hashlib.sha256(mark.encode(errors="replace")).digest()[:8] for mark in marks)
    return np.frombuffer(b"".join(digests), "<u8")


def _file_of(array: Any, position: int) -> Path:
    return Path(array.store.root, array.path, array.metadata.encode_chunk_key((position, 0, 0)))


def _is_sound(array: Any, position: int) -> bool:
    """Whether a frame's file is there and whole. Reading a cell checks the index at the file's end."""
    try:
        array[position, 0, 0]
    except (OSError, ValueError, RuntimeError):
        return False
    return _file_of(array, position).is_file()


class ChildWriter:
    """One child's group, with room made in it for each time and variable of `child`.

    Frames are named by their index in `child`. What marks a part as present is always written last.
    """

    def __init__(self, root: Any, name: str, child: xr.Dataset, grid: Grid) -> None:
        self.child = child
        self.group = root.require_group(name)
        if "time" not in self.group:
            self._start_group(grid)
        self.grid = store.grid_of(self.group)
        if name != "images" and "period" not in self.group:
            seconds = store.periods_of(self.group).total_seconds().to_numpy("i8")
            self._add_series("period", seconds, {"units": "seconds"})
        for variable in map(str, child.data_vars):
            self._add_variable(variable)
        products = {
            *self.group.attrs.get("source", "").split("; "),
            *child.attrs.get("source", "").split("; "),
        }
        self.group.attrs["source"] = "; ".join(sorted(filter(None, products)))
        self.positions = self._make_room(pd.DatetimeIndex(child.indexes["time"]))
        self._marks = {str(key): _short(frame_marks(field)) for key, field in child.data_vars.items()}
        self._files = {str(key): _short(file_marks(field)) for key, field in child.data_vars.items()}
        self._check_cells(grid)

    def _check_cells(self, grid: Grid) -> None:
        """Other files may come on slightly other cells. The same files on other cells mean another request."""
        cells, known = str((grid.bounds(), grid.shape)), self.group.attrs.get("cells_given", [])
        if cells in known:
            return
        if known and any(
            np.isin(marks, self.group[f"mark_{key}"][:]).any() for key, marks in self._marks.items()
        ):
            raise OutputError(
                f"The store holds these files over {self.grid.bounds()} at {self.grid.resolution:.3g} degrees. "
                "Repeat its --bbox and --resolution, or choose another name."
            )
        self.group.attrs["cells_given"] = [*known, cells]

    def _add_series(self, name: str, values: np.ndarray, attrs: dict[str, str], fill: float = 0) -> None:
        options = {"chunks": (CLOCK_CHUNK,), "dimension_names": ("time",), "overwrite": True}
        self.group.create_array(name, data=values, fill_value=fill, attributes=attrs, **options)

    def _start_group(self, grid: Grid) -> None:
        for key, coordinate in grid.coords().items():
            options = {"dimension_names": coordinate.dims, "attributes": coordinate.attrs, "overwrite": True}
            self.group.create_array(key, data=coordinate.values, **options)
        if self.group.basename == "images":
            self._add_series("satellite_longitude", np.empty(0, "f8"), {"units": "degrees"}, np.nan)
        self.group.attrs.update(
            {key: self.child.attrs[key] for key in store.CHILD_ATTRS if key in self.child.attrs}
        )
        self._add_series(
            "time", np.empty(0, "i8"), {"units": "seconds since 1970-01-01", "standard_name": "time"}
        )

    def _described(self, variable: str) -> dict[str, str]:
        if variable in (*CHANNELS, "rain"):
            return variable_attrs(variable)
        own = self.child[variable].attrs
        return {key: str(own[key]) for key in store.FIELD_ATTRS if key in own}

    def _add_variable(self, variable: str) -> None:
        units = self._described(variable).get("units")
        if f"has_{variable}" in self.group and self.group[variable].attrs.get("units") != units:
            held = self.group[variable].attrs.get("units", "no units")
            raise OutputError(
                f"The store holds {variable} in {held}, not {units}. Choose another name for it."
            )
        if f"has_{variable}" not in self.group:
            shape = self.grid.shape
            tile = [min(TILE, size) for size in shape]
            self.group.create_array(
                variable,
                shape=(0, *shape),
                chunks=(1, *tile),
                shards=(1, *(side * math.ceil(size / side) for size, side in zip(shape, tile, strict=True))),
                dtype="f4",
                fill_value=np.nan,
                compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
                dimension_names=("time", "y", "x"),
                attributes={**self._described(variable), "grid_mapping": "crs"},
                overwrite=True,
            )
            self._add_series(
                f"has_{variable}", np.empty(0, "u1"), {"long_name": "Whether the frame is written"}
            )
        if f"mark_{variable}" not in self.group:
            described = {"long_name": "A digest of what the frame was made from; 0 if unknown"}
            self._add_series(f"mark_{variable}", np.empty(0, "u8"), described)
        if f"file_{variable}" not in self.group:
            described = {"long_name": "A digest of the frame's files, however they were read; 0 if unknown"}
            self._add_series(f"file_{variable}", np.empty(0, "u8"), described)

    def _make_room(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Where each time goes."""
        times, held = times.round("s"), store.times_of(self.group)
        # Rows of an extension that was cut off before its times were written are used again.
        held = held[held != pd.Timestamp(0)]
        clock = held.append(times.difference(held))
        for _, array in sorted(self.group.arrays(), key=lambda item: item[0] == "time"):
            if "time" in (array.metadata.dimension_names or ()) and array.shape[0] != len(clock):
                array.resize((len(clock), *array.shape[1:]))
        self.group["time"][:] = clock.to_numpy().astype("datetime64[s]").astype("i8")
        return clock.get_indexer(times)

    def written(self, variable: str) -> np.ndarray:
        """Whether the store has each frame."""
        return self.group[f"has_{variable}"][:][self.positions] != 0

    def withdraw_outdated(self, variable: str, offered: np.ndarray) -> int:
        """Mark as absent, and count, the frames that are damaged or were made from other data than is `offered`."""
        marks, files, has = (self.group[f"{kind}_{variable}"][:] for kind in ("mark", "file", "has"))
        # Stated units can move a frame in time, so the same file's frames are sought at every time.
        outdated = np.isin(files, self._files[variable]) & ~np.isin(marks, self._marks[variable])
        differs = marks[self.positions] != self._marks[variable]
        if "period" in self.group:
            differs |= self.group["period"][:][self.positions] != self._periods(self.child)
        array = self.group[variable]
        for position, other in zip(self.positions[offered], differs[offered], strict=True):
            outdated[position] = bool(has[position]) and (other or not _is_sound(array, position))
        if len(withdrawn := np.flatnonzero(outdated & (has != 0))):
            self.group[f"has_{variable}"].oindex[withdrawn] = 0
        for position in withdrawn.tolist():  # Zarr reads a file before it writes it again
            _file_of(array, position).unlink(missing_ok=True)
        return len(withdrawn)

    @staticmethod
    def _periods(frames: xr.Dataset) -> np.ndarray:
        return np.asarray(frames.get("period", np.timedelta64(0, "s"))) // np.timedelta64(1, "s")

    def record(self, variable: str, indices: np.ndarray) -> None:
        """Mark frames as present, once their values are on disk."""
        if not len(indices):
            return
        at, frames = self.positions[indices], self.child.isel(time=indices)
        if self.group.basename == "images":
            self.group["satellite_longitude"].oindex[at] = np.asarray(
                frames.get("satellite_longitude", np.nan)
            )
        else:
            self.group["period"].oindex[at] = self._periods(frames)
        self.group[f"file_{variable}"].oindex[at] = self._files[variable][indices]
        self.group[f"mark_{variable}"].oindex[at] = self._marks[variable][indices]
        self.group[f"has_{variable}"].oindex[at] = 1
