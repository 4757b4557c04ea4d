"""One cell's hourly rain, chance and total, beside what was observed."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from npm.geo.grid import Grid
from npm.support.errors import InputError
from npm.support.times import HOUR
from npm.totals import forecast_totals
from npm.totals.footprints import cell_at
from workbench import layers
from workbench.display.charts.chart import Chart, Line, hour_ticks
from workbench.display.geography import format_position
from workbench.display.scales import ACCENT, CHANCE, TRUTH_COLOURS
from workbench.layers import Layer


@dataclass(frozen=True)
class PointSeries:
    position: str  # of the cell's centre
    totals: dict[str, float]  # mm over the whole forecast, by source
    charts: tuple[Chart, Chart, Chart]


def point_series(
    forecast: xr.Dataset, longitude: float, latitude: float, observed: dict[str, tuple[Layer, Layer]]
) -> PointSeries:
    """`observed` holds the rates and the totals of each truth."""
    grid = Grid.of(forecast)
    if (cell := cell_at(grid, longitude, latitude)) is None:
        raise InputError(f"{format_position(longitude, latitude)} is off the map. Click a place on it.")
    row, column = cell
    here, past = forecast.isel(y=[row], x=[column]), forecast.sizes["past"]
    hours = np.asarray(layers.timeline(forecast) / HOUR)
    ahead, from_issue = hours[past:], hours[past - 1 :]
    rate = layers.rain_layer(here).values.ravel()
    rates = [
        Line("Forecast", from_issue, rate[past - 1 :], ACCENT),
        Line("", hours[:past], rate[:past], ACCENT, True),
    ]
    totals = [Line("Forecast", from_issue, _from_zero(forecast_totals(here).values.ravel()), ACCENT)]
    for truth, (fell, summed) in observed.items():
        rates.append(Line(fell.title, hours, fell.values[:, row, column], TRUTH_COLOURS[truth]))
        totals.append(
            Line(fell.title, from_issue, _from_zero(summed.values[past:, row, column]), TRUTH_COLOURS[truth])
        )
    chances = [
        Line(
            f"{threshold:g} mm/h", ahead, 100 * here["chance"].sel(threshold=threshold).values.ravel(), colour
        )
        for threshold, colour in zip(
            here["threshold"].values if "chance" in here else (), CHANCE.colours[3::2], strict=False
        )
    ]
    label = "Hours from the issue time"
    no_chance = "No data here" if chances else "This model gives no chances"
    return PointSeries(
        format_position(*map(float, grid.to_lonlat(grid.x[column], grid.y[row]))),
        {line.name: float(np.asarray(line.y)[-1]) for line in totals},
        (
            Chart(
                "Rain, mm/h",
                rates,
                label,
                hour_ticks(hours),
                least_top=2,
                shaded=[(hours[0], 0)],
                absent="No data here",
            ),
            Chart("Chance, %", chances, label, hour_ticks(ahead), (0, 100), absent=no_chance),
            Chart("Total, mm", totals, label, hour_ticks(from_issue), least_top=5, absent="No data here"),
        ),
    )


def _from_zero(totals: np.ndarray) -> np.ndarray:
    return np.append(np.nan if np.isnan(totals[0]) else 0, totals)
