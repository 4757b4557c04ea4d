"""One region's data as training sees it: on the model's grid, split by date into windows."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.global_rain import ON_TIME, GlobalRuns, RainAhead
from npm.forecasts.inputs import load_images, model_grid
from npm.forecasts.observed_extras import with_extras
from npm.geo.grid import Grid
from npm.geo.regrid import frames_at, sample_frames
from npm.geo.terrain import terrain
from npm.nowcasters.card import Region
from npm.nowcasters.network_input import column_longitudes, needs_for, stack_channels
from npm.readers.remarks import LOG
from npm.scenes.image_check.checking import ImageCheck
from npm.scenes.scene import describe, images_of, is_simulated, rain_of, truth_name
from npm.support.errors import TrainingError
from npm.support.notes import BadImage, notes_of
from npm.support.times import HOUR, format_time, match_times
from npm.training.recipe import Period, Recipe, Split

IN_MEMORY_BYTES = 2_000_000_000  # larger archives are read window by window


class Days(NamedTuple):
    train: list[dt.date]
    validation: list[dt.date]
    test: list[dt.date]


def _take(days: list[dt.date], periods: list[Period], share: float, total: int) -> list[dt.date]:
    listed = [day for day in days if any(day in period for period in periods)]
    return listed or (days[-max(1, round(share * total)) :] if share else [])


def split_days(days: list[dt.date], split: Split) -> Days:
    test = _take(days, split.test, split.test_share, len(days))
    rest = [day for day in days if day not in test]
    validation = _take(rest, split.validation, split.validation_share, len(days))
    train = rest if split.train_on_validation else [day for day in rest if day not in validation]
    return Days(train, validation, test)


@dataclass(frozen=True)
class Block:
    """The consecutive frames of one window, inputs then targets, over part of a region."""

    inputs: Sequence[np.ndarray]  # each (input, y, x), as `stack_channels` gives them
    rain: Sequence[np.ndarray]  # each (y, x), in mm/h
    elevation: np.ndarray
    land: np.ndarray
    longitudes: np.ndarray
    issued: pd.Timestamp
    # At each half step back from `issued`, for a model that takes past rain.
    rain_history: Sequence[np.ndarray]
    global_rain: RainAhead | None = None  # for a model that takes it


class Archive:
    def __init__(self, scene: xr.DataTree, recipe: Recipe, memory: int = IN_MEMORY_BYTES) -> None:
        self.scene, self.architecture = scene, recipe.model
        self.needs = needs_for(recipe.model, recipe.correct_viewing_angle)
        self.images, self.truth = images_of(scene), truth_name(scene, recipe.truth)
        self.observed = rain_of(scene, self.truth)
        if "period" in self.observed.coords and (longest := self.observed["period"].values.max()) > HOUR:
            raise TrainingError(
                f"The {self.truth} rain is a mean over {longest / HOUR:g} hours. A model learns the rate at a "
                "time, so it needs rain for an hour or less."
            )
        self.grid = model_grid(self.images, self.needs)
        self.runs = GlobalRuns(scene, self.needs) if self.needs.global_rain else None
        self.stamps = stamps = pd.DatetimeIndex(self.images.indexes["time"])
        steps = range(1 - recipe.model.past, recipe.model.leads + 1)
        windows = np.stack(
            [match_times(stamps, stamps + step * self.needs.step, step=self.needs.step) for step in steps],
            axis=1,
        )
        windows = windows[(windows >= 0).all(axis=1)]
        has_rain = frames_at(self.observed, stamps) >= 0
        self._windows = windows[has_rain[windows[:, recipe.model.past :]].any(axis=1)]
        if not len(self._windows):
            raise TrainingError(
                f"The scene ({describe(scene)}) has no {len(steps)} images in a row, "
                f"{self.needs.step_minutes} minutes apart, with {self.truth} rain at the same times."
            )
        self.days = split_days(sorted(set(self.issue_times(self._windows).date)), recipe.split)
        self._held: dict[int, tuple[np.ndarray, np.ndarray]] | None = None
        if len(stamps) * self.grid.nx * self.grid.ny * 4 * (len(recipe.model.inputs) + 1) <= memory:
            self._held = {}
        self._odd: dict[
            bytes, set[int]
        ] = {}  # the positions of the frames that are not to be trusted, by window
        self._warned = False
        self._held_between: dict[pd.Timestamp, np.ndarray] = {}

    def issue_times(self, windows: np.ndarray) -> pd.DatetimeIndex:
        return self.stamps[windows[:, self.architecture.past - 1]]

    def windows(self, days: Sequence[dt.date]) -> np.ndarray:
        """(window, frame) indices into `stamps`, for the windows that lie wholly within `days`."""
        allowed = self.stamps.normalize().isin(pd.DatetimeIndex(days))
        return self._windows[allowed[self._windows].all(axis=1)]

    def images_at(self, frames: np.ndarray, grid: Grid, *, as_series: bool = True) -> xr.Dataset:
        images = load_images(self.images, self.stamps[frames], grid, self.needs, as_series=as_series)
        self._warn_of_first([note for note in notes_of(images) if isinstance(note, BadImage)])
        return with_extras(images, self.scene, self.needs)

    def _warn_of_first(self, faults: Sequence[BadImage]) -> None:
        if faults and not self._warned:
            LOG.warning("%s Training goes on without it, and without any other bad image.", faults[0])
            self._warned = True

    def _sound_inputs(
        self, window: np.ndarray, held: dict[int, tuple[np.ndarray, np.ndarray]]
    ) -> list[np.ndarray]:
        """The held inputs of a window, all NaN for a frame that repeats another or jumps from the rest."""
        inputs = [held[index][0] for index in window]
        if (key := window.tobytes()) not in self._odd:
            check = ImageCheck(self.images)
            channels = {
                name: np.array([frame[at] for frame in inputs]) for at, name in enumerate(self.needs.channels)
            }
            check.drop_odd_frames(channels, self.stamps[window], self.grid)
            self._warn_of_first(check.notes)
            named = {note.time for note in check.notes}
            self._odd[key] = {at for at, time in enumerate(self.stamps[window]) if format_time(time) in named}
        return [
            np.full_like(frame, np.nan) if at in self._odd[key] else frame for at, frame in enumerate(inputs)
        ]

    def rain_at(self, frames: np.ndarray, grid: Grid) -> np.ndarray:
        return sample_frames(self.observed, self.stamps[frames], grid)

    def _read(self, frames: np.ndarray, grid: Grid) -> list[tuple[np.ndarray, np.ndarray]]:
        kelvin = stack_channels(self.images_at(frames, grid, as_series=self._held is None), self.architecture)
        return list(zip(kelvin, self.rain_at(frames, grid), strict=True))

    def block(self, window: np.ndarray, rows: range, columns: range, late: pd.Timedelta = ON_TIME) -> Block:
        """With `late`, it is as if the global model's runs had arrived that much later."""
        cells = (..., slice(rows.start, rows.stop), slice(columns.start, columns.stop))
        if self._held is None:
            frames = self._read(window, self.grid.subgrid(rows, columns))
        else:
            if absent := [index for index in window if index not in self._held]:
                self._held.update(zip(absent, self._read(np.array(absent), self.grid), strict=True))
            inputs = zip(self._sound_inputs(window, self._held), window, strict=True)
            frames = [(kelvin[cells], self._held[index][1][cells]) for kelvin, index in inputs]
        history = []
        if self.architecture.past_rain is not None:
            for index in reversed(range(self.architecture.past)):
                history.append(frames[index][1])
                if index:  # half a step before the first frame may be on a test day
                    history.append(self._rain_between(window[index], rows, columns))
        ground, issued = terrain(self.grid), self.stamps[window[self.architecture.past - 1]]
        return Block(
            [kelvin for kelvin, _ in frames],
            [rain for _, rain in frames],
            ground["elevation"].values[cells],
            ground["land"].values[cells],
            column_longitudes(self.grid)[cells[-1]],
            issued,
            history,
            self.runs.rain_ahead(issued, self.grid.subgrid(rows, columns), late) if self.runs else None,
        )

    def _rain_between(self, frame: int, rows: range, columns: range) -> np.ndarray:
        """The rain half a step before an image."""
        time = self.stamps[frame] - self.needs.step / 2
        if self._held is None:
            return self.rain_from(pd.DatetimeIndex([time]), self.grid.subgrid(rows, columns))[0]
        if time not in self._held_between:
            self._held_between[time] = self.rain_from(pd.DatetimeIndex([time]), self.grid)[0]
        return self._held_between[time][rows.start : rows.stop, columns.start : columns.stop]

    def rain_from(self, times: pd.DatetimeIndex, grid: Grid) -> np.ndarray:
        """The frames that are stamped at `times`. A mean that began earlier is older than it would seem."""
        stamped = self.observed.drop_vars("period", errors="ignore")
        return sample_frames(stamped, times, grid, step=self.needs.step / 2)

    def region(self) -> Region:
        return Region(
            box=self.grid.bounds(),
            images=str(self.images.attrs.get("source", "unknown")),
            truth=str(self.scene[self.truth].attrs.get("source", self.truth)),
            global_model=self.runs.source if self.runs else "",
            simulated=is_simulated(self.scene),
            days=sorted({*self.days.train, *self.days.validation}),
            test_days=self.days.test,
        )


class Windows(NamedTuple):
    """Some of one region's windows."""

    archive: Archive
    frames: np.ndarray  # (window, frame) indices into the archive's `stamps`
