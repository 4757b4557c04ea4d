"""Charts of the output of `npm.verify`."""

import calendar
from collections.abc import Iterator

import numpy as np
import xarray as xr

from npm.support.times import HOUR
from npm.totals.table import describe_scores
from workbench.display.charts.chart import Chart, Line, colour_of, hour_ticks

SCORE_NAMES = {"csi": "CSI", "pod": "Detection (POD)", "far": "False alarm ratio", "bias": "Frequency bias"}
LEAST_CELLS = 100  # a bin of chance with fewer is noise


def models_of(scores: xr.Dataset) -> Iterator[tuple[str, xr.Dataset, str, bool]]:
    """The label, scores and colour of each model, and whether it is a reference."""
    for index, name in enumerate(scores["model"].values):
        model = scores.isel(model=index)
        marks = " (reference)" * bool(model["reference"]) + " (saw these days)" * bool(
            model["overlaps_training"]
        )
        yield f"{name}{marks}", model, colour_of(index), bool(model["reference"])


def skill_subtitle(scores: xr.Dataset) -> str:
    return f"{describe_scores(scores)}. Intervals: {scores.attrs['intervals']}."


def by_lead(scores: xr.Dataset, threshold: float, score: str = "csi") -> Chart:
    hours = np.asarray(scores.indexes["lead"] / HOUR)
    lines = [
        Line(label, hours, model[score].values, colour, reference, model[f"{score}_interval"].values)
        for label, model, colour, reference in models_of(scores.sel(threshold=threshold))
    ]
    guide = (hours[[0, -1]].tolist(), [1, 1]) if score == "bias" else None
    title = f"{SCORE_NAMES[score]} at {threshold:g} mm/h, by lead"
    return Chart(
        title, lines, "Lead, hours", hour_ticks(hours), guide=guide, absent="No rain reached this threshold"
    )


def by_month(scores: xr.Dataset, threshold: float, score: str = "csi") -> Chart:
    """The months that had forecasts, as in the paper's Figure 3."""
    name = f"{score}_by_month"
    scores = scores.sel(threshold=threshold, month=scores[name].notnull().any(["model", "lead", "threshold"]))
    lines = [
        Line(label, np.arange(scores.sizes["month"]), model[name].mean("lead").values, colour, reference)
        for label, model, colour, reference in models_of(scores)
    ]
    ticks = [(place, calendar.month_abbr[month]) for place, month in enumerate(scores["month"].values)]
    return Chart(
        f"{SCORE_NAMES[score]} at {threshold:g} mm/h, by month", lines, "Mean over leads", ticks, bars=True
    )


def by_scale(scores: xr.Dataset, threshold: float) -> Chart:
    places = np.arange(scores.sizes["scale"])
    lines = [
        Line(label, places, model["fss"].mean("lead").values, colour, reference)
        for label, model, colour, reference in models_of(scores.sel(threshold=threshold))
    ]
    ticks = [(place, f"{km:.0f}") for place, km in enumerate(scores["scale_km"].values)]
    return Chart(f"FSS at {threshold:g} mm/h, by scale", lines, "Window, km; mean over leads", ticks, (0, 1))


def reliability(scores: xr.Dataset, threshold: float) -> Chart:
    lines = []
    for label, model, colour, _ in models_of(scores.sel(threshold=threshold)):
        cells = model["reliability_count"]
        pooled = cells.sum("lead").where(cells.sum("lead") >= LEAST_CELLS)
        said, seen = (
            100 * (model[f"reliability_{key}"] * cells).sum("lead") / pooled for key in ("chance", "observed")
        )
        # A model with no chances only ever says 0 or 1.
        if (cells.sum("lead")[1:-1] > 0).any():
            lines.append(Line(label, said.values, seen.values, colour))
    return Chart(
        f"How often {threshold:g} mm/h fell, %", lines, "Forecast chance, %; the dotted line is perfect reliability",
        [(tick, str(tick)) for tick in range(0, 101, 20)], (0, 100), guide=([0, 100], [0, 100]),
        absent="None of these models gives chances",
    )  # fmt: skip


def skill_charts(scores: xr.Dataset, threshold: float = 1.0, score: str = "csi") -> list[Chart]:
    return [
        by_lead(scores, threshold, score),
        by_month(scores, threshold, score),
        by_scale(scores, threshold),
        reliability(scores, threshold),
    ]
