"""Replaying a case: a forecast from every issue time, one at a time, each kept on disk."""

from functools import lru_cache, partial
from threading import Lock

import numpy as np
import pandas as pd
import xarray as xr

import npm
from npm.forecasts.inputs import complete_issue_times, model_grid
from npm.forecasts.members import has_members
from npm.forecasts.stored_model import model_or_hindcast
from npm.geo.regrid import MIN_COVERAGE, regrid_values
from npm.nowcasters.protocol import name_of, needs_of
from npm.nowcasters.registry import ModelLike
from npm.scenes.scene import images_of, rain_of
from npm.support.errors import MissingFrameError
from npm.support.files import PathLike
from npm.support.progress import Progress, reporting
from npm.support.times import HOUR, match_times
from npm.totals import totals_table
from npm.totals.clock import RainClock
from npm.totals.footprints import Footprints
from npm.totals.observed import ObservedAtPlaces, accumulate
from npm.totals.table import chance_column
from workbench import layers
from workbench.cases.case import HOURS, Case, load_case
from workbench.cases.data import labelled, open_case
from workbench.cases.own_model import default_model, with_channels
from workbench.cases.replay import Replay
from workbench.cases.replay_store import ReplayStore
from workbench.cases.warnings import judge
from workbench.display import captions

HEAVY = 8.0  # mm/h
FORECAST_COLUMNS = ("forecast_mm", "low_mm", "high_mm", "chance", "heavy_chance")
FRAMES_HELD = 48  # of each truth: six hours at ten minutes, which the next issue time mostly shares

Arrays = dict[str, np.ndarray]


