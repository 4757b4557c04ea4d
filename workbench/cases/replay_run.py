"""Replaying a case: a forecast from every issue time, one at a time, each kept on disk."""

from functools import lru_cache, partial
from threading import Lock

import numpy as np
import pandas as pd
import xarray as xr

import npm
from npm.fetch.global_model import model_by_any_name
from npm.forecasts.inputs import complete_issue_times
from npm.forecasts.members import has_members
from npm.forecasts.run import ModelInputs, forecast_grid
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
from workbench.cases.case import Case, load_case
from workbench.cases.data import labelled, open_case
from workbench.cases.events import passing
from workbench.cases.own_model import default_model, with_models
from workbench.cases.replay import ReplayResult
from workbench.cases.replay_store import ReplayStore
from workbench.cases.warnings import judge
from workbench.display import captions
from workbench.fields.observed import truths_of
from workbench.fields.odds import total_chance

HEAVY = 8.0  # mm/h
FORECAST_COLUMNS = ("forecast_mm", "low_mm", "high_mm", "chance", "heavy_chance")
TRUTH_COLUMNS = ("mm", "passed_hours", "after_gap")  # each after the name of a truth
FRAMES_HELD = 48  # of each truth, since the next issue time shares most of them

Arrays = dict[str, np.ndarray]


