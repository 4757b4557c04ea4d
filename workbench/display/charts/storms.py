"""Charts of one storm's life, and of how a model's storms verified."""

import numpy as np
import pandas as pd
import xarray as xr

from npm.support.errors import InputError
from npm.support.times import HOUR
from workbench.display.charts.chart import Chart, Line, hour_ticks
from workbench.display.charts.place import X_LABEL
from workbench.display.charts.skill import LEAD_LABEL, lead_hours, model_lines
from workbench.display.scales import ACCENT, INK, MUTED

NOT_TRACKED = "Run `nowcast verify --storms` for this"


def life_charts(forecast: pd.DataFrame, observed: pd.DataFrame, issued: pd.Timestamp) -> list[Chart]:
    """From one storm's rows in the tracks of a forecast, and in those of the images."""
    ahead = forecast[forecast["time"] >= issued]
    so_far = observed if len(observed) else forecast
    parts = [
        ("So far", so_far[so_far["time"] <= issued], INK),
        ("Forecast", ahead, ACCENT),
        ("What happened", observed[observed["time"] >= issued], MUTED),
    ]
    hours = [((rows["time"] - issued) / HOUR).to_numpy() for _, rows, _ in parts]
    span = np.concatenate([[0, 1], *hours])
    ticks = hour_ticks(np.arange(np.floor(span.min()), np.ceil(span.max()) + 1))

    def chart(title: str, column: str, unit: float = 1, low: float | None = 0) -> Chart:
        lines = [
            Line(name, x, rows[column].to_numpy() / unit, colour, dashed=colour == MUTED)
            for (name, rows, colour), x in zip(parts, hours, strict=True)
            if len(rows) > 1 or name == "So far"
        ]
        return Chart(title, lines, X_LABEL, ticks, (low, None), shaded=[(ticks[0][0], 0)])

    return [
        chart("Area, 1,000 km²", "area_km2", 1000),
        chart("Coldest top, K", "coldest_k", low=None),
        chart("Mean rain under it, mm/h", "mean_rain"),
    ]


def storm_score_charts(scores: xr.Dataset) -> list[Chart]:
    """SAL by lead and, if storms were tracked, their errors."""
    if "sal_structure" not in scores and "storms_matched" not in scores:
        raise InputError(
            "These scores hold none of storms. Run `nowcast verify --storms` against a map of rain."
        )
    hours = lead_hours(scores)

    def chart(name: str, title: str, perfect: float) -> Chart:
        lines = model_lines(scores, hours, lambda model: model[name]) if name in scores else []
        values = np.concatenate([[perfect], *(np.ravel(line.y) for line in lines)])
        return Chart(
            title,
            lines,
            f"{LEAD_LABEL}; dotted is perfect",
            hour_ticks(hours),
            (min(np.nanmin(values), 0), None),
            least_top=perfect,
            guide=([hours[0], hours[-1]], [perfect] * 2),
            absent="No storm to score" if name in scores else NOT_TRACKED,
        )

    charts = [
        chart("sal_structure", "Structure: + is too broad", 0),
        chart("sal_amplitude", "Amplitude: + is too wet", 0),
        chart("sal_location", "Location, share of the map", 0),
        chart("storm_position_error", "Error of position, km", 0),
    ]
    if "storms_matched" not in scores:
        return charts
    born = scores["storms_born_forecast"] / scores["storms_born_observed"].where(scores["storms_matched"] > 0)
    scores = scores.assign(born=born.where(np.isfinite(born)))
    return [
        *charts,
        chart("storm_size_bias", "Size, over the observed", 1),
        chart("storm_rain_bias", "Rain, over the observed", 1),
        chart("storm_lifetime_error", "Error of lifetime, hours", 0),
        chart("born", "New storms, over observed", 1),
    ]
