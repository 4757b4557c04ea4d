"""All the regions of one training run, and which of their windows serve which purpose."""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from npm.scenes.lists import Scenes, as_scenes
from npm.scenes.simulator import simulate
from npm.support.errors import InputError, TrainingError
from npm.training.archive import IN_MEMORY_BYTES, Archive, Windows
from npm.training.recipe import Recipe


class HeldOut(NamedTuple):
    """Windows that are issued on `days`. Only what was observed on those days may be scored."""

    archive: Archive
    windows: np.ndarray
    days: Sequence[dt.date]


class Fold(NamedTuple):
    """One teacher's share of the training days, and the rest."""

    training: list[Windows]
    held_out: list[HeldOut]


def _scenes(data: Scenes | None, recipe: Recipe) -> list[xr.DataTree]:
    if data is not None:
        return as_scenes(data)
    if not recipe.simulated_years:
        raise InputError("Give the data to train on with --data. `nowcast fetch corpus` gets the starter's.")
    hours = recipe.simulated_years * 365 * 24
    return [simulate("2021-01-01", hours, bbox=(62, -12, 68.4, 0), step_minutes=60, seed=recipe.seed + 1)]


class TrainingData:
    def __init__(self, data: Scenes | None, recipe: Recipe) -> None:
        scenes = _scenes(data, recipe)
        self.archives = [Archive(scene, recipe, IN_MEMORY_BYTES // len(scenes)) for scene in scenes]
        self.training = self.within(lambda archive: archive.days.train)
        self.validation = self.within(lambda archive: archive.days.validation)
        self.test = self.within(lambda archive: archive.days.test)

    def within(self, days_of: Callable[[Archive], Sequence[dt.date]]) -> list[Windows]:
        """The windows that lie wholly within each region's days, for the regions that have any."""
        found = [Windows(archive, archive.windows(days_of(archive))) for archive in self.archives]
        return [part for part in found if len(part.frames)]

    def held_out(self, days_of: Callable[[Archive], Sequence[dt.date]]) -> list[HeldOut]:
        """Windows may reach into other days than test days, so that every hour of the day is an issue time."""
        parts = []
        for archive, windows in self.within(lambda archive: [*archive.days.train, *archive.days.validation]):
            days = days_of(archive)
            issued_then = np.isin(archive.issue_times(windows).date, np.array(days, object))
            if issued_then.any():
                parts.append(HeldOut(archive, windows[issued_then], days))
        return parts

    def check_trainable(self) -> None:
        if self.training:
            self._check_runs()
            return
        train, validation, test = (
            sum(map(len, days)) for days in zip(*(a.days for a in self.archives), strict=True)
        )
        raise TrainingError(
            f"No complete window is left to train on: the recipe's split keeps {test} day(s) for testing and "
            f"{validation} for validation, which leaves {train}. Add days, or change `split`."
        )

    def _check_runs(self) -> None:
        """A forecast can do without a global model's runs, but training for one cannot."""
        for purpose, regions in (("training", self.training), ("validation", self.validation)):
            given = [
                (archive.runs, archive.issue_times(windows)) for archive, windows in regions if archive.runs
            ]
            if given and not any(runs.usable(issued) for runs, times in given for issued in times):
                raise TrainingError(
                    f"The recipe names global_rain, and the data has no run of a global model for the {purpose} "
                    "days. Add its files to the data: `nowcast fetch --source gfs` downloads GFS."
                )

    def folds(self, count: int) -> list[Fold]:
        """Up to `count` folds, each of which leaves out a run of the training days. None if there are too few."""
        days = [(archive, day) for archive in self.archives for day in archive.days.train]
        count = min(count, len(days))
        if count < 2:
            return []
        folds = [
            self._fold([days[index] for index in run]) for run in np.array_split(range(len(days)), count)
        ]
        return [fold for fold in folds if fold.training and fold.held_out]

    def _fold(self, left_out: Sequence[tuple[Archive, dt.date]]) -> Fold:
        def held(archive: Archive) -> list[dt.date]:
            return [day for owner, day in left_out if owner is archive]

        def kept(archive: Archive) -> list[dt.date]:
            return sorted(set(archive.days.train) - set(held(archive)))

        return Fold(self.within(kept), self.held_out(held))
