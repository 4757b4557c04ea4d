"""The frames that a model is handed for one issue time: which images they are, and what is done about gaps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.inputs import (
    as_frames,
    cells_of,
    check_in_view,
    complete_issue_times,
    images_for_frames,
    load_images,
    model_grid,
)
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.scenes.image_check.checking import ImageCheck
from npm.support.errors import MissingFrameError
from npm.support.notes import BadImage, FrameInterpolated, FramesLost, Note, notes_of, with_notes
from npm.support.times import format_time, match_times

MIN_PIXEL_SHARE = 0.5  # of the best input frame's pixels; a frame with fewer counts as missing
ADVICE_TRIES = 4  # issue times that are read to find one that works


class _Frame(NamedTuple):
    channels: dict[str, np.ndarray]  # each (y, x)
    notes: list[Note]


class PastFrames:
    """Reads `images` for models with these `needs`. An image that the next issue time shares is read only once.

    If `images` take in a margin, `box` is the part of the model's grid that must be in view and in each frame.
    """

    def __init__(self, images: xr.Dataset, needs: Needs, box: Grid | None = None) -> None:
        self.images, self.needs = images, needs
        self.stamps = pd.DatetimeIndex(images.indexes["time"])
        self.grid = model_grid(images, needs)
        self.box = box or self.grid
        self._in_box = np.zeros(self.grid.shape, bool)
        self._in_box[np.ix_(*cells_of(self.box, self.grid))] = True
        self._kept: dict[pd.Timestamp, _Frame] = {}

    def at(self, issued: pd.Timestamp, *, fill_gaps: bool | None = None) -> xr.Dataset:
        """The frames up to `issued`, all NaN where one is missing. Nothing later is read.

        With `fill_gaps`, one missing frame that the model requires is the mean of the frames before and after it.
        None is for a caller that offers no such option, and whose error must not advise it.
        """
        needs = self.needs
        if needs.corrected:
            check_in_view(self.images, issued + needs.offsets(), self.box)
        past = self._read(issued)
        missing = _missing(past)
        if not needs.lacks_input(missing):
            return _naming_lost_frames(past) if needs.bridges else past
        gaps = np.flatnonzero(needs.blocking(missing))
        filled = self._interpolated(past, int(gaps[0])) if len(gaps) == 1 else None
        if fill_gaps and filled is not None:
            return filled
        if filled is not None and fill_gaps is not None:
            remedy = " Or interpolate it, with --fill-gaps."
        else:
            remedy = " --fill-gaps fills just one frame, between two others." if fill_gaps else ""
        times = past.indexes["time"][gaps]
        channels = [name for name in needs.channels if np.isnan(past[name].values[gaps]).all((1, 2)).any()]
        faults = [note for note in notes_of(past) if isinstance(note, BadImage)]
        causes = "".join(f"{fault} " for fault in sorted(faults, key=lambda fault: fault.time)[-2:])
        raise MissingFrameError(
            f"No {' or '.join(channels)} image at {', '.join(map(format_time, times))} (absent, or mostly "
            f"empty). A forecast from {format_time(issued)} needs {needs.input_in_words()}. "
            f"{causes}{self._advice(issued, times)}{remedy}"
        )

    def _frames(self, stamps: pd.DatetimeIndex) -> list[_Frame]:
        """The images at `stamps`, on the model's grid."""
        if len(new := stamps.difference(pd.DatetimeIndex(list(self._kept)))):
            loaded = load_images(self.images, new, self.grid, self.needs, as_series=False)
            values, notes = {name: loaded[name].values for name in self.needs.channels}, notes_of(loaded)
            for index, stamp in enumerate(new):
                own = [
                    note
                    for note in notes
                    if not isinstance(note, BadImage) or note.time == format_time(stamp)
                ]
                self._kept[stamp] = _Frame({name: frames[index] for name, frames in values.items()}, own)
        return [self._kept[stamp] for stamp in stamps]

    def _cells_seen(self, values: np.ndarray) -> np.ndarray:
        """How many cells of the box each of `values` (frame, y, x) has."""
        return np.count_nonzero(np.isfinite(values) & self._in_box, axis=(1, 2))

    def _stacked(self, issued: pd.Timestamp, stamps: pd.DatetimeIndex) -> xr.Dataset:
        """The images at `stamps` as the frames of `issued`. A stamp that is NaT gives a frame of NaN."""
        present = np.flatnonzero(stamps.notna())
        frames, channels = self._frames(stamps[present]), {}
        for name in self.needs.channels:
            channels[name] = values = np.full((len(stamps), *self.grid.shape), np.nan, "f4")
            for index, frame in zip(present, frames, strict=True):
                values[index] = frame.channels[name]
            cells = self._cells_seen(values)
            values[cells < max(MIN_PIXEL_SHARE * cells.max(), 1)] = np.nan
        check = ImageCheck(self.images)
        check.drop_odd_frames(channels, stamps, self.grid)
        for name, values in channels.items():
            if np.isfinite(values[-1]).any() and check.repeats_the_one_before(
                name, stamps[-1], 0.9 * self.needs.step
            ):
                values[-1] = np.nan
        faults = [note for frame in frames for note in frame.notes if isinstance(note, BadImage)]
        past = as_frames(channels, issued + self.needs.offsets(), self.grid)
        return with_notes(past, *(frames[-1].notes if frames else []), *faults, *check.notes)

    def _read(self, issued: pd.Timestamp) -> xr.Dataset:
        usable = self.stamps[self.stamps <= issued]
        first = issued + self.needs.offsets()[0] - self.needs.step / 2
        self._kept = {stamp: frame for stamp, frame in self._kept.items() if first <= stamp <= issued}
        faults: list[Note] = []
        while True:
            stamps = images_for_frames(usable, issued, self.needs)
            past = with_notes(self._stacked(issued, stamps), *faults)
            if not self.needs.bridges:
                return past
            # Headers do not show an empty image. Once it is known, another may stand in for it.
            empty = stamps[_missing(past)].dropna()
            if empty.empty:
                return past.assign_coords(image_time=("time", stamps))
            usable = usable.difference(empty)
            faults = [note for note in notes_of(past) if isinstance(note, BadImage)]

    def _interpolated(self, past: xr.Dataset, gap: int) -> xr.Dataset | None:
        times = past.indexes["time"]
        if gap == len(times) - 1:
            return None
        beside = pd.DatetimeIndex(times[gap] + self.needs.step * np.array([-1, 1]))
        around = load_images(self.images.sel(time=slice(None, times[-1])), beside, self.grid, self.needs)
        filled = past.copy(deep=True)
        for name in self.needs.channels:
            cells = self._cells_seen(past[name].values)
            if not cells[gap]:
                mean = around[name].values.mean(axis=0)
                if self._cells_seen(mean[None])[0] < max(MIN_PIXEL_SHARE * cells.max(), 1):
                    return None
                filled[name].values[gap] = mean
        return with_notes(filled, FrameInterpolated(format_time(times[gap])))

    def _advice(self, issued: pd.Timestamp, gaps: pd.DatetimeIndex) -> str:
        """The nearest issue time that works. Headers do not show an empty image, so it is read first."""
        sound = self.images
        for _ in range(ADVICE_TRIES):
            empty = match_times(sound.indexes["time"], gaps, self.needs.step)
            sound = sound.drop_isel(time=empty[empty >= 0])
            candidates = complete_issue_times(sound, self.needs)
            if candidates.empty:
                break
            nearest = candidates[np.abs(candidates - issued).argmin()]
            missing = _missing(self._read(nearest))
            if not self.needs.lacks_input(missing):
                return f"The nearest issue time that works is {format_time(nearest)}."
            gaps = (nearest + self.needs.offsets())[self.needs.blocking(missing)]
        none = "No issue time works" if candidates.empty else "The nearest issue times lack images too"
        return f"{none}: the images run from {format_time(self.stamps[0])} to {format_time(self.stamps[-1])}."


def image_needs(needs: Needs) -> Needs:
    """`needs` less all that has no bearing on the frames, so that models can share them."""
    return replace(
        needs,
        past_rain=False,
        rain_optional=False,
        reference=False,
        max_leads=None,
        extras=(),
        history_hours=0,
        global_rain=False,
    )


def _missing(past: xr.Dataset) -> np.ndarray:
    """Which frames are all NaN in any channel."""
    return np.any([np.isnan(data.values).all(axis=(1, 2)) for data in past.data_vars.values()], axis=0)


def _naming_lost_frames(past: xr.Dataset) -> xr.Dataset:
    times, used = past.indexes["time"], pd.DatetimeIndex(past["image_time"].values)
    lost = match_times(used.dropna(), times) < 0
    if not lost.any():
        return past
    note = FramesLost(list(map(format_time, times[lost])), list(map(format_time, used[lost].dropna())))
    return with_notes(past, note)
