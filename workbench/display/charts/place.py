"""One place's rain, chances and total, beside what was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEANS, expected_rate
from npm.geo.grid import Grid
from npm.geo.regrid import sample_frames
from npm.support.errors import InputError
from npm.support.times import HOUR
from npm.totals import totals_table
from npm.totals.fallen_table import fallen_table
from npm.totals.footprints import Footprints
from npm.verification.truth import GriddedTruth, observed_rates
from workbench.display import captions
from workbench.display.charts.chart import Chart, Line, hour_ticks
from workbench.display.marks import Mark
from workbench.display.scales import ACCENT, CHANCE, TRUTH_COLOURS

X_LABEL = "Hours from the issue time"
NO_DATA = "No data here"


@dataclass(frozen=True)
class PlaceSeries:
    table: pd.DataFrame  # from `npm.totals.totals_table`
    truths: Mapping[str, str]  # the name to show for each `<truth>_mm` of the table
    unseen: bool  # weather from beyond the images can reach the place
    charts: tuple[Chart, Chart, Chart]


class _Cells:
    """A forecast cut down to one place, so that what follows costs little."""

    def __init__(self, forecast: xr.Dataset, mark: Mark) -> None:
        whole = Footprints.of([mark.place], Grid.of(forecast))
        if not len(whole.rows):
            raise InputError(f"{mark.name} ({mark.covers}) is off the map. Click a place on it.")
        # With a cell to spare, since a grid needs two each way.
        self.window = {
            "y": slice(max(whole.rows.min() - 1, 0), whole.rows.max() + 2),
            "x": slice(max(whole.columns.min() - 1, 0), whole.columns.max() + 2),
        }
        self.forecast = forecast.isel(self.window)
        self.grid = Grid.of(self.forecast)
        self._footprints = Footprints.of([mark.place], self.grid)
        self.past_hours = np.asarray(forecast.indexes["past"] / HOUR)
        self.lead_hours = np.asarray(forecast.indexes["lead"] / HOUR)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self._footprints.mean(values)[0][..., 0]


def _estimated_line(cells: _Cells, mark: Mark, fallen: xr.Dataset) -> Line:
    """The expected rate of each past step whose rain is known only from the images, at the middle of that step."""
    steps, length = fallen_table(fallen, [mark.place]), fallen.attrs["step_minutes"] / 60
    middles = np.asarray((steps["end"] - captions.issued(cells.forecast)) / HOUR - length / 2)
    rates, shown = (
        (steps["step_mm"] / length).where(steps["source"] == "estimate"),
        middles > cells.past_hours[0],
    )
    return Line("Estimate", middles[shown], rates[shown].to_numpy(), ACCENT, dashed=True)


def _observed_rates(cells: _Cells, rain: xr.DataArray, hours: np.ndarray) -> np.ndarray:
    """At `hours`, the input frames and then the leads. Beside a forecast of means, the leads' are such means."""
    now, leads = captions.issued(cells.forecast), cells.forecast.indexes["lead"]
    times = now + pd.to_timedelta(hours, "h").round("s")
    if not cells.forecast.attrs.get(MEANS):
        return sample_frames(rain, times, cells.grid)
    means = observed_rates(GriddedTruth("", cells.grid, rain), now, leads, means=True)
    return np.concatenate([sample_frames(rain, times[: -len(leads)], cells.grid), means])


def _rate_chart(
    cells: _Cells, observed: Mapping[str, xr.DataArray], names: Mapping[str, str], estimated: Sequence[Line]
) -> Chart:
    forecast = cells.forecast
    hours = np.r_[cells.past_hours, cells.lead_hours]
    expected = cells.mean(forecast.get("mean_rain", forecast["rain"]).values)
    name = "Expected" if "mean_rain" in forecast else "Forecast"
    lines = [Line(name, cells.lead_hours, expected, ACCENT)]
    if "odds" in forecast:  # its `past_rain` is sharpened to look like rain, and is no expected rate
        opening = expected_rate(forecast["odds"].isel(step=0).values, forecast["class_mean"].values)
        lines = [
            Line(name, np.r_[0, cells.lead_hours], np.r_[cells.mean(opening), expected], ACCENT),
            *estimated,
        ]
    elif "past_rain" in forecast:
        estimate = cells.mean(forecast["past_rain"].values)
        lines.append(Line("Estimate", cells.past_hours, estimate, ACCENT, dashed=True))
    for truth, rain in observed.items():
        fell = cells.mean(_observed_rates(cells, rain, hours))
        lines.append(Line(names[truth], hours, fell, TRUTH_COLOURS[truth]))
    past = [(hours[0], 0)]
    return Chart("Rain, mm/h", lines, X_LABEL, hour_ticks(hours), least_top=2, shaded=past, absent=NO_DATA)


def _chance_chart(cells: _Cells) -> Chart:
    lines = []
    if "chance" in cells.forecast:
        percent = 100 * cells.mean(cells.forecast["chance"].transpose("threshold", ...).values)
        thresholds = cells.forecast["threshold"].values
        for threshold, series, colour in zip(thresholds, percent, CHANCE.colours[3::2], strict=False):
            lines.append(Line(f"{threshold:g} mm/h", cells.lead_hours, series, colour))
    absent = NO_DATA if lines else "This model gives no chances"
    return Chart(
        "Chance, %", lines, f"{X_LABEL}; in one cell", hour_ticks(cells.lead_hours), (0, 100), absent=absent
    )


def _total_chart(table: pd.DataFrame, names: Mapping[str, str]) -> Chart:
    def from_zero(column: str) -> np.ndarray:
        totals = table[column].to_numpy()
        return np.r_[np.nan if np.isnan(totals).all() else 0, totals]

    hours = np.r_[0, table["hours"]]
    likely = np.column_stack([from_zero("low_mm"), from_zero("high_mm")])
    lines = [Line("Forecast", hours, from_zero("rain_mm"), ACCENT, interval=likely)]
    lines += [
        Line(name, hours, from_zero(f"{truth}_mm"), TRUTH_COLOURS[truth]) for truth, name in names.items()
    ]
    return Chart("Total, mm", lines, X_LABEL, hour_ticks(hours), least_top=5, absent=NO_DATA)


def place_series(
    forecast: xr.Dataset,
    mark: Mark,
    observed: Mapping[str, xr.DataArray],
    amount: float,
    fallen: xr.Dataset | None = None,
) -> PlaceSeries:
    """Means over one place.

    Parameters
    ----------
    observed
        Rain (time, y, x), by the name of the scene's child.
    amount
        The total, in mm, whose chance the table gives.
    fallen
        From `npm.rain_before`.
    """
    cells = _Cells(forecast, mark)
    names = {truth: captions.truth_name(truth, captions.is_simulated(forecast)) for truth in observed}
    fallen = None if fallen is None else fallen.isel(cells.window)
    estimated = [] if fallen is None else [_estimated_line(cells, mark, fallen)]
    table = totals_table(cells.forecast, [mark.place], observed=observed, exceed=[amount], fallen=fallen)
    unseen = "unseen" in forecast and bool(cells.mean(cells.forecast["unseen"].values.astype("f4")).any())
    charts = (
        _rate_chart(cells, observed, names, estimated),
        _chance_chart(cells),
        _total_chart(table, names),
    )
    return PlaceSeries(table, names, unseen, charts)
