"""Bringing a scene's images to a model's grid and clock."""

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Grid
from npm.geo.regrid import sample_frames
from npm.geo.viewing import MAX_ZENITH, limb_cooling, view_of, with_margin, zenith_angle
from npm.nowcasters.protocol import Needs
from npm.scenes.scene import area_of
from npm.support.errors import InputError, LimitError, MissingFrameError
from npm.support.quantities import variable_attrs
from npm.support.times import TimeLike, format_time, match_times, parse_time

MAX_MODEL_CELLS = 9_000_000
MIN_PIXEL_SHARE = 0.5  # of the best input frame's pixels; a frame with fewer counts as missing
ADVICE_TRIES = 4  # issue times that are read to find one that works


def model_grid(images: xr.Dataset, needs: Needs) -> Grid:
    """The scene's own cells if they are the model's size, else the global lattice of that size."""
    grid = Grid.of(images)
    if grid.geographic:
        fits = np.allclose([grid.dx, grid.dy], needs.resolution, rtol=0.02, atol=0)
    else:
        # Loose enough for 2 km to count as 0.02 degree.
        fits = not grid.geostationary and abs(grid.resolution / needs.resolution - 1) < 0.12
    if not fits:
        grid = Grid.covering(area_of(grid, images.attrs), needs.resolution)
    if grid.nx * grid.ny > MAX_MODEL_CELLS:
        raise LimitError(
            f"The scene is {grid.ny} x {grid.nx} cells on the model's grid; the limit is "
            f"{MAX_MODEL_CELLS:,} cells, with the margin around a box. Choose a smaller area with --bbox."
        )
    return grid


def complete_issue_times(images: xr.Dataset, needs: Needs) -> pd.DatetimeIndex:
    """The stamps that have all the earlier frames that the model requires."""
    stamps = images.indexes["time"]
    found = [
        match_times(stamps, stamps + offset, step=needs.step) >= 0
        for offset in needs.offsets()[-needs.required :]
    ]
    return pd.DatetimeIndex(stamps[np.all(found, axis=0)])


def issue_time(images: xr.Dataset, time: TimeLike | None) -> pd.Timestamp:
    """The stamp nearest `time` if one is within 10 minutes, else `time` itself. None is the latest."""
    stamps = images.indexes["time"]
    if time is None:
        return stamps[-1]
    wanted = parse_time(time)
    (index,) = match_times(stamps, pd.DatetimeIndex([wanted]))
    return stamps[index] if index >= 0 else wanted


def is_raw(images: xr.Dataset) -> bool:
    """Whether any frame is as the satellite saw it, with no correction for viewing angle."""
    return "satellite_longitude" in images.coords and bool(images["satellite_longitude"].notnull().any())


def load_images(images: xr.Dataset, times: pd.DatetimeIndex, grid: Grid, needs: Needs) -> xr.Dataset:
    """The model's channels at `times` on `grid`, in memory. An absent frame is all NaN.

    Forecasts, training and verification all read images through here. Raw images are corrected for
    viewing angle if the model learnt from corrected ones. The attribute `repairs` says what was done.
    """
    if absent := [name for name in needs.channels if name not in images]:
        held = ", ".join(map(str, images.data_vars))
        raise InputError(f"The model needs {', '.join(absent)}, but the scene has only {held}.")
    if needs.corrected and is_raw(images):
        values, repairs = _load_corrected(images, times, grid, needs)
    else:
        values, repairs = (
            {name: sample_frames(images[name], times, grid, step=needs.step) for name in needs.channels},
            "",
        )
    variables = {name: (("time", "y", "x"), values[name], variable_attrs(name)) for name in needs.channels}
    return xr.Dataset(variables, {"time": times, **grid.coords()}, {"repairs": repairs})


def _seen_from(images: xr.Dataset, times: pd.DatetimeIndex) -> np.ndarray:
    found = match_times(images.indexes["time"], times)
    return np.append(images["satellite_longitude"].values, np.nan)[found]


def _load_corrected(
    images: xr.Dataset, times: pd.DatetimeIndex, grid: Grid, needs: Needs
) -> tuple[dict[str, np.ndarray], str]:
    channels = needs.channels
    # With a margin, so that a cell's value does not depend on where the box ends.
    wide, margin = with_margin(grid)
    inner = (..., slice(margin, -margin), slice(margin, -margin))
    names = {*channels, *({"ir105"} & set(map(str, images.data_vars)))}
    values = {name: sample_frames(images[name], times, wide, step=needs.step) for name in names}
    longitudes, zenith = _seen_from(images, times), None
    for index in np.flatnonzero(np.isfinite(longitudes)):
        view = view_of(wide, float(longitudes[index]))
        for name in names:
            values[name][index] += limb_cooling(values[name][index], view.zenith)
        heights = (
            view.top_heights(values["ir105"][index]) if "ir105" in values else np.zeros(wide.shape, "f4")
        )
        for name in channels:
            values[name][index] = view.corrected(values[name][index], heights)
        zenith = view.zenith[inner]
    repairs = "" if zenith is None else _viewing_note(zenith, moved="ir105" in values)
    return {name: np.ascontiguousarray(values[name][inner]) for name in channels}, repairs


def _viewing_note(zenith: np.ndarray, moved: bool) -> str:
    steep = float(np.mean(~(zenith <= MAX_ZENITH)))
    return (
        f"Viewing angle {np.nanmin(zenith):.0f} to {min(np.nanmax(zenith), 90):.0f} degrees: "
        + "limb cooling corrected; parallax "
        + ("corrected" if moved else "not corrected, for want of ir105")
        + (f"; {steep:.1%} of the cells masked, being past {MAX_ZENITH:g} degrees" if steep else "")
        + "."
    )


