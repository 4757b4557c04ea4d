"""The result of replaying a case: what was forecast from each issue time, and how the warnings fared."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from npm.csv_files import write_csv
from npm.support.files import PathLike
from npm.support.times import STAMP
from workbench.cases.case import Case
from workbench.cases.warnings import verdict
from workbench.display import captions
from workbench.display.charts.chart import Chart
from workbench.display.charts.replay import replay_charts


@dataclass(frozen=True)
class Replay:
    case: Case
    model: str
    table: pd.DataFrame  # a row for each place and issue time
    warnings: pd.DataFrame  # a row for each place and window
    truths: tuple[str, ...]  # `table` has a column `<truth>_mm` for each
    notes: str  # absent truth, skipped issue times and the model's limits
    pending: int = 0  # issue times that have yet to be forecast

    @property
    def truth_names(self) -> dict[str, str]:
        return {truth: captions.truth_name(truth, self.case.simulated) for truth in self.truths}

    @property
    def has_odds(self) -> bool:
        """False once the model has given totals and no chances."""
        return bool(self.table["chance"].notna().any() or self.table["forecast_mm"].isna().all())

    @property
    def rule(self) -> str:
        """What counts as a warning, as a sentence."""
        amount = f"{self.case.warning_mm:g} mm in six hours"
        if not self.has_odds:
            return f"{self.model} gives no odds, so a warning is a forecast of {amount} or more."
        return f"A warning is a chance of {self.case.warning_chance:.0%} or more of {amount}."

    def verdicts(self) -> list[tuple[str, str]]:
        """For each place and window, the place's name and how its warnings fared."""
        return [(row["place"], verdict(row, self.case)) for _, row in self.warnings.iterrows()]

    def charts(self, place: str, times: pd.DatetimeIndex, cursor: float | None = None) -> tuple[Chart, Chart]:
        """The totals and the chances of one place, over a run of hourly issue times."""
        rows = self.table[(self.table["place"] == place) & self.table["issued"].isin(times)]
        return replay_charts(rows, self.case.warning_mm, self.case.warning_chance, self.truth_names, cursor)

    def beside_published(self) -> pd.DataFrame:
        """Our wettest six hours at the first place, beside the figures that others have published."""
        place = self.case.places[0]
        rows = self.table[self.table["place"] == place.name]
        area = f"within {place.radius_km:g} km of {place.name}" if place.radius_km else f"at {place.name}"
        names = {"forecast": f"Forecast by {self.model}", **self.truth_names}
        ours = [
            (f"{label}, wettest six hours {area}", rows[f"{key}_mm"].max(), "This replay")
            for key, label in names.items()
        ]
        theirs = [(figure.label, figure.rain_mm, figure.source) for figure in self.case.published]
        return pd.DataFrame([*ours, *theirs], columns=["figure", "rain_mm", "source"]).round(2)

    def tables(self) -> dict[str, pd.DataFrame]:
        """What `save` writes, by the name of the file."""
        labels = {
            "case": self.case.name,
            "warning_mm": self.case.warning_mm,
            "warning_chance": self.case.warning_chance,
            "model": self.model,
            "simulated": int(self.case.simulated),
            "notes": self.notes,
        }
        return {
            "replay.csv": self.table.assign(issue_time=self.table["issued"].dt.strftime(STAMP), **labels),
            "warnings.csv": self.warnings.assign(
                issue_time=self.warnings["window_start"].dt.strftime(STAMP), **labels
            ),
        }

    def save(self, folder: PathLike) -> None:
        for name, table in self.tables().items():
            write_csv(table, Path(folder) / name)
