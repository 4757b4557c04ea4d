"""Charts of how well the totals and the members verified: CRPS, rank histograms and reliability."""

import numpy as np
import xarray as xr

from npm.support.errors import InputError
from npm.support.times import HOUR
from workbench.display.charts.chart import Chart, Line, hour_ticks
from workbench.display.charts.skill import LEAD_LABEL, has_rain, lead_hours, model_lines, models_of

USUAL_SIDE = 5  # cells: the square whose totals are shown first
LEAST_TOTALS = 20  # a class of total with fewer cases is noise
NO_MEMBERS = "None of these models has members"


def has_totals(scores: xr.Dataset) -> bool:
    return "total_crps" in scores


def at_area(scores: xr.Dataset, area: float | None = None) -> xr.Dataset:
    """The scores of totals over the square nearest `area` km2."""
    if not has_totals(scores):
        cause = "were saved by release 0.1.0" if has_rain(scores) else "are of files with no observed rain"
        raise InputError(f"These scores {cause}, and hold none of totals. Run `nowcast verify` for them.")
    if area is None:
        return scores.isel(area=int(np.abs(scores["area_side"].values - USUAL_SIDE).argmin()))
    return scores.sel(area=area, method="nearest")


def _crps(scores: xr.Dataset, name: str, title: str) -> Chart:
    hours = lead_hours(scores)
    lines = model_lines(scores, hours, lambda model: model[name])
    return Chart(title, lines, f"{LEAD_LABEL}; lower is better", hour_ticks(hours))


def _ranks(scores: xr.Dataset, name: str, title: str) -> Chart:
    count = scores.sizes["rank"]
    lines = model_lines(scores, np.arange(count), lambda model: 100 * model[name].mean("lead"))
    return Chart(
        title,
        lines,
        "Where what fell lay among the members; flat is right",
        [(0, "lowest"), ((count - 1) / 2, "middle"), (count - 1, "highest")],
        guide=([-0.5, count - 0.5], [100 / count] * 2),
        least_top=150 / count,
        bars=True,
        absent=NO_MEMBERS,
    )


def _reliability(scores: xr.Dataset, title: str) -> Chart:
    lines = []
    for label, model, colour, reference in models_of(scores):
        enough = model["total_count"] >= LEAST_TOTALS
        said, seen = (model[name].where(enough).values for name in ("total_forecast", "total_observed"))
        lines.append(Line(label, said, seen, colour, reference))
    top = float(np.nan_to_num([line.x for line in lines]).max(initial=5))
    step = 1 if top <= 8 else 5 * np.ceil(top / 30)
    return Chart(
        title,
        lines,
        "Forecast, mm; the dotted line is perfect",
        [(tick, f"{tick:g}") for tick in np.arange(0, top, step)],
        guide=([0, top], [0, top]),
        least_top=top,
        absent="Too few cases",
    )


def _coverage(scores: xr.Dataset) -> Chart:
    places = np.arange(scores.sizes["area"])
    return Chart(
        "Totals inside the 10-90% range, %",
        model_lines(scores, places, lambda model: 100 * model["range_coverage"]),
        "Area, km²; 80 is right",
        [(place, f"{area:,.0f}") for place, area in enumerate(scores["area"].values)],
        (0, 100),
        guide=(places[[0, -1]].tolist(), [80, 80]),
        absent=NO_MEMBERS,
    )


def totals_charts(scores: xr.Dataset, area: float | None = None) -> list[Chart]:
    """Three charts of the totals over `area` km2, the range's coverage by area, and two of the rate in a cell."""
    chosen = at_area(scores, area)
    total = f"{scores.indexes['lead'][-1] / HOUR:g}-hour total"
    return [
        _crps(chosen, "total_crps", "CRPS of the total, mm"),
        _reliability(chosen.isel(lead=-1), f"What fell, by size of the {total}, mm"),
        _ranks(chosen.isel(lead=[-1]), "total_rank_histogram", f"Ranks of the {total}, %"),
        _crps(scores, "crps", "CRPS of the rate in a cell, mm/h"),
        _coverage(scores.isel(lead=-1)),
        _ranks(scores, "rank_histogram", "Ranks of the rate in a cell, %"),
    ]