class ReplayRun:
    """A replay in the making. Threads may share it.

    For each issue time its store holds the table's columns, an entry for each place; the maps `total_map` and
    `<truth>_map` of the warning period; `rain` and `unseen` for each lead; and the text `limits`, or `failure`
    if an input frame is missing. `chance_map` takes several times as long as a forecast that has odds, so
    it is then added only by `draw_chance_map`.
    """

    def __init__(self, case: Case, scene: xr.DataTree, model: ModelLike) -> None:
        model = model_by_any_name(model)
        self.nowcaster = npm.load_model(model)
        needs = needs_of(self.nowcaster)
        self.case, self.scene = labelled(case, scene).timed_for(needs), scene
        self.leads = needs.leads(self.case.warning_hours)
        self.grid = forecast_grid(images_of(scene), self.nowcaster)
        self.truths = tuple(truths_of(scene))
        self.store = ReplayStore(self.case, scene, model)
        self._inputs = ModelInputs(scene)
        self._places = [mark.place for mark in case.marks]
        self._observed = {name: ObservedAtPlaces(rain_of(scene, name), self._places) for name in self.truths}
        self._frames = {name: lru_cache(FRAMES_HELD)(partial(self._frame, name)) for name in self.truths}
        self._columns = (
            *FORECAST_COLUMNS,
            *(f"{truth}_{name}" for truth in self.truths for name in TRUTH_COLUMNS),
        )
        self._advancing = Lock()
        found = {time: self._read_row(time) for time in case.issue_times}
        self._done = {time: row for time, row in found.items() if row is not None}
        self._result: ReplayResult | None = None
        self.resumed = len(self._done)

    @property
    def pending(self) -> list[pd.Timestamp]:
        return [time for time in self.case.issue_times if time not in self._done]

    def lacking_chance_maps(self, times: pd.DatetimeIndex) -> list[pd.Timestamp]:
        """Those of `times` that are pending, or that have a forecast and no map of its chance."""
        return [time for time in times if not {"failure", "has_chance_map"} & set(self._done.get(time, ()))]

    def advance(self, first: pd.Timestamp | None = None) -> None:
        """Do the issue time `first`, or with None the earliest that is pending. Nothing is done twice."""
        with self._advancing:
            if pending := [time for time in self.pending if first in (None, time)]:
                self._replay(pending[0], with_chance_map=False)

    def draw_chance_map(self, issued: pd.Timestamp) -> None:
        """Add the map of the chance of the threshold, unless it is there. The forecast is made again for it."""
        with self._advancing:
            if self.lacking_chance_maps(pd.DatetimeIndex([issued])):
                self._replay(issued, with_chance_map=True)

    def _replay(self, issued: pd.Timestamp, with_chance_map: bool) -> None:
        self.store.write(issued, {**self._forecast(issued, with_chance_map), **self._what_fell(issued)})
        self._done[issued] = self._read_row(issued) or {}
        if not self.pending:
            for frames in self._frames.values():
                frames.cache_clear()

    def finish(self, progress: Progress = None) -> ReplayResult:
        """Do all that is pending. If no forecast at all can be made, the first one's error is raised."""
        total = len(self.case.issue_times)
        with reporting(progress, "Replaying") as report:
            while self.pending:
                self.advance()
                report(total - len(self.pending), total)
        if all("failure" in row for row in self._done.values()):
            raise MissingFrameError(str(self._done[self.case.issue_time]["failure"]))
        return self.result()

    def result(self) -> ReplayResult:
        """The tables so far. An issue time that is pending, or that lacks an input frame, is NaN."""
        done, known = dict(self._done), self._result
        if known is None or known.pending != len(self.case.issue_times) - len(done):
            self._result = known = self._tables(done)
        return known

    def _tables(self, done: dict[pd.Timestamp, Arrays]) -> ReplayResult:
        case = self.case
        delay = pd.Timedelta(minutes=case.delay_minutes)
        rows = [
            {"place": place.name, "issued": time, "available": time + delay}
            | {name: float(row[name][index]) if name in row else np.nan for name in self._columns}
            for time in case.issue_times
            for row in [done.get(time, {})]
            for index, place in enumerate(self._places)
        ]
        table, warnings, events, levels = judge(case, pd.DataFrame(rows), self.truths)
        pending = len(case.issue_times) - len(done)
        table.loc[~table["issued"].isin(list(done)), "outcome"] = "pending"
        return ReplayResult(
            case,
            name_of(self.nowcaster),
            table,
            warnings,
            events,
            levels,
            self.truths,
            self._notes(done),
            pending,
        )

    def _read_row(self, issued: pd.Timestamp) -> Arrays | None:
        return self.store.read(issued, *self._columns, "limits", "failure", "has_chance_map")

    def _notes(self, done: dict[pd.Timestamp, Arrays]) -> str:
        failures = sum("failure" in row for row in done.values())
        skipped = f"{failures} of {len(self.case.issue_times)} issue times lack an input frame."
        rows = [done.get(self.case.issue_time, {}), *done.values()]
        limits = next((str(row["limits"]) for row in rows if "limits" in row), "")
        return " ".join(filter(None, [self.scene.attrs.get("notes"), skipped if failures else "", limits]))

    def _lacks_files(self, issued: pd.Timestamp) -> bool:
        complete = complete_issue_times(images_of(self.scene), needs_of(self.nowcaster))
        return complete.empty or bool(match_times(complete, pd.DatetimeIndex([issued]))[0] < 0)

    def _forecast(self, issued: pd.Timestamp, with_chance_map: bool) -> Arrays:
        # A forecast that fails reads images to word its advice, which is wanted only once.
        if issued != self.case.issue_time and self._lacks_files(issued):
            return {"failure": np.array("An input image is absent.")}
        try:
            forecast = self._inputs.forecast(self.nowcaster, issued, self.case.warning_hours)
        except MissingFrameError as error:
            return {"failure": np.array(str(error))}
        last, amount = forecast.isel(lead=[-1]), self.case.warning_mm
        arrays = {
            **self._at_places(forecast),
            "total_map": last["total"].values[0],
            "limits": np.array(captions.limits(forecast)),
            **{name: forecast[name].values for name in ("rain", "unseen") if name in forecast},
        }
        if not has_members(forecast):
            arrays["chance_map"] = 100 * np.heaviside(arrays["total_map"] - amount, 1)
        elif with_chance_map or "member_total" in forecast:
            arrays["chance_map"] = total_chance(last, amount).data.values[0]
        return {**arrays, "has_chance_map": np.array(True)} if "chance_map" in arrays else arrays

    def _at_places(self, forecast: xr.Dataset) -> Arrays:
        amount = self.case.warning_mm
        last = totals_table(forecast.isel(lead=[-1]), self._places, exceed=[amount])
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
        arrays, amount, end = {}, self.case.warning_mm, issued + self.case.period
        ends = pd.DatetimeIndex([end])
        for truth, observed in self._observed.items():
            clock = RainClock.of(rain_of(self.scene, truth))
            arrays[f"{truth}_map"] = accumulate(clock, self._frames[truth], self.grid.shape, issued, ends)[0]
            arrays[f"{truth}_mm"] = fell = observed.totals(issued, ends)[0].astype("f8").round(3)
            hours, after_gap = passing(observed, issued, end, amount)
            # The whole total decides, where there is one: a sum in steps may round the other way.
            at_the_end = np.nan_to_num(hours, nan=self.case.period / HOUR)
            arrays[f"{truth}_passed_hours"] = np.select(
                [fell >= amount, fell < amount], [at_the_end, np.nan], hours
            )
            arrays[f"{truth}_after_gap"] = after_gap & np.isnan(fell)
        return arrays


def replay_case(
    case: Case | PathLike,
    scene: xr.DataTree | None = None,
    model: ModelLike | None = None,
    *,
    progress: Progress = None,
) -> ReplayResult:
    """Forecast from every issue time of a case, and judge the warnings that would have been given.

    Parameters
    ----------
    scene
        The case's data, if it is already open.
    model
        Results are kept in the cache, and used again while the data, the model
        and the places stay the same. A hindcast's .zarr folder is read, and no model is run.
        The default is the model that the case names, or else the shipped one.
    """
    case = load_case(case)
    model = model_by_any_name(default_model(case) if model is None else model)
    if scene is None:
        scene = open_case(with_models(case, [needs_of(npm.load_model(model))]))
    return ReplayRun(case, scene, model).finish(progress)
