"""A study's results in the paper's layout, beside the published figures."""

import calendar
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from npm.studies.paper import IMAGE_SHAPE, TEST_YEAR
from npm.studies.study import FULL_SIZE_ENDING
from npm.support import markdown
from npm.support.files import atomic_path
from npm.support.quantities import THRESHOLDS
from npm.verification.summary import lead_span
from workbench.report import published

LEAD_HOURS = range(1, 7)
RIVAL_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
OURS, THEIRS = "this run", "*published*"


def _systems(runs: pd.DataFrame) -> pd.Series:
    """For each run, by its label, the recipe that the published tables know it by."""
    return runs.drop_duplicates("model").set_index("model")["recipe"].str.removesuffix(FULL_SIZE_ENDING)


def _beside_published(
    heads: Sequence[str],
    forms: Sequence[str],
    theirs: published.Table,
    systems: pd.Series,
    ours: Callable[[str], Sequence[float]],
    more: Sequence[str] = (),
) -> str:
    """For each row of `theirs`, the figures of its runs and then the published ones. `more` are runs to add.

    `ours` gives a run's figures from its label, and `forms` the format of each.
    """

    def our_row(name: str, label: str) -> list[str]:
        return [name, OURS, *map(markdown.number, ours(label), forms)]

    rows = [["Method", "Figures", *heads]]
    for recipe, (name, figures) in theirs.items():
        labels = systems.index[systems == recipe]
        rows += [our_row(name, label) for label in labels] or [[name, "not run", *[""] * len(heads)]]
        cells = [f"*{figure:{form}}*" for figure, form in zip(figures, forms, strict=False)]
        rows.append(["", THEIRS, *cells, *[""] * (len(heads) - len(cells))])
    return markdown.table(rows + [our_row(markdown.escaped(label), label) for label in more])


def _not_in(systems: pd.Series, *tables: published.Table) -> list[str]:
    """The labels of the runs and rivals that a user has added."""
    return list(systems.index[~systems.isin([recipe for table in tables for recipe in table])])


def _table_1(scores: xr.Dataset, systems: pd.Series) -> list[str]:
    def by_lead(label: str) -> list[float]:
        csi = scores["csi"].sel(model=label, threshold=list(THRESHOLDS))
        return list(
            csi.reindex(lead=pd.to_timedelta(LEAD_HOURS, "h")).transpose("threshold", "lead").values.flat
        )

    def image_error(label: str) -> list[float]:
        return [float(np.square(scores["rmse"].sel(model=label)).mean())]

    heads = [
        f"CSI {rate:g} mm, 1h" if lead == 1 else f"{lead}h" for rate in THRESHOLDS for lead in LEAD_HOURS
    ]
    added = _not_in(systems, published.TABLE_1, published.TABLE_4, published.FIGURE_4)
    return [
        "## Table 1: video prediction models",
        _beside_published(heads, [".2f"] * len(heads), published.TABLE_1, systems, by_lead, added),
        "The text also gives the error of the forecast images. Ours is in K², over all channels and lead times, "
        "where there is radar. The paper states no units, so compare only the order.",
        _beside_published(["MSE"], [".2f"], published.IMAGE_MSE, systems, image_error, added),
    ]


def _table_2(scores: xr.Dataset, table: pd.DataFrame) -> list[str]:
    attrs, first = scores.attrs, table.iloc[0]
    steps = table.drop_duplicates("model")["stage1_steps"].dropna()
    rows = [
        ["", OURS.capitalize(), "*Published*"],
        ["Images", markdown.escaped(attrs["images"]), f"*GK2A, {IMAGE_SHAPE[0]} x {IMAGE_SHAPE[1]} cells*"],
        [
            "Scored against",
            f"{attrs['truth']}, on cells of {scores['scale_km'].values[0]:.2g} km",
            "*radar, 2 km*",
        ],
        ["Training and validation", attrs["training_days"], "*September 2019 to June 2023*"],
        [
            "Test",
            f"{attrs['forecasts']:,} forecasts, {attrs['first_issue_time'][:10]} to {attrs['last_issue_time'][:10]}",
            "*July 2023 to June 2024*",
        ],
        ["NPM's crops in a step", f"{first['crops_in_a_step']}, of {attrs['crop']}", "*8, of 768 x 768*"],
        [
            "Steps of stage 1",
            " to ".join(f"{n:,}" for n in sorted({steps.min(), steps.max()})),
            "*not stated*",
        ],
    ]
    return ["## Table 2: the data, and the training", markdown.table(rows)]


def _table_3(alone: pd.DataFrame) -> list[str]:
    def of_run(label: str) -> list[float]:
        rows = alone[alone["model"] == label].set_index("threshold")
        return [rows["sampling_steps"].iloc[0], *rows["csi"][list(THRESHOLDS)]]

    heads, systems = ["Sampling Steps", *(f"CSI {rate:g} mm" for rate in THRESHOLDS)], _systems(alone)
    forms, added = [".0f", *[".2f"] * len(THRESHOLDS)], _not_in(systems, published.TABLE_3)
    return [
        "## Table 3: image-to-image translation models",
        _beside_published(heads, forms, published.TABLE_3, systems, of_run, added),
        "Ours are on the observed images. The paper does not say, but its figures are far above those of Table 1.",
    ]


