"""Another program's runs in the place of a model: at an issue time, the newest that had arrived."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.nowcasters.protocol import MAX_HOURS, Needs
from npm.readers.runs.run import Run, Runs, lead_tolerance
from npm.support.errors import InputError, MissingFrameError, ModelError
from npm.support.progress import Progress
from npm.support.times import HOUR, MINUTE, format_duration, format_time


@dataclass(frozen=True, eq=False)
class OutsideModel:
    """A nowcaster whose forecasts `npm.forecast` looks up in the files of another program."""

    runs: Runs

    @property
    def name(self) -> str:
        return self.runs.name

    @cached_property
    def step(self) -> pd.Timedelta:
        """Between the leads of its runs."""
        step = pd.Series([run.usual_step for run in self.runs.runs] or [HOUR]).mode().iloc[0]
        if step % MINUTE or step > MAX_HOURS * HOUR:
            raise InputError(
                f"The steps of {self.name} are {format_duration(step)} long. A model steps by whole minutes, "
                f"and by at most {MAX_HOURS} hours."
            )
        return step

    @property
    def holds_means(self) -> bool:
        """Whether its rain is over each step, and not at instants."""
        return all(run.holds_means for run in self.runs.runs[:1])

    @cached_property
    def needs(self) -> Needs:
        """It takes no images. A step of several hours is shown hour by hour, like the models beside it."""
        shown = self.step if self.step % HOUR else HOUR
        reach, first = self.runs.longest_lead, self.runs.delay.ceil(self.step)
        if reach - first < shown:
            raise InputError(
                f"The runs of {self.name} end at +{reach / HOUR:g} h, and arrive {self.runs.delay / HOUR:g} h after "
                "they start, so nothing is left of them to use. Give longer runs or, if they truly come sooner, "
                "say when after the path, as in +delay=30min."
            )
        return Needs(
            resolution=self.runs.grid.resolution,
            step_minutes=shown // MINUTE,
            frames=1,
            required=1,
            max_leads=(reach - first) // shown,
        )

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        raise ModelError(f"{self.name} holds forecasts that another program made, and cannot make others.")

    def ready_for(
        self, issue_times: pd.DatetimeIndex, hours: float, progress: Progress = None
    ) -> "OutsideModel":
        """With the runs that these forecasts need at hand. One that downloads them does so here."""
        return self

    def only(self, issue_times: pd.DatetimeIndex) -> Self:
        """With only the runs that can serve those times, so that it is cheap to send to a cluster."""
        part = replace(self, runs=self.runs.between(issue_times.min(), issue_times.max()))
        vars(part).update(step=self.step, needs=self.needs)  # those of all the runs
        return part

    def grid_over(self, box: Box) -> Grid:
        """Its own cells that reach into `box`."""
        grid = self.runs.grid
        window = grid.window(box)
        if window and min(map(len, window)) < 2:  # a box within one of its cells
            window = grid.window(box.widened(grid.resolution))
        if window is None or min(map(len, window)) < 2:
            raise InputError(
                f"{self.name} covers {grid.bounds()} (W,S,E,N), which does not reach the area {box}."
            )
        return grid.subgrid(*window)

    @property
    def _slack(self) -> pd.Timedelta:
        return lead_tolerance(self.step)

    def _newest_whole(self, issued: pd.Timestamp, hours: float) -> Run | None:
        for run in self.runs.arrived(issued):
            first = (issued + self._slack - run.reference_time).floor(self.step)
            last = (issued + hours * HOUR - self._slack - run.reference_time).ceil(self.step)
            if run.has(run.reference_time + pd.timedelta_range(first, last, freq=self.step)):
                return run
        return None

    def run_at(self, issued: pd.Timestamp, hours: float) -> Run:
        """The newest run that had arrived by `issued`, of those that lack no step of the next `hours`."""
        if (run := self._newest_whole(issued, hours)) is None:
            raise MissingFrameError(
                f"No run of {self.name} had arrived by {format_time(issued)} that holds the {hours:g} h after it. "
                f"{self.runs_in_words()}"
            )
        return run

    def runs_in_words(self) -> str:
        starts = self.runs.reference_times
        if starts.empty:
            return f"There is no run of {self.name} for that period."
        when = " to ".join(dict.fromkeys(map(format_time, starts[[0, -1]])))
        return (
            f"The runs of {self.name} start at {when}, go up to +{self.runs.longest_lead / HOUR:g} h, and count "
            f"from {self.runs.delay / HOUR:g} h after their start."
        )

    def issue_times(self, stamps: pd.DatetimeIndex, hours: float) -> pd.DatetimeIndex:
        """When it can be scored: at the starts of its own steps, and at those of the images' `stamps` that meet them.

        A weather model's run serves until the next arrives. A nowcast is scored only as it arrives, since it would
        have been made again, and not used an hour later.
        """
        own = self.runs.reference_times + self.runs.delay.ceil(self.step)
        if not self.runs.are_nowcasts and len(own):
            every = max(self.step, HOUR) if HOUR % self.step == pd.Timedelta(0) else self.step
            later = pd.timedelta_range(0, self.runs.longest_lead, freq=every)
            own = pd.DatetimeIndex(np.unique(np.add.outer(own.to_numpy(), later.to_numpy())))
            own = own[(own >= stamps[0] - self._slack) & (own <= stamps[-1] + self._slack)]
        times = (
            own.union(stamps[own.get_indexer(stamps, "nearest", tolerance=self._slack) >= 0])
            if len(own)
            else own
        )
        return times[np.array([self._starts_a_step(time, hours) for time in times], bool)].as_unit("ns")

    def _starts_a_step(self, issued: pd.Timestamp, hours: float) -> bool:
        if (run := self._newest_whole(issued, hours)) is None:
            return False
        age = issued - run.reference_time
        return abs(age - age.round(self.step)) <= self._slack
