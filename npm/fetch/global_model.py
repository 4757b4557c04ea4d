"""The runs of GFS that some issue times need, and the model `gfs`, which downloads them."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from npm.fetch.http.transfer import Client
from npm.fetch.providers.gfs import Gfs, parts_up_to
from npm.fetch.request import Request
from npm.fetch.run import download
from npm.forecasts.stored_model import model_or_hindcast
from npm.geo.grid import Grid
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import Needs
from npm.nowcasters.registry import ModelLike
from npm.readers.paths import split_endings
from npm.readers.runs.opening import open_runs, parse_delay
from npm.readers.runs.producers import GFS
from npm.readers.runs.run import Runs
from npm.scenes.runs import OLDEST_RUN
from npm.support.errors import MissingFrameError
from npm.support.extras import require
from npm.support.files import PathLike
from npm.support.progress import Progress
from npm.support.times import HOUR, format_time

_CELLS = Grid(-180.0, -90.0, 0.25, 0.25, 1440, 721)


def runs_request(
    issue_times: pd.DatetimeIndex,
    hours: float,
    *,
    delay: pd.Timedelta = GFS.delay,
    oldest: pd.Timedelta | None = None,
) -> Request:
    """For the newest run that had arrived at each issue time, as far as `hours` after that time.

    With `oldest`, also the earlier runs that began no longer than that before an issue time. The files are global,
    so every box shares them.
    """
    between_runs = pd.Timedelta(minutes=Gfs.minutes)
    starts = (issue_times - delay).floor(between_runs)
    greatest_age = (issue_times.floor("min") - starts).max()
    if oldest is not None:
        spans = zip((issue_times - oldest).ceil(between_runs), starts, strict=True)
        starts = starts.append([pd.date_range(first, last, freq=between_runs) for first, last in set(spans)])
        greatest_age = max(greatest_age, oldest)
    request = Request(Gfs.name, Gfs.area, issue_times.min(), issue_times.max(), ["ir105"], Gfs.minutes).at(
        starts
    )
    request.parts = parts_up_to(math.ceil(greatest_age / HOUR + hours))
    return request


def input_request(issue_times: pd.DatetimeIndex, longest_lead: pd.Timedelta) -> Request:
    """For a model that takes `global_rain`: every run that it may fall back on, to the hour after its last lead."""
    return runs_request(issue_times, longest_lead / HOUR + 1, oldest=OLDEST_RUN)


def fetch_runs(
    issue_times: pd.DatetimeIndex,
    hours: float,
    *,
    delay: pd.Timedelta = GFS.delay,
    oldest: pd.Timedelta | None = None,
    folder: PathLike | None = None,
    progress: Progress = None,
    announce: Callable[[str], None] | None = None,
) -> list[Path]:
    """Download what `runs_request` asks for. The other parameters are those of `fetch`."""
    request = runs_request(issue_times, hours, delay=delay, oldest=oldest)
    with Client() as client:
        return download(request, client, folder, progress, announce).paths


class GlobalModel(OutsideModel):
    """GFS before any run of it is at hand."""

    @cached_property
    def needs(self) -> Needs:
        return Needs(resolution=self.runs.grid.resolution, frames=1, required=1)

    def ready_for(
        self, issue_times: pd.DatetimeIndex, hours: float, progress: Progress = None
    ) -> OutsideModel:
        require("eccodes", "grib")  # before anything is downloaded
        delay = self.runs.delay
        announce = print if progress is True else None
        if not (paths := fetch_runs(issue_times, hours, delay=delay, progress=progress, announce=announce)):
            period = " to ".join(dict.fromkeys(map(format_time, issue_times[[0, -1]])))
            raise MissingFrameError(f"NOAA has no run of GFS for {period}.")
        return OutsideModel(open_runs(paths, delay))


def model_by_any_name(given: ModelLike | xr.Dataset) -> ModelLike:
    """As `model_or_hindcast`, and "gfs" too, unless there is a folder of that name."""
    if isinstance(given, str):
        name, said = split_endings(given)
        if name == Gfs.name and not Path(name).exists():
            return GlobalModel(Runs(name, (), _CELLS, parse_delay(said.get("delay", GFS.delay))))
    return model_or_hindcast(given)
