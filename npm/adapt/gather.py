"""From the services to one prepared store for each day. A day's downloads are deleted once it is stored."""

import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.adapt.days import Day
from npm.adapt.planning import Plan
from npm.adapt.supplies import OwnRain, Service, Supply
from npm.geo.grid import Box, Grid
from npm.geo.regrid import frames_at
from npm.prepare import prepare
from npm.scenes.scene import images_of, open_scene, rain_of
from npm.support.cluster import connect
from npm.support.errors import DownloadError, InputError, OutputError
from npm.support.extras import require
from npm.support.progress import Progress, track
from npm.support.times import match_times

GIVE_UP_AFTER = 8  # days that fail while none has worked, since the cause is then not the days'


@dataclass(frozen=True)
class _Job:
    """One day. It holds only names and that day's lazy frames, so it is cheap to send to a cluster."""

    day: Day
    box: Box  # without the margin
    times: pd.DatetimeIndex
    window: int  # how many frames in a row one training sample takes
    resolution: float
    images: Service
    truth: Supply
    global_model: Service | None
    scratch: Path
    store: Path

    def run(self) -> tuple[Day, str]:
        """The day, and why it cannot be used; or "" once it is stored."""
        try:
            self._store()
            fault = ""
        except InputError as error:  # among thousands of files some are absent or damaged
            fault = " ".join(str(error).split())
        shutil.rmtree(self.scratch, ignore_errors=True)
        return self.day, fault

    def _store(self) -> None:
        # The truth comes first: it is the smaller, and without it the images are of no use.
        truth = self.truth.frames(self.times, self.scratch)
        if not _is_observed(rain_of(truth), self.box):
            raise InputError(f"The rain of {self.truth.name} is all missing over the box.")
        runs = self.global_model.frames(self.times, self.scratch) if self.global_model else xr.DataTree()
        images = self.images.frames(self.times, self.scratch)
        children = {
            name: child.to_dataset()
            for part in (images, truth, runs)
            for name, child in part.children.items()
        }
        unfinished = self.scratch / "day.zarr"
        shutil.rmtree(unfinished, ignore_errors=True)
        prepare(xr.DataTree.from_dict(children), unfinished, self.resolution)
        self._check(open_scene(unfinished, progress=None))
        try:
            self.store.parent.mkdir(exist_ok=True)
            unfinished.rename(self.store)
        except OSError as error:
            raise OutputError(f"Cannot write {self.store}: {error.strerror}.") from error

    def _check(self, stored: xr.DataTree) -> None:
        has_image = match_times(images_of(stored).indexes["time"], self.times) >= 0
        has_rain = frames_at(rain_of(stored), self.times) >= 0
        images, rain = (
            np.lib.stride_tricks.sliding_window_view(has, self.window) for has in (has_image, has_rain)
        )
        if not (images.all(axis=1) & rain[:, -1]).any():
            raise InputError(f"It has no {self.window} images in a row that end with observed rain.")


def _is_observed(rain: xr.DataArray, box: Box) -> bool:
    """Whether any cell of the box has a value. It reads frames only until it finds one."""
    window = Grid.of(rain).window(box)
    if window is None:
        return False
    rows, columns = (np.array(cells) % size for cells, size in zip(window, rain.shape[1:], strict=True))
    return any(np.isfinite(frame.values[np.ix_(rows, columns)]).any() for frame in rain)


def _job(plan: Plan, day: Day, store: Path, downloads: Path) -> _Job:
    times, architecture = plan.times(day), plan.parent.architecture
    truth = plan.truth
    if isinstance(truth, OwnRain):
        truth = OwnRain(truth.frames(times, downloads))
    window = architecture.past + architecture.leads
    scratch = downloads / store.stem
    return _Job(
        day,
        plan.box,
        times,
        window,
        plan.recipe.model.resolution,
        plan.images,
        truth,
        plan.global_model,
        scratch,
        store,
    )


def _outcomes(jobs: Sequence[_Job], scheduler: str | None) -> Generator[tuple[Day, str], None, None]:
    if scheduler is None or not jobs:
        yield from (job.run() for job in jobs)
        return
    with connect(scheduler) as client:
        futures = [client.submit(job.run, pure=False) for job in jobs]
        for future in require("distributed", "cluster").as_completed(futures, loop=client.loop):
            yield future.result()


def gather(
    plan: Plan,
    stores: dict[Day, Path],
    downloads: Path,
    *,
    scheduler: str | None,
    progress: Progress,
    announce: Callable[[str], None],
) -> dict[Day, str]:
    """Make each of `stores` that does not exist. The result says why any could not be made."""
    jobs = [_job(plan, day, store, downloads) for day, store in stores.items() if not store.exists()]
    kept = len(stores) - len(jobs)
    if kept:
        announce(f"{kept} of {len(stores)} days are already prepared.")
    faults: dict[Day, str] = {}
    with closing(_outcomes(jobs, scheduler)) as outcomes:
        tracked = track(outcomes, "Gathering days", len(stores), done=kept, progress=progress)
        for tried, (day, fault) in enumerate(tracked, start=1):
            if fault:
                faults[day] = fault
                announce(f"{day.date} is passed over. {fault}")
            if not kept and tried == len(faults) == GIVE_UP_AFTER:
                raise DownloadError(f"None of the first {tried} days can be used. The last: {fault}")
    shutil.rmtree(downloads, ignore_errors=True)
    return faults