def _mean_csi(scores: xr.Dataset, rates: Sequence[float]) -> Callable[[str], list[float]]:
    return lambda label: list(scores["mean_csi"].sel(model=label, threshold=list(rates)).values)


def _table_4(scores: xr.Dataset, systems: pd.Series) -> list[str]:
    rates = [*THRESHOLDS, 2.0]
    heads = [f"CSI {rate:g} mm" for rate in rates]
    return [
        "## Table 4: the ablation",
        _beside_published(heads, [".3f"] * len(rates), published.TABLE_4, systems, _mean_csi(scores, rates)),
        f"Means of {lead_span(scores)}. The paper heads its columns 1, 2 and 4 mm. Its first and last rows are the "
        "means of its Table 1 for 1, 4 and 8 mm, so they stand under those here.",
    ]


def _by_month(scores: xr.Dataset) -> xr.DataArray:
    return scores["mean_csi_by_issue_month"].sel(threshold=list(THRESHOLDS))


def _figures_3_and_4(scores: xr.Dataset, systems: pd.Series) -> list[str]:
    monthly = _by_month(scores).isel(model=0)
    rows = [["", *(calendar.month_abbr[month] for month in monthly["issue_month"].values)]]
    for rate in THRESHOLDS:
        rows.append(
            [f"CSI {rate:g} mm", *(markdown.number(csi, ".2f") for csi in monthly.sel(threshold=rate).values)]
        )
    return [
        "## Figure 3: NPM by month",
        markdown.table(rows),
        f"This run's means of {lead_span(scores)}. The paper draws its own, and gives no numbers.",
        "## Figure 4: past radar or images",
        _beside_published(["CSI 1 mm"], [".2f"], published.FIGURE_4, systems, _mean_csi(scores, [1.0])),
        "Ours is a simpler PreDiff than its authors', whose sizes are our choice. The paper's 0.29 for NPM is from "
        "its text, and its Table 1 gives 0.32.",
    ]


def _warnings(scores: xr.Dataset) -> str:
    attrs, reasons = scores.attrs, []
    if attrs["budget"]:
        reasons.append(f"each stage trained for only {attrs['budget']:g} s")
    if pd.Timestamp(attrs["first_issue_time"][:10]) < TEST_YEAR[0]:
        reasons.append("the data has no day of the paper's test year, so its last days were scored instead")
    elif scores.sizes["issue_month"] < 12:
        reasons.append(f"only {scores.sizes['issue_month']} of the 12 test months were scored")
    warning = f"**This run cannot be compared with the paper: {', and '.join(reasons)}.**" if reasons else ""
    return f"{warning} {markdown.escaped(attrs['note'])}".strip()


def paper_markdown(scores: xr.Dataset, table: pd.DataFrame) -> str:
    """The paper's tables, from what `run_study` returns for a study with its layout."""
    forecasts, alone = table[table["lead_hours"] > 0], table[table["lead_hours"] == 0]
    systems = _systems(forecasts)
    blocks = [
        f"# {markdown.escaped(scores.attrs['title'])}",
        f"Figures in italics are the paper's, not ours: {published.CITATION}. The others are from this run of an "
        "independent implementation. n/a means that no such rain fell or was forecast.",
        _warnings(scores),
        *_table_1(scores, systems),
        *_table_2(scores, forecasts),
        *_table_3(alone),
        *_table_4(scores, systems),
        *_figures_3_and_4(scores, systems),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def save_monthly_plot(scores: xr.Dataset, table: pd.DataFrame, path: Path) -> None:
    """The paper's Figure 3, for each system of its Table 1: a panel for each threshold."""
    systems, months = _systems(table[table["lead_hours"] > 0]), range(1, 13)
    monthly = _by_month(scores).reindex(issue_month=months)
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = figure.subplots(1, len(THRESHOLDS))
    for axes, rate in zip(panels, THRESHOLDS, strict=True):
        for (recipe, (name, _)), colour in zip(
            published.TABLE_1.items(), [*RIVAL_COLOURS, "black"], strict=True
        ):
            for label in systems.index[systems == recipe][:1]:
                csi, width = monthly.sel(model=label, threshold=rate), 2.2 if recipe == "paper" else 1
                axes.plot(months, csi, "o-", color=colour, linewidth=width, markersize=2 + width, label=name)
        axes.margins(y=0.12)
        axes.set(title=f"{rate:g} mm/h", xlim=(0.5, 12.5), ylim=(0, None), xlabel="Month of the issue time")
        axes.set_xticks(months, [calendar.month_abbr[month][0] for month in months])
        axes.grid(color="#ececec")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"CSI, mean of {lead_span(scores)}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    title = f"CSI by month in this run, over {scores.attrs['forecasts']:,} forecasts"
    figure.suptitle(title + (" of simulated weather" if scores.attrs["simulated"] else ""))
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=130)
