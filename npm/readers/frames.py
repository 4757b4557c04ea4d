"""What every reader hands over: lazy frames of one variable on one grid."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.geo.regrid import regridder
from npm.readers.rain_values import check_can_be_rain
from npm.readers.remarks import Remark
from npm.support.errors import InputError, blaming
from npm.support.files import file_version
from npm.support.quantities import CHANNELS
from npm.support.times import HOUR

RAIN_CHILDREN = ("imerg", "radar", "other")
USUAL_CHILDREN = ("images", *RAIN_CHILDREN)  # any other child is an extra field, and has its name
KELVIN_RANGE = (150.0, 350.0)  # anything outside is a fill value or space
CELSIUS_RANGE = (-98.0, 80.0)  # of any cloud or ground; -99 is a usual fill value
ROUNDED_DRY = -0.02  # mm/h; packing can leave a dry cell this far below 0
RAIN_RANGE = (0.0, 5000.0)  # mm/h; radar clutter passes 1000, and fill values such as 9999 lie above
INSTANT = pd.Timedelta(0)
# An attribute of frames that are stored as amounts: "bounded" by CF time bounds, "unbounded" if their periods are
# only assumed, or "running" for totals so far, in mm, each stamped at its end.
AMOUNTS = "amounts"

# (index into `times`, rows, columns) to float values in K or mm/h, row 0 south. It must pickle, for Dask.
Loader = Callable[[int, slice, slice], np.ndarray]


class UnusedFileError(InputError):
    """A sound file that holds nothing of use. Beside useful files it is passed over, with a warning."""


class RunFileError(UnusedFileError):
    """A file holds another program's forecast. It is read together with the other files of its runs."""


def is_impossible(values: Any, variable: str) -> Any:
    """Where a value can only be a fill value. Nothing is known of the range of an extra field."""
    if variable not in (*CHANNELS, "rain"):
        return np.isinf(values)
    low, high = RAIN_RANGE if variable == "rain" else KELVIN_RANGE
    return (values < low) | (values > high)


def check_not_celsius(values: np.ndarray, name: str) -> None:
    """Refuse temperatures that are said to be in kelvin, if they can only be in degrees Celsius."""
    if (values >= KELVIN_RANGE[0]).any():
        return
    plausible = values[(values > CELSIUS_RANGE[0]) & (values < CELSIUS_RANGE[1])]
    if not np.isin(plausible, (0, -1)).all():  # those two are fill values that nobody declared
        # Radiances and counts can be as small, but run higher than any ground is hot.
        celsius = f" If it is Celsius, set its `units` to degC, or say so: --variable ROLE={name}:degC."
        advice = celsius if np.nanmax(values) < CELSIUS_RANGE[1] else " It may hold radiances or counts."
        raise InputError(
            f"{name} runs from {plausible.min():.0f} to {np.nanmax(values):.0f}, which is not kelvin.{advice}"
        )


def from_north(rows: slice, height: int) -> slice:
    """The same rows in a file whose row 0 is north. Reverse them once they are read."""
    return slice(height - rows.stop, height - rows.start)


