"""A study's results as a Markdown table and a plot."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from npm.files import atomic_path


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", " ".join(text.split()))


def _with_interval(value: xr.DataArray, bounds: xr.DataArray, sign: str = "") -> str:
    low, high = bounds.values
    return f"{value.item():{sign}.3f}" + ("" if np.isnan(low) else f" ({low:{sign}.3f} to {high:{sign}.3f})")


def study_markdown(scores: xr.Dataset, table: pd.DataFrame) -> str:
    """A row for each run: CSI as the mean over leads."""
    first = str(scores["model"].values[0])
    heads = ["Recipe", "Seed", "Parameters", "Training, s", "CSI at 1 mm/h", "4 mm/h", "8 mm/h"]
    heads += [f"Minus {_escaped(first)}, 1 mm/h", "On true images", "Where rain begins", "RMSE, K"]
    rows = [heads, ["---"] * len(heads)]
    for facts in table.drop_duplicates("model").to_dict("records"):
        model = scores.sel(model=facts["model"], rival=first)
        light = model.sel(threshold=1)
        means = (light["csi_true_images"], light["csi_onset"], model["rmse"].sel(channel="ir105"))
        rows.append(
            [
                _escaped(facts["recipe"]) + (" (reference)" if facts["reference"] else ""),
                *(
                    "" if pd.isna(facts[key]) else f"{facts[key]:,.0f}"
                    for key in ("seed", "parameters", "training_seconds")
                ),
                *map(_with_interval, model["mean_csi"], model["mean_csi_interval"]),
                _with_interval(light["mean_csi_difference"], light["mean_csi_difference_interval"], "+"),
                *("" if part.isnull().all() else f"{part.mean().item():.3g}" for part in means),
            ]
        )
    attrs = scores.attrs
    method = "Means of +1 to +6 h over {forecasts} forecasts. Intervals: {intervals}. {note}".format_map(
        attrs
    )
    lines = [
        f"## {_escaped(attrs['title'])}",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
        _escaped(method),
    ]
    return "\n".join(lines) + "\n"


def save_study_plot(scores: xr.Dataset, table: pd.DataFrame, path: Path) -> None:
    """Mean CSI with its interval: a row for each recipe, and a dot for each seed."""
    runs = table.drop_duplicates("model")
    recipes = list(dict.fromkeys(runs["recipe"]))
    figure = Figure(figsize=(10, 1.4 + 0.34 * len(recipes)), layout="constrained")
    panels = figure.subplots(1, scores.sizes["threshold"], sharey=True)
    for axes, threshold in zip(panels, scores["threshold"].values, strict=True):
        for row, recipe in enumerate(recipes):
            group = runs[runs["recipe"] == recipe]
            chosen = scores.sel(model=list(group["model"]), threshold=threshold)
            heights = row + 0.2 * (np.arange(len(group)) - (len(group) - 1) / 2)
            colour = "#777777" if group["seed"].isna().all() else "#0072b2"
            axes.hlines(
                heights, *chosen["mean_csi_interval"].values.T, color=colour, linewidth=1.2, alpha=0.6
            )
            axes.plot(chosen["mean_csi"], heights, "o", color=colour, markersize=4.5, clip_on=False)
        axes.set(xlabel=f"CSI at {threshold:g} mm/h, mean of +1 to +6 h", xlim=(0, None))
        axes.grid(axis="x", color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(recipes)), recipes, parse_math=False)
    panels[0].set_ylim(len(recipes) - 0.5, -0.5)
    figure.suptitle(f"{scores.attrs['title']}\n{scores.attrs['note']}".strip(), parse_math=False)
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=130)
