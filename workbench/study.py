"""A case worked through: its forecast, its replay and its scores. The command and the notebooks both use it."""

import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

import npm
from npm.csv_files import write_csv
from npm.fetch.global_model import model_by_any_name
from npm.forecasts.run import ModelInputs
from npm.nowcasters.classical import at_step
from npm.nowcasters.protocol import Nowcaster, name_of, needs_of
from npm.nowcasters.registry import ModelLike
from npm.scenes.scene import rain_of
from npm.support.errors import MissingFrameError
from npm.support.files import PathLike
from npm.support.times import STAMP, TimeLike, format_time
from npm.totals import Place
from npm.verification.marks import unique_names
from workbench import figures
from workbench.cases import Case, MissingDataError, ReplayResult, ReplayRun, load_case, open_case
from workbench.cases.case import chosen_issue_time
from workbench.cases.data import labelled
from workbench.cases.own_model import default_model, with_models
from workbench.cases.verdicts import LEVELS_NOTE, level_table
from workbench.catalogue import FIRST_CASE, Catalogue
from workbench.comparison import Entrant, rival_scores, with_rivals
from workbench.display import captions
from workbench.fields.observed import truths_of
from workbench.report import write_report
from workbench.state import State


class CaseStudy:
    """A case's `scene` and its `forecast`, from which the rest follows when it is asked for.

    Parameters
    ----------
    case
        A shipped case's name, or a YAML file.
    time
        One of the case's issue times, in place of the one that it opens on. If the case's own lacks an image,
        the nearest that can be forecast is taken, and that is printed.
    model
        A name, a model folder, a nowcaster, or a hindcast's .zarr folder, whose forecasts are then read.
        The default is the model that the case names, or else the shipped one.
    hours
        The length of the forecasts and of the warning period, in place of the case's `warning_hours`.
    fetch
        Download data that is not on disk.
    rivals
        More models to score beside the classical ones, and to offer on its pages: "gfs", for instance, or the
        files of another program's forecasts.

    Attributes
    ----------
    case, scene, model
        The case, its data and the nowcaster.
    issued, forecast
        The issue time in UTC, and the forecast from it, over the warning period.

    Examples
    --------
    >>> from workbench.study import CaseStudy
    >>> study = CaseStudy("simulated", "2030-07-15T10:00", model="gpi")
    >>> study.issued
    Timestamp('2030-07-15 10:00:00')
    """

    def __init__(
        self,
        case: Case | PathLike,
        time: TimeLike | None = None,
        model: ModelLike | None = None,
        *,
        hours: float | None = None,
        fetch: bool = True,
        rivals: Sequence[ModelLike] = (),
    ) -> None:
        case = load_case(case).over(hours)
        self.issued = chosen_issue_time(case.issue_times, case.issue_time if time is None else time)
        model = model_by_any_name(default_model(case) if model is None else model)
        self.model = npm.load_model(model)
        self._model_as_given = model
        self._rivals = [model_by_any_name(rival) for rival in rivals]
        needs = needs_of(self.model)
        case = with_models(case, [needs]).timed_for(needs)
        self.scene: xr.DataTree = open_case(case, fetch=fetch, progress=True)
        self.case = labelled(case, self.scene)
        try:
            self.forecast = self._forecast_by(self.model)
        except MissingFrameError as error:
            if time is not None:
                raise
            self._move_to_nearest_forecast(error)

    def _forecast_by(self, model: Nowcaster, truth: str | None = None) -> xr.Dataset:
        return ModelInputs(self.scene, truth).forecast(model, self.issued, self.case.warning_hours)

    def _move_to_nearest_forecast(self, error: MissingFrameError) -> None:
        table = self.replay.table
        made = table["issued"][table["forecast_mm"].notna()]
        if made.empty:
            raise error
        own, self.issued = self.issued, made[(made - self.issued).abs().idxmin()]
        self.forecast = self._forecast_by(self.model)
        print(
            f"The forecast from {format_time(own)} lacks an image, so that from {format_time(self.issued)} "
            "is shown.",
            file=sys.stderr,
        )

    @property
    def overlay(self) -> list[Place]:
        """The case's towns as points, and its basins, for the `overlay` of `.nowcast.plot`."""
        return [
            mark.place if mark.outlined else Place.around(mark.name, mark.longitude, mark.latitude)
            for mark in self.case.marks
        ]

    @cached_property
    def state(self) -> State:
        """For a dashboard that opens on this forecast."""
        state = State(Catalogue([self.case], [self._model_as_given, *self._rivals]), time=self.issued)
        state.catalogue.keep_scene(state.subject, self.scene)
        state.cached("forecast", lambda: self.forecast)
        return state

    @cached_property
    def replay(self) -> ReplayResult:
        """A forecast from each of the case's issue times, and how its warnings fared. It is kept in the cache."""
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
        if not (truths := truths_of(self.scene)):
            return pd.DataFrame(columns=["model", "truth"])
        needs = needs_of(self.model)
        own = {name_of(self.model): Entrant(self.forecast, self.model)}
        for rival in map(self._rival, self._rivals):
            own[unique_names([*own, rival.forecast.attrs["model"]])[-1]] = rival
        entrants = with_rivals(own, self._rival)
        tables = []
        for truth in truths:
            if needs.reference:  # it starts from the truth that it is scored against
                entrants[name_of(self.model)] = Entrant(self._forecast_by(self.model, truth), self.model)
            tables.append(rival_scores(entrants, rain_of(self.scene, truth), truth=truth).assign(truth=truth))
        return pd.concat(tables, ignore_index=True)

    def _rival(self, model: ModelLike) -> Entrant:
        rival = at_step(npm.load_model(model), needs_of(self.model).step_minutes)
        return Entrant(self._forecast_by(rival), rival)

    def introduction(self) -> str:
        """The case's title and story, and a note of any truth that is absent.

        Examples
        --------
        >>> from workbench.study import CaseStudy
        >>> study = CaseStudy("simulated", model="gpi")
        >>> study.introduction().splitlines()[0]
        'Simulated rain forecast: A fictional flood'
        """
        lines = [
            captions.headline(self.forecast, self.case.title),
            self.case.story,
            self.scene.attrs.get("notes"),
        ]
        return "\n".join(filter(None, lines))

    def verdicts(self) -> str:
        """The rule for a warning, then a line for each place: when it would have been warned.

        Examples
        --------
        >>> from workbench.study import CaseStudy
        >>> study = CaseStudy("simulated", model="gpi")
        >>> study.verdicts().splitlines()[0]
        'gpi gives no odds, so a warning is a forecast of 30 mm in 6 hours or more.'
        """
        return "\n".join([self.replay.rule, *(f"{place}: {said}" for place, said in self.replay.verdicts())])

    def warning_levels(self) -> str:
        """A table of the hits, false alarms, misses and notice at each level of chance, to choose one by.

        It is empty for a model with no odds, and with no truth. `replay.levels` has the numbers.

        Examples
        --------
        >>> from workbench.study import CaseStudy
        >>> CaseStudy("simulated", model="gpi").warning_levels()
        ''
        """
        levels = self.replay.levels
        return "" if levels.empty else f"{level_table(levels).to_string(index=False)}\n{LEVELS_NOTE}"

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Say which run a table is from, so that those of many runs join with one `pandas.concat`.

        Parameters
        ----------
        table
            Any table. Its own columns are kept as they are.

        Returns
        -------
        A copy that has the columns `case`, `model`, `issue_time` and `simulated`.

        Examples
        --------
        >>> import pandas as pd
        >>> from workbench.study import CaseStudy
        >>> study = CaseStudy("simulated", model="gpi")
        >>> study.labelled(pd.DataFrame({"mm": [3]})).iloc[0].tolist()[1:4]
        ['simulated', 'gpi', '2030-07-15T12:00Z']
        """
        labels = {
            "case": self.case.name,
            "model": name_of(self.model),
            "issue_time": self.issued.strftime(STAMP),
            "simulated": int(self.case.simulated),
        }
        return table.assign(**{name: label for name, label in labels.items() if name not in table})

    def save_forecast(self, folder: PathLike) -> None:
        """Write `forecast.nc`, and its scores as `scores.csv`.

        Parameters
        ----------
        folder
            It is made if need be. Earlier files of those names are replaced.

        Examples
        --------
        >>> from workbench.study import CaseStudy
        >>> study = CaseStudy("simulated", model="gpi")
        >>> study.save_forecast("flood")
        """
        npm.save_forecast(self.forecast, Path(folder) / "forecast.nc")
        write_csv(self.labelled(self.scores), Path(folder) / "scores.csv")

    def save(self, folder: PathLike) -> Path:
        """Write the forecast, the scores, the replay's tables, the figures and the briefing.

        Parameters
        ----------
        folder
            It is made if need be. An earlier run's files are replaced.

        Returns
        -------
        The folder.

        Examples
        --------
        >>> from workbench.study import CaseStudy
        >>> study = CaseStudy("simulated", model="gpi")
        >>> sorted(path.name for path in study.save("flood").glob("*.csv"))
        ['events.csv', 'levels.csv', 'replay.csv', 'scores.csv', 'warnings.csv']
        """
        folder = Path(folder).expanduser()
        self.replay.save(folder)
        self.save_forecast(folder)
        figures.forecast_figure(self.forecast, self.scene, self.case).save(folder / "forecast.png")
        figures.comparison_figure(self.forecast, self.scene, self.case).save(folder / "totals.png")
        figures.replay_figure(self.replay).save(folder / "replay.png")
        write_report(self.forecast, folder / "briefing.html", self.scene, self.case, replay=self.replay_run)
        return folder


def first_study(
    case: Case | PathLike = FIRST_CASE, time: TimeLike | None = None, model: ModelLike | None = None
) -> CaseStudy:
    """For a first run: the real case or, if its data cannot be had, the case `simulated` under its own name.

    Parameters
    ----------
    case, time, model
        As for `CaseStudy`. Only the default case gives way to the simulated one, and that is printed.

    Returns
    -------
    The `CaseStudy`.

    Examples
    --------
    >>> from workbench.study import first_study
    >>> first_study("simulated", model="gpi").case.name
    'simulated'
    """
    try:
        return CaseStudy(case, time, model)
    except MissingDataError as error:
        if case != FIRST_CASE:
            raise
        print(f"{error}\nRunning the case `simulated` instead: its storms are not real.", flush=True)
        return CaseStudy("simulated", None, model)
