"""Replaying a case: a forecast from every issue time, and the warnings that they would have given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import npm
from npm.csv_files import write_csv
from npm.forecasts.amounts import accumulate, longest_gap
from npm.geo.grid import Grid
from npm.geo.regrid import MIN_COVERAGE
from npm.nowcasters.registry import ModelLike
from npm.support.errors import MissingFrameError
from npm.support.files import PathLike
from npm.support.times import HOUR, format_time
from npm.totals import forecast_totals
from npm.totals.footprints import Footprint, Place, footprint
from workbench.cases.case import HOURS, Case, load_case
from workbench.cases.data import Progress, open_case
from workbench.display import captions
from workbench.layers import truths_of

HEAVY = 8.0  # mm/h
FINE_STEP = pd.Timedelta(minutes=10)  # of the time at which the threshold was reached


@dataclass(frozen=True)
class Replay:
    case: Case
    model: str
    table: pd.DataFrame  # a row for each place and issue time
    warnings: pd.DataFrame  # a row for each place and window
    truths: tuple[str, ...]  # `table` has a column `<truth>_mm` for each
    notes: str  # absent truth, skipped issue times and the model's limits

    def beside_published(self) -> pd.DataFrame:
        """Our wettest six hours at the first place, beside the figures that others have published."""
        place = self.case.places[0]
        rows = self.table[self.table["place"] == place.name]
        area = f"within {place.radius_km:g} km of {place.name}" if place.radius_km else f"at {place.name}"
        names = {"forecast": f"Forecast by {self.model}", **{t: captions.TRUTH_NAMES[t] for t in self.truths}}
        ours = [
            (f"{label}, wettest six hours {area}", rows[f"{key}_mm"].max(), "This replay")
            for key, label in names.items()
        ]
        theirs = [(figure.label, figure.rain_mm, figure.source) for figure in self.case.published]
        return pd.DataFrame([*ours, *theirs], columns=["figure", "rain_mm", "source"]).round(2)

    def save(self, folder: PathLike) -> None:
        labels = {"model": self.model, "simulated": int(self.case.simulated), "notes": self.notes}
        write_csv(self.table.assign(**labels), Path(folder) / "replay.csv")
        write_csv(self.warnings.assign(**labels), Path(folder) / "warnings.csv")


def places_of(case: Case) -> list[Place]:
    return [Place.around(p.name, p.longitude, p.latitude, p.radius_km) for p in case.places]


def _means(footprints: Sequence[Footprint], values: np.ndarray) -> np.ndarray:
    """(..., place). A place that is less than half known is NaN."""
    pairs = [cells.mean(values) for cells in footprints]
    return np.stack([np.where(coverage >= MIN_COVERAGE, mean, np.nan) for mean, coverage in pairs], axis=-1)


class _Observed:
    """The rain that fell on each place. Each frame is read once."""

    def __init__(self, rain: xr.DataArray, places: Sequence[Place]) -> None:
        self.rain, self.stamps = rain, rain.indexes["time"]
        self.footprints = [footprint(place, Grid.of(rain)) for place in places]
        self.gap = longest_gap(self.stamps)
        self.rates: dict[int, np.ndarray] = {}

    def _rate(self, index: int) -> np.ndarray:
        if index not in self.rates:
            self.rates[index] = _means(self.footprints, self.rain.isel(time=index).values)
        return self.rates[index]

    def totals(self, start: pd.Timestamp, step: pd.Timedelta = HOURS * HOUR) -> pd.DataFrame:
        ends = pd.date_range(start + step, start + HOURS * HOUR, freq=step)
        return pd.DataFrame(
            accumulate(self.stamps, self._rate, (len(self.footprints),), start, ends, self.gap), ends
        )


def judge(rows: pd.DataFrame, truth: str | None, threshold: float) -> dict[str, object]:
    """The warnings for one place. One is a false alarm if less than `threshold` fell in its own six hours."""
    fell = rows[f"{truth}_mm"] if truth else pd.Series(np.nan, rows.index)
    warned, event = rows["forecast_mm"] >= threshold, fell >= threshold
    checked = fell.notna().any()
    return {
        "truth": truth or "absent",
        "warnings": int(warned.sum()),
        "first_warning": rows["available"][warned].min(),
        "first_correct_warning": rows["available"][warned & event].min(),
        "false_alarms": int((warned & (fell < threshold)).sum()) if checked else pd.NA,
        "misses": int(((rows["forecast_mm"] < threshold) & event).sum()) if checked else pd.NA,
        "unchecked_warnings": int((warned & fell.isna()).sum()),
        "unchecked_times": int(fell.isna().sum()),
    }


def _summarise(case: Case, table: pd.DataFrame, observed: dict[str, _Observed]) -> pd.DataFrame:
    summary = []
    for window in case.windows:
        for index, place in enumerate(case.places):
            rows = table[(table["place"] == place.name) & table["issued"].between(window.start, window.end)]
            # Radar is the better truth, where it reaches.
            known = {
                name: rows[f"{name}_mm"].count() for name in sorted(observed, key=lambda n: n != "radar")
            }
            truth = max(known, key=known.__getitem__) if any(known.values()) else None
            reached = pd.NaT
            if truth and len(events := rows["issued"][rows[f"{truth}_mm"] >= case.warning_mm]):
                fell = observed[truth].totals(events.iloc[0], FINE_STEP)[index]
                reached = (fell >= min(case.warning_mm, fell.max())).idxmax()
            verdict = judge(rows, truth, case.warning_mm)
            summary.append(
                {"place": place.name, "window_start": window.start, **verdict, "threshold_reached": reached}
            )
    frame = pd.DataFrame(summary).astype({"false_alarms": "Int64", "misses": "Int64"})
    frame = frame.astype(
        dict.fromkeys(["first_warning", "first_correct_warning", "threshold_reached"], "M8[ns]")
    )
    return frame.assign(
        notice_hours=((frame["threshold_reached"] - frame["first_correct_warning"]) / HOUR).round(2)
    )


def replay_case(
    case: Case | PathLike,
    scene: xr.DataTree | None = None,
    model: ModelLike = "npm",
    *,
    progress: Progress | None = None,
) -> Replay:
    """Forecast from every issue time of `case`. One that lacks an input frame is NaN, and is counted."""
    case = load_case(case)
    scene = open_case(case) if scene is None else scene
    nowcaster, places, times = npm.load_model(model), places_of(case), case.issue_times
    observed = {name: _Observed(scene[name].to_dataset()["rain"], places) for name in truths_of(scene)}
    footprints: list[Footprint] = []
    tables, failures, name, limits = [], [], "", ""
    for done, issued in enumerate(times, 1):
        row: dict[str, object] = {"forecast_mm": np.nan, "heavy_chance": np.nan}
        try:
            forecast = npm.forecast(scene, issued, nowcaster, HOURS)
        except MissingFrameError as error:
            failures.append(error)
        else:
            if not name or issued == case.issue_time:
                name, limits = forecast.attrs["model"], captions.limits(forecast)
            footprints = footprints or [footprint(place, Grid.of(forecast)) for place in places]
            row["forecast_mm"] = _means(footprints, forecast_totals(forecast).values[-1])
            if "chance" in forecast and HEAVY in forecast["threshold"]:
                row["heavy_chance"] = _means(footprints, forecast["chance"].sel(threshold=HEAVY).values).max(
                    axis=0
                )
        row |= {f"{truth}_mm": fell.totals(issued).to_numpy()[-1] for truth, fell in observed.items()}
        available = issued + pd.Timedelta(minutes=case.delay_minutes)
        tables.append(
            pd.DataFrame({"place": [p.name for p in places], "issued": issued, "available": available, **row})
        )
        if progress:
            progress(done, len(times))
    if len(failures) == len(times):
        raise failures[0]
    skipped = f"{len(failures)} of {len(times)} issue times lack an input frame." if failures else ""
    table = pd.concat(tables, ignore_index=True)
    said = " ".join(filter(None, [scene.attrs.get("notes"), skipped, limits]))
    return Replay(case, name, table, _summarise(case, table, observed), tuple(observed), said)


def verdict(row: pd.Series, threshold: float) -> str:
    """A row of `Replay.warnings`, in words."""
    if pd.isna(row["first_warning"]):
        said = f"{threshold:g} mm was never forecast."
    else:
        said = f"{threshold:g} mm was first forecast at {format_time(row['first_warning'])}."
    if row["truth"] == "absent":
        return f"{said} Truth is absent, so it cannot be judged."
    truth = captions.TRUTH_NAMES[row["truth"]]
    if pd.isna(row["threshold_reached"]):
        fell = f"{truth} did not reach it{' in the hours that it covers' * bool(row['unchecked_times'])}."
    else:
        fell = f"{truth} reached it at {format_time(row['threshold_reached'])}"
        notice = row["notice_hours"]
        timing = "no warning for it" if pd.isna(notice) else f"{notice:.1f} h of notice"
        fell += f": the warning came {-notice:.1f} h too late." if notice < 0 else f": {timing}."
    alarms = f" False alarms: {row['false_alarms']} of {row['warnings']} warnings." if row["warnings"] else ""
    return f"{said} {fell}{alarms}"
