"""The runs of GFS that some issue times need, and no more."""

import math
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from npm.fetch.http.transfer import Client
from npm.fetch.providers.gfs import Gfs, parts_up_to
from npm.fetch.request import Request
from npm.fetch.run import download
from npm.support.files import PathLike
from npm.support.progress import Progress
from npm.support.times import HOUR


def fetch_runs(
    issue_times: pd.DatetimeIndex,
    hours: float,
    *,
    delay: pd.Timedelta = Gfs.run_delay,
    oldest: pd.Timedelta | None = None,
    folder: PathLike | None = None,
    progress: Progress = None,
    announce: Callable[[str], None] | None = None,
) -> list[Path]:
    """Download the newest run that had arrived at each issue time, as far as `hours` after that time.

    With `oldest`, also the earlier runs that began no longer than that before an issue time. The files are global,
    so every box shares them. The other parameters are those of `fetch`.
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
    with Client() as client:
        return download(request, client, folder, progress, announce).paths
