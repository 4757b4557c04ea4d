"""A study's results as Markdown tables and a plot."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from npm.support import markdown
from npm.support.files import atomic_path
from npm.support.quantities import THRESHOLDS
from npm.verification.summary import lead_span

PANELS_ACROSS = 3


class Measure(NamedTuple):
    """A mean over leads."""

    title: str
    variable: str
    threshold: float | None = None
    decimals: int = 3

    def of(self, scores: xr.Dataset, suffix: str = "") -> tuple[xr.DataArray, xr.DataArray]:
        """Its value and its interval."""
        chosen = scores if self.threshold is None else scores.sel(threshold=self.threshold)
        return chosen[self.variable + suffix], chosen[f"{self.variable}{suffix}_interval"]


CSI = [Measure(f"CSI at {rate:g} mm/h", "mean_csi", rate) for rate in THRESHOLDS]
BIAS = Measure("Bias at 1 mm/h", "mean_bias", 1, decimals=2)
CRPS = Measure("CRPS, mm/h", "mean_crps")
OF_STAGE1 = [
    Measure("Image RMSE, K", "mean_rmse", decimals=2),
    Measure("CSI where rain begins", "mean_csi_onset", 1),
]
OF_STAGE2 = [
    Measure(f"CSI on true images, {rate:g} mm/h", "mean_csi_true_images", rate) for rate in THRESHOLDS
]


def _stage_measures(scores: xr.Dataset) -> list[Measure]:
    """Those that tell apart the stages that the study does not share, and that its first run has."""
    unshared = {"stage1": OF_STAGE2, "stage2": OF_STAGE1, "nothing": [*OF_STAGE1, *OF_STAGE2, CRPS]}
    first = scores.isel(model=0)
    return [measure for measure in unshared[scores.attrs["shares"]] if measure.of(first)[0].notnull()]


def _figure(value: xr.DataArray, bounds: xr.DataArray | None, spec: str) -> str:
    if value.isnull():
        return ""
    low, high = (np.nan, np.nan) if bounds is None else bounds.values
    return f"{value.item():{spec}}" + ("" if np.isnan(low) else f" ({low:{spec}} to {high:{spec}})")


def _counts(*numbers: Any) -> str:
    return " + ".join(f"{number:,.0f}" for number in numbers if not pd.isna(number))


def study_markdown(scores: xr.Dataset, table: pd.DataFrame) -> str:
    """Two tables with a row for each run: its cost and CSI, then how it differs from the first run."""
    first, measures = str(scores["model"].values[0]), _stage_measures(scores)
    overall, compared = [], []
    for run in table.drop_duplicates("model").to_dict("records"):
        model = scores.sel(model=run["model"], rival=first)
        mark = next((f" ({mark})" for mark in ("reference", "flattered") if run.get(mark)), "")
        name = [markdown.escaped(run["recipe"]) + mark, _counts(run["seed"])]
        cost = [
            _counts(run["stage1_parameters"], run["stage2_parameters"]),
            _counts(run["stage1_steps"], run["stage2_steps"]),
            _counts(run["training_seconds"]),
        ]
        csi = [_figure(*measure.of(model), ".3f") for measure in CSI]
        overall.append([*name, *cost, *csi, _figure(BIAS.of(model)[0], None, ".2f")])
        cells = []
        for measure in (CSI[0], *measures):
            spec = f".{measure.decimals}f"
            difference = (
                "" if run["model"] == first else _figure(*measure.of(model, "_difference"), f"+z{spec}")
            )
            cells += [_figure(measure.of(model)[0], None, spec), difference]
        compared.append([*name, *cells])
    method = "Means of {leads} over {forecasts} forecasts. Intervals: {intervals}. {note}"
    cost_heads = ["Parameters", "Steps", "Training, s"]
    compared_heads = [head for measure in (CSI[0], *measures) for head in (measure.title, "Difference")]
    parts = [
        f"## {markdown.escaped(scores.attrs['title'])}",
        markdown.table([["Recipe", "Seed", *cost_heads, *(m.title for m in (*CSI, BIAS))], *overall]),
        f"Each difference is from {markdown.escaped(first)}, on the same forecasts.",
        markdown.table([["Recipe", "Seed", *compared_heads], *compared]),
        markdown.escaped(method.format(**scores.attrs, leads=lead_span(scores))),
    ]
    return "\n\n".join(parts) + "\n"


def _draw_measure(axes: Axes, measure: Measure, scores: xr.Dataset, runs: pd.DataFrame) -> None:
    for row, (_, group) in enumerate(runs.groupby("recipe", sort=False)):
        value, bounds = measure.of(scores.sel(model=list(group["model"])))
        heights = row + 0.7 * ((np.arange(len(group)) + 0.5) / len(group) - 0.5)
        colour = "#666666" if group["seed"].isna().all() else "#0072b2"
        axes.hlines(heights, *bounds.values.T, color=colour, linewidth=1.2, alpha=0.6)
        axes.plot(value, heights, "o", color=colour, markersize=4.5, clip_on=False)
    if measure is BIAS:
        axes.axvline(1, color="black", linewidth=0.8)
    if measure.threshold is not None:
        axes.set_xlim(0, None)
    axes.set_xlabel(measure.title)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(color="#ececec")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def save_study_plot(scores: xr.Dataset, table: pd.DataFrame, path: Path) -> None:
    """A panel for each measure, a row for each recipe, and a dot for each seed with its interval."""
    runs = table.drop_duplicates("model")
    recipes, measures = runs["recipe"].unique(), [*CSI, *_stage_measures(scores)]
    if len(measures) % PANELS_ACROSS:
        measures.append(BIAS)
    down = math.ceil(len(measures) / PANELS_ACROSS)
    figure = Figure(figsize=(10, 0.8 + down * (0.7 + 0.27 * len(recipes))), layout="constrained")
    panels = figure.subplots(down, PANELS_ACROSS, sharey=True).ravel()
    for axes, measure in zip(panels, measures, strict=False):
        _draw_measure(axes, measure, scores, runs)
    panels[0].set_yticks(range(len(recipes)), recipes)
    panels[0].set_ylim(len(recipes) - 0.5, -0.5)
    for axes in panels[::PANELS_ACROSS]:
        for label in axes.get_yticklabels():
            label.set_parse_math(False)
    method = (
        "Means of {leads} over {forecasts} forecasts; a dot for each seed. Intervals: {intervals}.\n{note}"
    )
    figure.suptitle(scores.attrs["title"], parse_math=False)
    figure.supxlabel(
        method.format(**scores.attrs, leads=lead_span(scores)).strip(),
        fontsize=9,
        color="#444444",
        parse_math=False,
        wrap=True,
    )
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=130)
