"""Inputs for forecasts that follow one another, and so share most of their frames."""

import pandas as pd
import xarray as xr

from npm.forecasts.inputs import input_frames, load_images, model_grid
from npm.forecasts.past_rain import with_past_rain
from npm.forecasts.run import ModelInputs
from npm.nowcasters.protocol import Nowcaster, name_of, needs_of
from npm.scenes.scene import images_of
from npm.support.errors import MissingFrameError
from npm.support.times import format_time, match_times


class SlidingInputs(ModelInputs):
    """For one model, at rising issue times. Each frame is read and regridded once, and dropped when it is past."""

    def __init__(self, scene: xr.DataTree) -> None:
        super().__init__(scene)
        self._frames: dict[pd.Timestamp, xr.Dataset] = {}

    def past(self, nowcaster: Nowcaster, issued: pd.Timestamp, *, fill_gaps: bool = False) -> xr.Dataset:
        needs = needs_of(nowcaster)
        wide = images_of(self._wide)
        stamps = wide.indexes["time"]
        found = match_times(stamps, issued + needs.offsets(), step=needs.step)
        if (found[-needs.required :] < 0).any():
            raise MissingFrameError(f"A forecast from {format_time(issued)} lacks an input frame.")
        wanted = stamps[found[found >= 0]]
        self._frames = {time: frame for time, frame in self._frames.items() if time >= wanted[0]}
        for time in wanted.difference(list(self._frames)):
            self._frames[time] = load_images(wide, pd.DatetimeIndex([time]), model_grid(wide, needs), needs)
        frames = [self._frames[time] for time in wanted]
        window = xr.concat(frames, "time", coords="minimal", compat="override", join="override")
        past = input_frames(window, issued, needs, box=model_grid(self.images, needs))
        past.attrs["repairs"] = self._frames[wanted[-1]].attrs["repairs"]
        if needs.past_rain:
            return with_past_rain(past, self._wide, needs, name_of(nowcaster))
        return past
