"""A case worked through: its forecast, its replay and its scores. The command and the notebooks both use it."""

import sys
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

import npm
from npm.csv_files import write_csv
from npm.forecasts.stored_model import model_or_hindcast
from npm.nowcasters.protocol import name_of
from npm.nowcasters.registry import ModelLike
from npm.scenes.scene import rain_of
from npm.support.files import PathLike
from npm.support.times import TimeLike
from workbench import figures, layers
from workbench.cases import Case, MissingDataError, Replay, ReplayRun, load_case, open_case
from workbench.cases.case import HOURS, chosen_issue_time
from workbench.cases.data import labelled
from workbench.catalogue import FIRST_CASE, Catalogue
from workbench.comparison import Entrant, rival_scores, with_rivals
from workbench.display import captions
from workbench.report import write_report
from workbench.state import State


class CaseStudy:
    """A case's `scene` and its `forecast`, from which the rest follows when it is asked for.

    Parameters
    ----------
    case
        A shipped case's name, or a YAML file.
    time
        One of the case's issue times, in place of the one that it opens on.
    fetch
        Download data that is not on disk.
    """

    def __init__(
        self,
        case: Case | PathLike,
        time: TimeLike | None = None,
        model: ModelLike = "npm",
        *,
        fetch: bool = True,
    ) -> None:
        case = load_case(case)
        self.issued = chosen_issue_time(case.issue_times, case.issue_time if time is None else time)
        model = model_or_hindcast(model)
        self.model = npm.load_model(model)
        self._model_as_given = model
        self.scene: xr.DataTree = open_case(case, fetch=fetch, progress=True)
        self.case = labelled(case, self.scene)
        self.forecast = npm.forecast(self.scene, self.issued, self.model, HOURS)

    @cached_property
    def state(self) -> State:
        """For a dashboard that opens on this forecast."""
        state = State(Catalogue([self.case], [self._model_as_given]), time=self.issued)
        state.catalogue.keep_scene(state.subject, self.scene)
        state.cached("forecast", lambda: self.forecast)
        return state

    @cached_property
    def replay(self) -> Replay:
        return self.replay_run.result()

    @cached_property
    def replay_run(self) -> ReplayRun:
        """The finished replay, with its maps."""
        run = ReplayRun(self.case, self.scene, self._model_as_given)
        if run.resumed:
            total = len(self.case.issue_times)
            print(f"{run.resumed} of {total} issue times were kept from an earlier replay.", file=sys.stderr)
        run.finish(progress=True)
        return run

    @cached_property
    def scores(self) -> pd.DataFrame:
        """This forecast and its rivals against each truth. Empty if there is none."""
        if not (truths := layers.truths_of(self.scene)):
            return pd.DataFrame(columns=["model", "truth"])
        entrants = with_rivals({name_of(self.model): Entrant(self.forecast, self.model)}, self._rival)
        tables = [rival_scores(entrants, rain_of(self.scene, truth)).assign(truth=truth) for truth in truths]
        return pd.concat(tables, ignore_index=True)

    def _rival(self, name: str) -> Entrant:
        return Entrant(npm.forecast(self.scene, self.issued, name, HOURS), npm.load_model(name))

    def introduction(self) -> str:
        lines = [
            captions.headline(self.forecast, self.case.title),
            self.case.story,
            self.scene.attrs.get("notes"),
        ]
        return "\n".join(filter(None, lines))

    def verdicts(self) -> str:
        """For each place, when it would have been warned."""
        return "\n".join([self.replay.rule, *(f"{place}: {said}" for place, said in self.replay.verdicts())])

    def save_forecast(self, folder: PathLike) -> None:
        """The forecast and its scores."""
        npm.save_forecast(self.forecast, Path(folder) / "forecast.nc")
        write_csv(self.scores.assign(simulated=int(self.case.simulated)), Path(folder) / "scores.csv")

    def save(self, folder: PathLike) -> Path:
        """The forecast, the scores, the replay's tables, the figures and the briefing."""
        folder = Path(folder).expanduser()
        self.replay.save(folder)
        self.save_forecast(folder)
        figures.forecast_figure(self.forecast, self.scene, self.case).save(folder / "forecast.png")
        figures.comparison_figure(self.forecast, self.scene, self.case).save(folder / "totals.png")
        figures.replay_figure(self.replay).save(folder / "replay.png")
        write_report(self.forecast, folder / "briefing.html", self.scene, self.case, replay=self.replay_run)
        return folder


def first_study(
    case: Case | PathLike = FIRST_CASE, time: TimeLike | None = None, model: ModelLike = "npm"
) -> CaseStudy:
    """For a first run: the real case or, if its data cannot be had, the case `simulated` under its own name."""
    try:
        return CaseStudy(case, time, model)
    except MissingDataError as error:
        if case != FIRST_CASE:
            raise
        print(f"{error}\nRunning the case `simulated` instead: its storms are not real.", flush=True)
        return CaseStudy("simulated", None, model)