class ReplayRun:
    """A replay in the making. Threads may share it.

    For each issue time its store holds the table's columns, an entry for each place; the six-hour maps
    `total_map`, `chance_map` and `<truth>_map`; `rain` and `unseen` for each hour; and the text `limits`, or
    `failure` if an input frame is missing.
    """

    def __init__(self, case: Case, scene: xr.DataTree, model: ModelLike) -> None:
        self.case, self.scene = labelled(case, scene), scene
        model = model_or_hindcast(model)
        self.nowcaster = npm.load_model(model)
        self.grid = model_grid(images_of(scene), needs_of(self.nowcaster))
        self.truths = tuple(layers.truths_of(scene))
        self.store = ReplayStore(case, scene, model)
        self._places = [mark.place for mark in case.marks]
        self._observed = {name: ObservedAtPlaces(rain_of(scene, name), self._places) for name in self.truths}
        self._frames = {name: lru_cache(FRAMES_HELD)(partial(self._frame, name)) for name in self.truths}
        self._columns = (*FORECAST_COLUMNS, *(f"{truth}_mm" for truth in self.truths))
        self._advancing = Lock()
        found = {time: self._read_row(time) for time in case.issue_times}
        self._done = {time: row for time, row in found.items() if row is not None}
        self._result: Replay | None = None
        self.resumed = len(self._done)

    @property
    def pending(self) -> list[pd.Timestamp]:
        return [time for time in self.case.issue_times if time not in self._done]

    def advance(self, first: pd.Timestamp | None = None) -> None:
        """Do the issue time `first`, or with None the earliest that is pending. Nothing is done twice."""
        with self._advancing:
            pending = [time for time in self.pending if first in (None, time)]
            if pending:
                arrays = {**self._forecast(pending[0]), **self._what_fell(pending[0])}
                self.store.write(pending[0], arrays)
                self._done[pending[0]] = self._read_row(pending[0]) or {}
            if not self.pending:
                for frames in self._frames.values():
                    frames.cache_clear()

    def finish(self, progress: Progress = None) -> Replay:
        """Do all that is pending. If no forecast at all can be made, the first one's error is raised."""
        total = len(self.case.issue_times)
        with reporting(progress, "Replaying") as report:
            while self.pending:
                self.advance()
                report(total - len(self.pending), total)
        if all("failure" in row for row in self._done.values()):
            raise MissingFrameError(str(self._done[self.case.issue_time]["failure"]))
        return self.result()

    def result(self) -> Replay:
        """The tables so far. An issue time that is pending, or that lacks an input frame, is NaN."""
        done, known = dict(self._done), self._result
        if known is None or known.pending != len(self.case.issue_times) - len(done):
            self._result = known = self._tables(done)
        return known

    def _tables(self, done: dict[pd.Timestamp, Arrays]) -> Replay:
        case = self.case
        delay = pd.Timedelta(minutes=case.delay_minutes)
        rows = [
            {"place": place.name, "issued": time, "available": time + delay}
            | {name: float(row[name][index]) if name in row else np.nan for name in self._columns}
            for time in case.issue_times
            for row in [done.get(time, {})]
            for index, place in enumerate(case.places)
        ]
        table, warnings = judge(case, pd.DataFrame(rows), self._observed)
        pending = len(case.issue_times) - len(done)
        table.loc[~table["issued"].isin(list(done)), "outcome"] = "pending"
        return Replay(case, name_of(self.nowcaster), table, warnings, self.truths, self._notes(done), pending)

    def _read_row(self, issued: pd.Timestamp) -> Arrays | None:
        return self.store.read(issued, *self._columns, "limits", "failure")

    def _notes(self, done: dict[pd.Timestamp, Arrays]) -> str:
        failures = sum("failure" in row for row in done.values())
        skipped = f"{failures} of {len(self.case.issue_times)} issue times lack an input frame."
        rows = [done.get(self.case.issue_time, {}), *done.values()]
        limits = next((str(row["limits"]) for row in rows if "limits" in row), "")
        return " ".join(filter(None, [self.scene.attrs.get("notes"), skipped if failures else "", limits]))

    def _lacks_files(self, issued: pd.Timestamp) -> bool:
        complete = complete_issue_times(images_of(self.scene), needs_of(self.nowcaster))
        return complete.empty or bool(match_times(complete, pd.DatetimeIndex([issued]))[0] < 0)

    def _forecast(self, issued: pd.Timestamp) -> Arrays:
        # A forecast that fails reads images to word its advice, which is wanted only once.
        if issued != self.case.issue_time and self._lacks_files(issued):
            return {"failure": np.array("An input image is absent.")}
        try:
            forecast = npm.forecast(self.scene, issued, self.nowcaster, HOURS)
        except MissingFrameError as error:
            return {"failure": np.array(str(error))}
        hourly = pd.timedelta_range(HOUR, periods=HOURS, freq="h")
        arrays = {
            **self._at_places(forecast),
            "total_map": forecast["total"].values[-1],
            "rain": forecast["rain"].reindex(lead=hourly).values,
            "limits": np.array(captions.limits(forecast)),
        }
        if has_members(forecast):
            arrays["chance_map"] = layers.total_chance(forecast.isel(lead=[-1]), self.case.warning_mm)[0]
        else:
            arrays["chance_map"] = np.heaviside(arrays["total_map"] - self.case.warning_mm, 1)
        if "unseen" in forecast:
            arrays["unseen"] = forecast["unseen"].reindex(lead=hourly, fill_value=False).values
        return arrays

    def _at_places(self, forecast: xr.Dataset) -> Arrays:
        amount = self.case.warning_mm
        table = totals_table(forecast, self._places, exceed=[amount])
        last = table[table["hours"] == table["hours"].max()]
        last = last.rename(columns={"rain_mm": "forecast_mm", chance_column(amount): "chance"})
        last["heavy_chance"] = np.nan
        if "chance" in forecast and HEAVY in forecast["threshold"]:
            chances, _ = Footprints.of(self._places, self.grid).mean(
                forecast["chance"].sel(threshold=HEAVY).values
            )
            last["heavy_chance"] = chances.max(axis=0)
        return {
            name: np.where(last["coverage"] >= MIN_COVERAGE, last[name], np.nan) for name in FORECAST_COLUMNS
        }

    def _frame(self, truth: str, index: int) -> np.ndarray:
        return regrid_values(rain_of(self.scene, truth).isel(time=index), self.grid)

    def _what_fell(self, issued: pd.Timestamp) -> Arrays:
        arrays, end = {}, pd.DatetimeIndex([issued + HOURS * HOUR])
        for truth, observed in self._observed.items():
            clock = RainClock.of(rain_of(self.scene, truth))
            arrays[f"{truth}_mm"] = observed.totals(issued, end)[0].astype("f8").round(3)
            arrays[f"{truth}_map"] = accumulate(clock, self._frames[truth], self.grid.shape, issued, end)[0]
        return arrays


def replay_case(
    case: Case | PathLike,
    scene: xr.DataTree | None = None,
    model: ModelLike | None = None,
    *,
    progress: Progress = None,
) -> Replay:
    """Forecast from every issue time of a case, and judge the warnings that would have been given.

    Parameters
    ----------
    scene
        The case's data, if it is already open.
    model
        With a name or a folder, results are kept in the cache, and used again while the data, the weights
        and the places stay the same. A hindcast's .zarr folder is read, and no model is run.
        The default is the model that the case names, or else the shipped one.
    """
    case = load_case(case)
    model = model_or_hindcast(default_model(case) if model is None else model)
    if scene is None:
        scene = open_case(with_channels(case, needs_of(npm.load_model(model)).channels))
    return ReplayRun(case, scene, model).finish(progress)
