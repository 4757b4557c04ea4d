"""Bringing a scene's images to a model's grid and clock."""

import numpy as np
import pandas as pd
import xarray as xr

from npm.errors import InputError, LimitError, MissingFrameError
from npm.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.regrid import sample_frames
from npm.sources.frames import variable_attrs
from npm.times import TimeLike, format_time, match_times, parse_time

MAX_MODEL_CELLS = 9_000_000


def model_grid(images: xr.Dataset, needs: Needs) -> Grid:
    """The scene's own cells if they are the model's size, else the global lattice of that size."""
    grid = Grid.of(images)
    if grid.geographic:
        fits = np.allclose([grid.dx, grid.dy], needs.resolution, rtol=0.02, atol=0)
    else:
        # Loose enough for 2 km to count as 0.02 degree.
        fits = not grid.geostationary and abs(grid.resolution / needs.resolution - 1) < 0.12
    if not fits:
        grid = Grid.covering(grid.bounds(), needs.resolution)
    if grid.nx * grid.ny > MAX_MODEL_CELLS:
        raise LimitError(
            f"The scene is {grid.ny} x {grid.nx} cells on the model's grid; the limit is "
            f"{MAX_MODEL_CELLS:,} cells. Choose a smaller area with --bbox."
        )
    return grid


def complete_issue_times(images: xr.Dataset, needs: Needs) -> pd.DatetimeIndex:
    """The stamps that have all the earlier frames that the model requires."""
    stamps = images.indexes["time"]
    found = [match_times(stamps, stamps + offset) >= 0 for offset in needs.offsets()[-needs.required :]]
    return pd.DatetimeIndex(stamps[np.all(found, axis=0)])


def issue_time(images: xr.Dataset, time: TimeLike | None) -> pd.Timestamp:
    """The stamp nearest `time` if one is within 10 minutes, else `time` itself. None is the latest."""
    stamps = images.indexes["time"]
    if time is None:
        return stamps[-1]
    wanted = parse_time(time)
    (index,) = match_times(stamps, pd.DatetimeIndex([wanted]))
    return stamps[index] if index >= 0 else wanted


def load_images(images: xr.Dataset, times: pd.DatetimeIndex, grid: Grid, needs: Needs) -> xr.Dataset:
    """The model's channels at `times` on `grid`, in memory. An absent frame is all NaN.

    Forecasts, training and verification all read images through here. The attribute `repairs`
    says what was done to them.
    """
    if absent := [name for name in needs.channels if name not in images]:
        raise InputError(
            f"The model needs {', '.join(absent)}, but the scene has only {', '.join(map(str, images.data_vars))}."
        )
    variables = {
        name: (("time", "y", "x"), sample_frames(images[name], times, grid), variable_attrs(name))
        for name in needs.channels
    }
    return xr.Dataset(variables, {"time": times, **grid.coords()}, {"repairs": ""})


def input_frames(images: xr.Dataset, issued: pd.Timestamp, needs: Needs) -> xr.Dataset:
    """What a model is handed for the issue time `issued`. Nothing later is read."""
    times = issued + needs.offsets()
    earlier = images.sel(time=slice(None, issued))
    past = load_images(earlier, times, model_grid(images, needs), needs)
    for name in needs.channels:
        empty = np.isnan(past[name].values).all(axis=(1, 2))[-needs.required :]
        if empty.any():
            raise _missing_frames(images, name, times[-needs.required :][empty], issued, needs)
    return past


def _missing_frames(
    images: xr.Dataset, channel: str, gaps: pd.DatetimeIndex, issued: pd.Timestamp, needs: Needs
) -> MissingFrameError:
    usable = complete_issue_times(images, needs)
    for offset in needs.offsets()[-needs.required :]:
        usable = usable[~(usable + offset).isin(gaps)]
    stamps = images.indexes["time"]
    advice = (
        f"The nearest issue time that works is {format_time(usable[np.abs(usable - issued).argmin()])}."
        if len(usable)
        else f"No issue time works: the images run from {format_time(stamps[0])} to {format_time(stamps[-1])}."
    )
    return MissingFrameError(
        f"No {channel} image at {', '.join(map(format_time, gaps))}. A forecast from {format_time(issued)} "
        f"needs {needs.required} frame(s), {needs.step_minutes} minutes apart. {advice}"
    )
