"""Sheets of charts, with matplotlib."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from workbench.cases.replay import Replay
from workbench.display.charts.chart import Chart
from workbench.display.charts.replay import replay_charts
from workbench.display.charts.skill import by_lead, skill_charts, skill_subtitle
from workbench.display.scales import MUTED, SHADE
from workbench.figures.sheet import Sheet, set_title

MAX_ROWS = 8


def _draw(axes: Axes, chart: Chart) -> None:
    set_title(axes, chart.title)
    if not chart.drawn:
        axes.text(0.5, 0.5, chart.absent, ha="center", color=MUTED, transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    for start, end in chart.shaded:
        axes.axvspan(start, end, color=SHADE, linewidth=0, zorder=0)
    if chart.guide:
        axes.plot(*chart.guide, color=MUTED, linestyle=":", linewidth=1.2)
    for rank, line in enumerate(chart.drawn):
        x, y = np.asarray(line.x, float), np.asarray(line.y, float)
        if chart.bars:
            places, width = chart.bar_places(rank)
            axes.bar(places, y, 0.9 * width, color=line.colour, alpha=0.5 if line.dashed else 1)
            continue
        if line.interval is not None:
            axes.fill_between(x, *line.interval.T, color=line.colour, alpha=0.12, linewidth=0)
        style = {"color": line.colour, "linewidth": 1.8, "markersize": 3.5, "zorder": 20 - rank}
        axes.plot(x, y, "o--" if line.dashed else "o-", label=line.name or None, **style)  # type: ignore[arg-type]
    across, up = chart.limits()
    axes.set_xticks([place for place, _ in chart.ticks], [label for _, label in chart.ticks])
    axes.set(xlim=across, ylim=up, xlabel=chart.x_label)
    axes.ticklabel_format(axis="y", useOffset=False)


def chart_sheet(rows: Sequence[Sequence[Chart]], title: str, subtitle: str, footnote: str = "") -> Sheet:
    sheet = Sheet(
        title,
        subtitle,
        footnote,
        0.4 + len(rows) * (3.4 if len(rows) == 1 else 2.8 if len(rows) == 2 else 2.3),
    )
    for row, row_of_axes in zip(rows, sheet.charts(len(rows), len(rows[0])), strict=True):
        for chart, axes in zip(row, row_of_axes, strict=True):
            _draw(axes, chart)
    sheet.legend_below()
    return sheet


def skill_figure(scores: xr.Dataset, threshold: float = 1.0, score: str = "csi") -> Sheet:
    """Scores by lead, by month and by scale, and reliability."""
    charts = skill_charts(scores, threshold, score)
    return chart_sheet(
        [charts[:2], charts[2:]], scores.attrs["title"], skill_subtitle(scores), scores.attrs["note"]
    )


def lead_figure(scores: xr.Dataset, score: str = "csi") -> Sheet:
    """One score by lead, at each threshold."""
    charts = [by_lead(scores, threshold, score) for threshold in scores["threshold"].values]
    return chart_sheet([charts], scores.attrs["title"], skill_subtitle(scores), scores.attrs["note"])


def replay_figure(replay: Replay) -> Sheet:
    """For each place, the forecast from every issue time beside what fell."""
    case = replay.case
    rows = [replay_charts(replay, place.name, window) for place in case.places for window in case.windows]
    cut = (
        f"The first {MAX_ROWS} of {len(rows)} rows; replay.csv has them all. " if len(rows) > MAX_ROWS else ""
    )
    return chart_sheet(
        rows[:MAX_ROWS],
        f"{'Simulated replay' if case.simulated else 'Replay'}: {case.title}",
        f"Model {replay.model} · means around each place · dotted: the warning threshold, {case.warning_mm:g} mm",
        cut + replay.notes,
    )
