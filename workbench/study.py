"""A case worked through: its forecast, its replay and its scores. The command and the notebooks both use it."""

from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

import npm
from npm.csv_files import write_csv
from npm.nowcasters.registry import ModelLike
from npm.support.files import PathLike
from npm.support.progress import reporting
from npm.support.times import TimeLike, parse_time
from workbench import figures, layers
from workbench.cases import Case, MissingDataError, Replay, load_case, open_case, replay_case
from workbench.cases.replay import verdict
from workbench.catalogue import FIRST_CASE, Catalogue
from workbench.comparison import rival_scores
from workbench.display import captions
from workbench.report import write_report
from workbench.state import State


class CaseStudy:
    """With `fetch`, data that is not on disk is downloaded. `time` replaces the case's own issue time."""

    def __init__(
        self,
        case: Case | PathLike,
        time: TimeLike | None = None,
        model: ModelLike = "npm",
        *,
        fetch: bool = True,
    ) -> None:
        self.case, self.model = load_case(case), npm.load_model(model)
        with reporting(True, f"Fetching {self.case.name}") as progress:
            self.scene: xr.DataTree = open_case(self.case, fetch=fetch, progress=progress)
        self.state = State(
            Catalogue([self.case], [self.model]), time="" if time is None else parse_time(time).isoformat()
        )
        self.state.catalogue.keep_scene(self.state.subject, self.scene)
        self.forecast = self.state.forecast()

    @cached_property
    def replay(self) -> Replay:
        with reporting(True, "Replaying") as progress:
            return replay_case(self.case, self.scene, self.model, progress=progress)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """This forecast and its rivals against each truth. Empty if there is none."""
        tables = [
            rival_scores(self.state, truth).assign(truth=truth) for truth in layers.truths_of(self.scene)
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["model", "truth"])

    def introduction(self) -> str:
        lines = [
            captions.headline(self.forecast, self.case.title),
            self.case.story,
            self.scene.attrs.get("notes"),
        ]
        return "\n".join(filter(None, lines))

    def verdicts(self) -> str:
        """For each place, when it would have been warned."""
        rows = self.replay.warnings.iterrows()
        return "\n".join(f"{row['place']}: {verdict(row, self.case.warning_mm)}" for _, row in rows)

    def save_forecast(self, folder: PathLike) -> None:
        """The forecast and its scores."""
        npm.save_forecast(self.forecast, Path(folder) / "forecast.nc")
        write_csv(self.scores.assign(simulated=int(self.case.simulated)), Path(folder) / "scores.csv")

    def save(self, folder: PathLike) -> Path:
        """The forecast, the scores, the replay's tables, the figures and the briefing."""
        folder, replay = Path(folder).expanduser(), self.replay
        self.save_forecast(folder)
        replay.save(folder)
        figures.forecast_figure(self.forecast, self.scene, self.case).save(folder / "forecast.png")
        figures.comparison_figure(self.forecast, self.scene, self.case).save(folder / "totals.png")
        figures.replay_figure(replay).save(folder / "replay.png")
        write_report(self.forecast, folder / "briefing.html", self.scene, self.case, replay=replay)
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