def cut_to(fields: xr.Dataset, box: Grid) -> xr.Dataset:
    """The cells of `box`, which are among those of `fields`."""
    whole = Grid.of(fields)
    if whole.same_as(box):
        return fields
    corner = box.offset_in(whole)
    assert corner is not None
    rows, columns = (np.arange(start, start + size) for start, size in zip(corner, box.shape, strict=True))
    return fields.isel(y=rows, x=columns % whole.nx).assign_coords(box.coords())


def _check_in_view(images: xr.Dataset, times: pd.DatetimeIndex, grid: Grid) -> None:
    longitudes = _seen_from(images, times)
    for longitude in np.unique(longitudes[np.isfinite(longitudes)]):
        if (best := zenith_angle(*grid.bounds().lattice(51), longitude).min()) > MAX_ZENITH:
            raise InputError(
                f"The satellite at longitude {longitude:g} sees the area {grid.bounds()} at {best:.0f} degrees "
                f"from the vertical or more; past {MAX_ZENITH:g} is too steep to trust. Use another satellite."
            )


def _pixel_counts(past: xr.Dataset, box: Grid) -> dict[str, np.ndarray]:
    inside = cut_to(past, box)
    return {str(name): np.isfinite(data.values).sum(axis=(1, 2)) for name, data in inside.data_vars.items()}


def _gaps(past: xr.Dataset, box: Grid) -> dict[str, np.ndarray]:
    """For each channel, which frames count as missing."""
    return {name: n < max(MIN_PIXEL_SHARE * n.max(), 1) for name, n in _pixel_counts(past, box).items()}


def _load_past(
    images: xr.Dataset, issued: pd.Timestamp, needs: Needs, box: Grid
) -> tuple[xr.Dataset, np.ndarray]:
    """The input frames, and which of them are missing in any channel."""
    earlier = images.sel(time=slice(None, issued))
    past = load_images(earlier, issued + needs.offsets(), model_grid(images, needs), needs)
    gaps = _gaps(past, box)
    for name, missing in gaps.items():
        past[name].values[missing] = np.nan
    return past, np.any(list(gaps.values()), axis=0)


def input_frames(
    images: xr.Dataset,
    issued: pd.Timestamp,
    needs: Needs,
    *,
    box: Grid | None = None,
    fill_gaps: bool = False,
) -> xr.Dataset:
    """What a model is handed for the issue time `issued`. Nothing later is read.

    With `fill_gaps`, one missing frame is replaced by the mean of the frames before and after it.
    If `images` take in a margin, `box` is the part of the model's grid that must be in view and in each frame.
    """
    box = box or model_grid(images, needs)
    if needs.corrected and is_raw(images):
        _check_in_view(images, issued + needs.offsets(), box)
    past, missing = _load_past(images, issued, needs, box)
    gaps = np.flatnonzero(missing & (np.arange(needs.frames) >= needs.frames - needs.required))
    if not len(gaps):
        return past
    filled = _interpolated(images, past, int(gaps[0]), needs, box) if len(gaps) == 1 else None
    if fill_gaps and filled is not None:
        return filled
    if filled is not None:
        remedy = " Or interpolate it, with --fill-gaps."
    else:
        remedy = " --fill-gaps fills just one frame, between two others." if fill_gaps else ""
    times = past.indexes["time"]
    channels = [name for name, absent in _gaps(past, box).items() if absent[gaps].any()]
    raise MissingFrameError(
        f"No {' or '.join(channels)} image at {', '.join(map(format_time, times[gaps]))} (absent, or mostly "
        f"empty). A forecast from {format_time(issued)} needs {needs.required} frame(s), {needs.step_minutes} "
        f"minutes apart. {_advice(images, times[gaps], issued, needs, box)}{remedy}"
    )


def _interpolated(
    images: xr.Dataset, past: xr.Dataset, gap: int, needs: Needs, box: Grid
) -> xr.Dataset | None:
    times = past.indexes["time"]
    if gap == len(times) - 1:
        return None
    earlier = images.sel(time=slice(None, times[-1]))
    around = load_images(
        earlier, pd.DatetimeIndex(times[gap] + needs.step * np.array([-1, 1])), Grid.of(past), needs
    )
    filled, best = past.copy(deep=True), _pixel_counts(past, box)
    for name, missing in _gaps(past, box).items():
        if missing[gap]:
            mean = around[name].values.mean(axis=0)
            if np.isfinite(cut_to(around, box)[name].values).all(axis=0).sum() < max(
                MIN_PIXEL_SHARE * best[name].max(), 1
            ):
                return None
            filled[name].values[gap] = mean
    note = f"The missing frame at {format_time(times[gap])} was interpolated from its neighbours."
    return filled.assign_attrs(repairs=f"{past.attrs['repairs']} {note}".strip())


def _advice(images: xr.Dataset, gaps: pd.DatetimeIndex, issued: pd.Timestamp, needs: Needs, box: Grid) -> str:
    """Headers do not show an empty frame, so a time is read before it is recommended."""
    stamps, candidates = images.indexes["time"], complete_issue_times(images, needs)
    offsets = needs.offsets()[-needs.required :]
    for _ in range(ADVICE_TRIES):
        empty = match_times(stamps, gaps)
        for offset in offsets:
            candidates = candidates[~np.isin(match_times(stamps, candidates + offset), empty)]
        if candidates.empty:
            break
        nearest = candidates[np.abs(candidates - issued).argmin()]
        gaps = (nearest + offsets)[_load_past(images, nearest, needs, box)[1][-needs.required :]]
        if gaps.empty:
            return f"The nearest issue time that works is {format_time(nearest)}."
    none = "No issue time works" if candidates.empty else "The nearest issue times lack images too"
    return f"{none}: the images run from {format_time(stamps[0])} to {format_time(stamps[-1])}."
