"""Sheets of charts, with matplotlib."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from workbench.cases import Replay
from workbench.display.charts.chart import Chart, Line
from workbench.display.charts.odds import at_area, totals_charts
from workbench.display.charts.skill import by_lead, cloud_charts, has_rain, skill_charts, skill_subtitle
from workbench.display.scales import INK, MUTED, SHADE
from workbench.figures.sheet import Sheet, set_title

MAX_ROWS = 8


def _draw_line(axes: Axes, line: Line, rank: int) -> None:
    x, y = np.asarray(line.x, float), np.asarray(line.y, float)
    if line.flag:
        ring = {"markerfacecolor": "none", "markeredgewidth": 1.6, "markersize": 9, "zorder": 30}
        axes.plot(x, y, "o", color=line.colour, label=line.name, clip_on=False, **ring)  # type: ignore[arg-type]
        return
    for band in line.bands():
        axes.fill(*band.T, color=line.colour, alpha=0.13, linewidth=0)
    style = {"color": line.colour, "linewidth": 1.8, "markersize": 3.5, "zorder": 20 - rank}
    axes.plot(x, y, "o--" if line.dashed else "o-", label=line.name, **style)  # type: ignore[arg-type]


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
    if chart.cursor is not None:
        axes.axvline(chart.cursor, color=INK, alpha=0.5, linewidth=0.8)
    for rank, line in enumerate(chart.drawn):
        if chart.bars:
            places, width = chart.bar_places(rank)
            axes.bar(
                places, np.asarray(line.y), 0.9 * width, color=line.colour, alpha=0.5 if line.dashed else 1
            )
        else:
            _draw_line(axes, line, rank)
    across, up = chart.limits()
    axes.set_xticks([place for place, _ in chart.ticks], [label for _, label in chart.ticks])
    axes.set(xlim=across, ylim=up, xlabel=chart.x_label)
    axes.ticklabel_format(axis="y", useOffset=False)


def chart_sheet(rows: Sequence[Sequence[Chart]], title: str, subtitle: str, footnote: str = "") -> Sheet:
    row_inches = {1: 3.4, 2: 2.8}.get(len(rows), 2.3)
    sheet = Sheet(title, subtitle, footnote, 0.4 + len(rows) * row_inches)
    for row, row_of_axes in zip(rows, sheet.charts(len(rows), len(rows[0])), strict=True):
        for chart, axes in zip(row, row_of_axes, strict=True):
            _draw(axes, chart)
    sheet.legend_below()
    return sheet


def _scores_sheet(scores: xr.Dataset, charts: Sequence[Chart], across: int, note: str = "") -> Sheet:
    rows = [charts[start : start + across] for start in range(0, len(charts), across)]
    footnote = f"{note} {scores.attrs['note']}".strip()
    return chart_sheet(rows, scores.attrs["title"], skill_subtitle(scores), footnote)


def skill_figure(scores: xr.Dataset, threshold: float = 1.0, score: str = "csi") -> Sheet:
    """Scores by lead, by month and by scale, and reliability. With no observed rain, the clouds' error."""
    return _scores_sheet(scores, skill_charts(scores, threshold, score), 2 if has_rain(scores) else 3)


def totals_skill_figure(scores: xr.Dataset, area: float | None = None) -> Sheet:
    """CRPS, rank histograms and the reliability of totals, over the square nearest `area` km2."""
    note = f"The top row is of means over {float(at_area(scores, area)['area']):,.0f} km²."
    return _scores_sheet(scores, totals_charts(scores, area), 3, note)


def lead_figure(scores: xr.Dataset, score: str = "csi") -> Sheet:
    """One score by lead, at each threshold."""
    if not has_rain(scores):
        return _scores_sheet(scores, cloud_charts(scores), 3)
    charts = [by_lead(scores, threshold, score) for threshold in scores["threshold"].values]
    return _scores_sheet(scores, charts, 3)


def replay_figure(replay: Replay) -> Sheet:
    """For each place, the forecast from every issue time beside what fell."""
    case = replay.case
    pairs = [(place.name, window.issue_times) for place in case.places for window in case.windows]
    notes = [replay.notes]
    if len(pairs) > MAX_ROWS:
        notes.insert(0, f"The first {MAX_ROWS} of {len(pairs)} rows; replay.csv has them all.")
    if replay.pending:
        notes.insert(0, f"Unfinished: {replay.pending} issue times are still to come.")
    return chart_sheet(
        [replay.charts(*pair) for pair in pairs[:MAX_ROWS]],
        f"{'Simulated replay' if case.simulated else 'Replay'}: {case.title}",
        f"Model {replay.model} · means around each place, with their 10-90% range · {replay.rule}",
        " ".join(notes),
    )