@dataclass(frozen=True, eq=False)
class Frames:
    """One variable of one file: where and when it lies, and how to load its values when they are wanted."""

    child: str  # "images", one of RAIN_CHILDREN, or the name of an extra field
    variable: str  # one of CHANNELS, "rain", or that name again
    times: pd.DatetimeIndex
    grid: Grid
    load: Loader
    origin: str  # the file, for messages
    attrs: Mapping[str, Any] = field(default_factory=dict)  # for the child: `source`, `simulated`, ...
    satellite_longitude: float | None = None  # of images that are not corrected for viewing angle
    rank: int = 0  # where two files hold the same time, the lower rank is used
    period: pd.Timedelta = INSTANT  # of rain that is a mean; `times` are then the periods' starts
    # For rain whose file gives no period: in a series with a step this long, each frame is the mean of its step.
    mean_from_step: pd.Timedelta | None = None
    files: tuple[Path, ...] = ()  # all that are read, if not just `origin`
    content: Callable[[], str] | None = None  # identifies values that come from no file
    files_index: object = None  # if these are a scene's child in memory, the index of its `surroundings`

    @cached_property
    def stamps(self) -> list[int]:
        """`times`, in nanoseconds."""
        return self.times.values.astype("datetime64[ns]", copy=False).view("i8").tolist()

    def read(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        """One window as float32, with impossible values as NaN."""
        with blaming(self.origin), np.errstate(all="ignore"):
            values = np.array(self.load(index, rows, columns), dtype="f4")
            if values.shape != (len(range(self.grid.ny)[rows]), len(range(self.grid.nx)[columns])):
                raise InputError("Its size has changed since it was opened.")
            if self.variable == "rain":
                values[(values < 0) & (values > ROUNDED_DRY)] = 0
            values[is_impossible(values, self.variable)] = np.nan
            if self.variable == "rain" and self.attrs.get(AMOUNTS) != "running":
                check_can_be_rain(values, self.grid, self.period / HOUR)
        return values

    def read_on(self, grid: Grid, index: int, rows: slice, columns: slice) -> np.ndarray:
        """One window of another grid: the same cells if it shares them, else area means. NaN outside."""
        corner = grid.offset_in(self.grid)
        if corner is None:
            weights = regridder(self.grid, grid)
            return weights(self.read(index, weights.rows, weights.columns))[rows, columns]
        south, west = corner[0] + rows.start, corner[1] + columns.start
        values = np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan, "f4")
        own_rows, into_rows = _shared_cells(south, len(values), self.grid.ny)
        # A window on a global grid may run over its seam.
        for turn in (-self.grid.nx, 0, self.grid.nx) if self.grid.encircles else (0,):
            own_columns, into_columns = _shared_cells(west + turn, values.shape[1], self.grid.nx)
            if values[into_rows, into_columns].size:
                values[into_rows, into_columns] = self.read(index, own_rows, own_columns)
        return values

    def version(self) -> str:
        """Changes when a file behind these frames is rewritten, or the user states other units for it."""
        variable, asked_as = self.attrs.get("variable", ""), self.attrs.get("asked_as", "")
        stated = [] if asked_as in ("", variable) else [asked_as]
        if self.content:
            return " ".join([self.content(), *stated])
        return " ".join([*map(file_version, self.files or [Path(self.origin)]), variable, *stated])

    def take(self, indices: np.ndarray) -> "Frames":
        """Some of the frames."""
        if np.array_equal(indices, np.arange(len(self.times))):
            return self
        return replace(self, times=self.times[indices], load=partial(_load_some, self.load, indices))


Found = Frames | Remark  # what a reader yields


def _shared_cells(start: int, length: int, size: int) -> tuple[slice, slice]:
    """Where `length` cells from `start` meet an axis of `size`: as cells of the axis, and of the run."""
    low = max(start, 0)
    high = max(min(start + length, size), low)
    return slice(low, high), slice(low - start, high - start)


def _load_some(load: Loader, indices: np.ndarray, index: int, rows: slice, columns: slice) -> np.ndarray:
    return load(int(indices[index]), rows, columns)


def by_satellite(frames: Frames, longitudes: Any) -> Iterator[Frames]:
    """Frames split by where each was seen from. NaN marks a frame that is corrected for viewing angle."""
    longitudes = np.broadcast_to(np.asarray(longitudes, "f8"), len(frames.times))
    for longitude in np.unique(longitudes):
        raw = bool(np.isfinite(longitude))
        indices = np.flatnonzero(longitudes == longitude if raw else np.isnan(longitudes))
        yield replace(frames.take(indices), satellite_longitude=float(longitude) if raw else None)


def by_period(frames: Frames, periods: pd.TimedeltaIndex) -> Iterator[Frames]:
    """Frames split by the length of the period that each is a mean over."""
    for period in periods.unique():
        yield replace(frames.take(np.flatnonzero(periods == period)), period=period)
